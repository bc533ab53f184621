"""Dense aggregation: integer keys index arrays, and each batch of rows is scattered into them.

It needs no hashing and no row order, and several aggregations share one scan.
"""

import threading
from collections.abc import Sequence
from typing import Any

import polars as pl
lazy import numpy as np

from fcaudit.engine import planner
from fcaudit.engine.aggregation import AggregationSpec
from fcaudit.engine.joins import join_frame
from fcaudit.engine.keys import build_zero_based_codes, cast_unchecked, gather_by_index
from fcaudit.engine.planner import KEY_INDEX, DenseLayout

UFUNC_NAMES = {"sum": "add", "min": "fmin", "max": "fmax"}
RECEIPT_SCHEMA = {"receipt": pl.Int64}


def aggregate_dense(
    rows: pl.LazyFrame, plans: Sequence[tuple[AggregationSpec, DenseLayout]]
) -> list[pl.DataFrame] | None:
    """Compute each specification of `plans` in one scan of `rows`.

    Returns None unless each row was added exactly once, which a row with a null key is not.
    `planner.has_dense_types` must hold for each specification.
    """
    schema = rows.collect_schema()
    accumulators = [
        _Accumulator(f"spec {index}", spec, layout, schema)
        for index, (spec, layout) in enumerate(plans)
    ]
    for accumulator in accumulators:
        rows = accumulator.add_input_columns(rows)
    input_columns = [name for accumulator in accumulators for name in accumulator.input_columns]
    lock = threading.Lock()
    receipts: list[int | None] = []

    def add_batch(batch: pl.DataFrame) -> pl.DataFrame:
        # As in Polars, sums of infinities raise no warning.
        with lock, np.errstate(all="ignore"):
            is_added = all(accumulator.add_batch(batch) for accumulator in accumulators)
            receipts.append(len(receipts) if is_added else None)
            return pl.DataFrame({"receipt": receipts[-1:]}, RECEIPT_SCHEMA)

    # Unlike a sink, `map_batches` runs in the thread that made the batch, so no batches queue up.
    # Polars may repeat or skip calls of it, so each call's receipt must come back exactly once.
    with pl.Config(streaming_chunk_size=planner.choose_batch_rows(len(input_columns))):
        batches = rows.select(input_columns).map_batches(
            add_batch, schema=RECEIPT_SCHEMA, streamable=True
        )
        returned_receipts = batches.collect()["receipt"].sort().to_list()
    if None in receipts or returned_receipts != receipts:
        return None
    return [accumulator.to_frame() for accumulator in accumulators]


class _Accumulator:
    """The arrays of one aggregation. `prefix` keeps its input columns apart from the others'."""

    def __init__(
        self, prefix: str, spec: AggregationSpec, layout: DenseLayout, schema: pl.Schema
    ) -> None:
        self._spec, self._layout, self._schema = spec, layout, schema
        slot_count = layout.slot_count
        self._counts_rows = "len" in spec.aggregates.values()
        self._row_counts: Any = np.zeros(slot_count, np.int64 if self._counts_rows else np.bool)
        self._arrays = {
            name: _allocate_array(1 if function == "total" else slot_count, function, schema[name])
            for name, function in spec.aggregates.items()
            if function != "len"
        }
        self._identities = {
            name: pl.Series(array[:1].copy()) for name, array in self._arrays.items()
        }
        self._slot_column = f"{prefix} slot"
        self._value_columns = {name: f"{prefix} value {name}" for name in self._arrays}
        self.input_columns = [self._slot_column, *self._value_columns.values()]

    def add_input_columns(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Return `rows` with each row's slot, and with values in which null is the identity."""
        columns = {}
        for name, identity in self._identities.items():
            value = pl.col(name)
            if self._schema[name] != pl.Boolean:
                value = value.cast(identity.dtype).fill_null(pl.lit(identity[0], identity.dtype))
            columns[self._value_columns[name]] = value
        domain = self._layout.domain
        codes = build_zero_based_codes(domain.all_ranges)
        if domain.distinct_keys is not None:
            key_indices = domain.distinct_keys.with_row_index(self._slot_column)
            rows = join_frame(rows, key_indices, domain.distinct_keys.columns)
            codes[KEY_INDEX] = pl.col(self._slot_column)
        (slot,) = self._layout.slot_key.pack_codes(codes)
        columns[self._slot_column] = cast_unchecked(slot, pl.Int64)
        return rows.with_columns(**columns)

    def add_batch(self, batch: pl.DataFrame) -> bool:
        """Add `batch` to the arrays. Return False, and add nothing, if a key is null."""
        row_slots = batch.get_column(self._slot_column)
        if row_slots.has_nulls():
            return False
        if batch.is_empty():
            return True
        slots, run_starts = row_slots.to_numpy(), None
        key_change_count = np.count_nonzero(np.diff(slots[: planner.ORDER_SAMPLE_ROWS]))
        if planner.should_reduce_runs(int(key_change_count)):
            run_starts = np.concat([[0], np.flatnonzero(slots[1:] != slots[:-1]) + 1])
            slots = slots[run_starts]
        if not self._counts_rows:
            self._row_counts[slots] = True
        elif run_starts is None:
            np.add.at(self._row_counts, slots, 1)
        else:
            np.add.at(self._row_counts, slots, np.diff(run_starts, append=batch.height))
        for name, array in self._arrays.items():
            function = self._spec.aggregates[name]
            column = batch.get_column(self._value_columns[name])
            if function == "total":
                array[0] += column.sum()
                continue
            if column.dtype == pl.Boolean:
                # Selecting the slots of the set flags is faster than converting flags to numbers.
                np.add.at(array, row_slots.filter(column).to_numpy(), 1)
                continue
            ufunc, values = getattr(np, UFUNC_NAMES[function]), column.to_numpy()
            if run_starts is not None:
                values = ufunc.reduceat(values, run_starts)
            ufunc.at(array, slots, values)
        return True

    def to_frame(self) -> pl.DataFrame:
        """Return one row for each slot that received a row. This releases the arrays."""
        used_slots = np.flatnonzero(self._row_counts)
        selection: Any = used_slots
        if len(used_slots) and used_slots[-1] - used_slots[0] < len(used_slots):
            selection = slice(used_slots[0], used_slots[-1] + 1)  # A slice makes no copy.
        columns = self._decode_keys(used_slots).get_columns()
        for name, function in self._spec.aggregates.items():
            array = self._row_counts if function == "len" else self._arrays.pop(name)
            if function == "total":
                totals = np.zeros(len(used_slots), array.dtype)
                totals[:1] = array[0]
                columns.append(pl.Series(name, totals))
                continue
            column = pl.Series(name, array[selection])
            if function in ("min", "max"):
                is_empty = column == self._identities[name][0]  # In Polars, NaN equals NaN.
                column = column.set(is_empty, None).cast(self._schema[name])
            columns.append(column)
        return pl.DataFrame(columns)

    def _decode_keys(self, slots: Any) -> pl.DataFrame:
        slot_key, domain = self._layout.slot_key, self._layout.domain
        codes = pl.LazyFrame({slot_key.names[0]: slots}).select(slot_key.unpack_codes())
        if domain.distinct_keys is not None:
            codes = codes.with_columns(
                gather_by_index(column, pl.col(KEY_INDEX)).alias(column.name)
                for column in domain.distinct_keys
            )
        ranges = domain.all_ranges
        return codes.select(
            cast_unchecked(pl.col(key) + ranges[key][0], self._schema[key])
            for key in self._spec.keys
        ).collect()


def _allocate_array(size: int, function: str, dtype: pl.DataType) -> Any:
    """Return `size` copies of the identity element of `function` for a column of `dtype`."""
    if function in ("sum", "total"):
        return np.zeros(size, np.float64 if dtype.is_float() else np.int64)
    if dtype.is_float():
        return np.full(size, np.nan)
    limits = np.iinfo(str(dtype).lower() if dtype.is_signed_integer() else "int64")
    return np.full(size, limits.max if function == "min" else limits.min, limits.dtype)
