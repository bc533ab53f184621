"""Specifications of aggregations whose partial results can be merged, and their hash algorithm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import polars as pl
import polars.selectors as cs

from fcaudit.engine.keys import CompositeKey, KeyRanges, get_range_sizes

# "len" counts rows and needs no input column. "total" is a sum that the caller reads only over all
# groups, so the engine may divide it among the groups in any way. "min" and "max" skip NaN.
Aggregate = Literal["sum", "min", "max", "len", "total"]


class KeyDomain(NamedTuple):
    """The values that integer group keys can take. It lets the planner use dense arrays."""

    ranges: KeyRanges
    composite_key: CompositeKey | None = None  # Its packed columns are keys too.
    distinct_keys: pl.DataFrame | None = None  # Every packed value that occurs, sorted, if known.

    @property
    def packed_sizes(self) -> dict[str, int]:
        return self.composite_key.sizes if self.composite_key else {}

    @property
    def sizes(self) -> dict[str, int]:
        return self.packed_sizes | get_range_sizes(self.ranges)

    @property
    def keys(self) -> list[str]:
        return list(self.sizes)

    @property
    def all_ranges(self) -> KeyRanges:
        return {name: (0, size - 1) for name, size in self.packed_sizes.items()} | {**self.ranges}


class AggregationSpec(NamedTuple):
    """A group-by. `aggregates` maps each column to its function, and names the output too.

    The result has one row for each group, in no defined order. Without keys it has one row.
    """

    keys: Sequence[str]
    aggregates: Mapping[str, Aggregate]
    domain: KeyDomain | None = None  # If given, it must cover exactly `keys`.

    def to_merge_spec(self) -> AggregationSpec:
        """Return the aggregation that combines the partial results of this one."""
        aggregates = dict(self.aggregates)
        for name, function in self.aggregates.items():
            if function == "len":
                aggregates[name] = "sum"
        return AggregationSpec(self.keys, aggregates)


def aggregate_hashed(rows: pl.LazyFrame, spec: AggregationSpec) -> pl.LazyFrame:
    """Return the plan that computes `spec` over `rows` with Polars' group-by."""
    schema = rows.collect_schema()
    # One expression for all the columns of a kind, since a specification may have thousands.
    names_by_kind = defaultdict(list)
    for name, function in spec.aggregates.items():
        names_by_kind["sum" if function == "total" else function, schema.get(name)].append(name)
    columns = [
        column
        for (function, dtype), names in names_by_kind.items()
        for column in _build_aggregates(names, function, dtype)
    ]
    # This is a step of its own, or Polars would repeat each extreme for every row of the input.
    float_extremes = [
        name
        for (function, dtype), names in names_by_kind.items()
        if function in ("min", "max") and dtype is not None and dtype.is_float()
        for name in names
    ]
    nan_to_null = cs.by_name(float_extremes).as_expr().fill_nan(None)
    if not spec.keys:
        return rows.select(columns).with_columns(nan_to_null).select(cs.by_name(*spec.aggregates))
    # By group, Polars sums these floats twice as fast as it casts or sums booleans. They are
    # computed before `agg`, where each conditional would take memory in proportion to the width.
    if flag_names := names_by_kind.get(("sum", pl.Boolean())):
        flags = cs.by_name(flag_names).as_expr()
        rows = rows.with_columns(pl.when(flags).then(1.0).otherwise(0.0).name.keep())
    groups = rows.group_by(spec.keys).agg(columns).with_columns(nan_to_null)
    return groups.select(cs.by_name(*spec.keys, *spec.aggregates))


def _build_aggregates(names: list[str], function: str, dtype: pl.DataType | None) -> list[pl.Expr]:
    # Polars' counts are unsigned, so their differences would wrap without the casts to Int64.
    if function == "len":
        return [pl.len().cast(pl.Int64).alias(name) for name in names]
    values = cs.by_name(names).as_expr()
    if function in ("min", "max"):
        return [values.min() if function == "min" else values.max()]
    return [values.sum() if dtype is not None and dtype.is_float() else values.sum().cast(pl.Int64)]
