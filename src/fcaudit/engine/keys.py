"""Integer codes, and composite keys that pack several codes into one integer."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

INT64_LIMIT, INT32_LIMIT = 2**63, 2**31
# The minimum and maximum of each integer column, both inclusive.
KeyRanges = Mapping[str, tuple[int, int]]


def compute_common_step(sorted_values: pl.Series) -> int:
    """Return the greatest common divisor of the gaps in `sorted_values`, or 0 for one value."""
    return math.gcd(*sorted_values.diff().drop_nulls().unique())


def cast_unchecked(codes: pl.Expr, dtype: pl.DataType | type[pl.DataType]) -> pl.Expr:
    """Cast `codes`, which must fit in `dtype`. An overflow check would double the cost."""
    return codes.cast(dtype, wrap_numerical=True)


def get_smallest_int_type(max_magnitude: int) -> type[pl.DataType]:
    """Return the smallest signed type whose extremes lie beyond ±`max_magnitude`."""
    for dtype, bit_count in ((pl.Int8, 7), (pl.Int16, 15), (pl.Int32, 31)):
        if max_magnitude < 2**bit_count - 1:
            return dtype
    return pl.Int64


def gather_by_index(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """Return the element of `values` at each row's `index`, which must be null or not negative."""
    return pl.lit(values).gather(cast_unchecked(index, pl.get_index_type()))


def gather_or_null(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """Do `gather_by_index`, where an `index` equal to the length of `values` gives null.

    A gather takes several times as long if its values or its indices have nulls.
    """
    is_fixed_width = values.dtype.is_numeric() or values.dtype == pl.Boolean
    if values.is_empty() or values.has_nulls() or not is_fixed_width:
        return gather_by_index(values.extend_constant(None, 1).rechunk(), index)
    value = _compute_from_index(values, index)
    if value is None:
        value = gather_by_index(values.extend_constant(values[0], 1).rechunk(), index)
    return pl.when(index < len(values)).then(value)


def look_up_by_index(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """Do `gather_by_index` for an `index` without nulls, by arithmetic if `values` permits."""
    value = None if values.is_empty() or values.has_nulls() else _compute_from_index(values, index)
    return gather_by_index(values, index) if value is None else value


def _compute_from_index(values: pl.Series, index: pl.Expr) -> pl.Expr | None:
    """Return `values` at `index` if they are all true or evenly spaced integers, or else None."""
    if values.dtype == pl.Boolean and values.all():
        return pl.lit(True)
    if values.dtype == pl.Int64 and (step := _find_constant_step(values)) is not None:
        offset = index.cast(pl.Int64) if step == 1 else index.cast(pl.Int64) * step
        return offset + int(values[0]) if values[0] else offset
    return None


def _find_constant_step(values: pl.Series) -> int | None:
    steps = values.diff(null_behavior="drop")
    return steps[0] if len(steps) and steps.min() == steps.max() else None


def get_range_sizes(ranges: KeyRanges) -> dict[str, int]:
    """Return the number of integers in each of `ranges`."""
    return {name: high - low + 1 for name, (low, high) in ranges.items()}


def build_zero_based_codes(ranges: KeyRanges) -> dict[str, pl.Expr]:
    """Return each column of `ranges` minus its minimum."""
    return {name: pl.col(name) - low if low else pl.col(name) for name, (low, _) in ranges.items()}


def measure_key_ranges(frame: pl.DataFrame) -> dict[str, tuple[int, int]] | None:
    """Return the range of each column of `frame`, or None unless all are non-null integers."""
    if frame.is_empty():
        return None
    if any(column.has_nulls() or not column.dtype.is_integer() for column in frame):
        return None
    ranges: dict[str, Any] = {column.name: (column.min(), column.max()) for column in frame}
    if any(high >= INT64_LIMIT for _, high in ranges.values()):
        return None
    return ranges


class CompositeKey:
    """A mixed-radix encoding of zero-based code columns, in as few integer columns as possible.

    The packed columns are named `prefix` plus a number, and sort in the order of the codes.
    `code_sizes` gives the number of values of each code, most significant first.
    """

    def __init__(self, prefix: str, code_sizes: Mapping[str, int]) -> None:
        words: list[dict[str, int]] = [{}]
        for name, size in code_sizes.items():
            if words[-1] and math.prod(words[-1].values()) * size >= INT64_LIMIT:
                words.append({})
            words[-1][name] = max(size, 1)
        self._words = {f"{prefix}{index}": word for index, word in enumerate(words)}
        self.sizes = {name: math.prod(word.values()) for name, word in self._words.items()}
        self.names = list(self._words)

    def pack_codes(self, codes: Mapping[str, pl.Expr] | None = None) -> list[pl.Expr]:
        """Return the packed columns. `codes` defaults to the columns with the codes' names."""
        packed_columns = []
        for name, word in self._words.items():
            dtype = pl.Int32 if self.sizes[name] < INT32_LIMIT else pl.Int64
            packed = None
            for column, size in word.items():
                code = cast_unchecked(codes[column] if codes else pl.col(column), dtype)
                packed = code if packed is None else packed * size + code
            if packed is None:
                packed = pl.repeat(0, pl.len(), dtype=dtype)
            packed_columns.append(packed.alias(name))
        return packed_columns

    def unpack_codes(self, dtype: type[pl.DataType] = pl.Int64) -> list[pl.Expr]:
        """Return the code columns as `dtype`, computed from the packed columns."""
        codes = []
        for name, word in self._words.items():
            stride = self.sizes[name]
            for index, (column, size) in enumerate(word.items()):
                stride //= size
                code = pl.col(name) // stride if stride > 1 else pl.col(name)
                if index > 0:
                    code = code % size
                codes.append(cast_unchecked(code, dtype).alias(column))
        return codes
