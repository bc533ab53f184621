"""The merged columns of a table's sources, and the value type inferred for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from fcaudit.base import names
from fcaudit.engine import Executor
from fcaudit.read.parse import dates, numbers, vocabulary
from fcaudit.read.parse.date_parts import detect_date_part
from fcaudit.read.parse.total_labels import LabelKind, classify_labels
from fcaudit.read.sources.source import Source, format_positional_name

TRUE_WORDS = ("true", "yes", "y", "t", "x", "ja", "oui", "wahr")
FALSE_WORDS = ("false", "no", "n", "f", "nein", "non", "falsch")
# A sequence of NUL-terminated decimal numbers without leading zeros.
PLAIN_NUMBERS_PATTERN = re.compile(r"(?:-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?\0)++")
# A column with numbers stays numeric if its distinct non-numeric values are at most this many,
# or no more than its distinct numbers. They are reported as invalid values.
MAX_NON_NUMERIC_VALUES = 3
MAX_INSPECTED_LABELS = 200
ALL_DATE_PART_WORDS = frozenset().union(*vocabulary.DATE_PART_WORDS.values())


@dataclass(eq=False)
class Column:
    """A column of an input table, with sampled values from each source. Compared by identity."""

    name: str
    internal_name: str
    is_duplicated: bool = False
    # Source index to the column's positional name in that source; None for a partition key.
    source_columns: dict[int, str | None] = field(default_factory=dict)
    samples: list[pl.Series] = field(default_factory=list)
    is_hidden: bool = False
    stored_as_text: bool = False  # Non-numeric, although the file format supports numeric types.

    @cached_property
    def distinct_values(self) -> pl.Series:
        """The distinct sampled values as strings, without nulls and null tokens."""
        string_samples = [
            sample.cast(pl.String) for sample in self.samples if not _is_opaque_dtype(sample.dtype)
        ]
        values = pl.concat(string_samples or [pl.Series(dtype=pl.String)])
        values = values.unique(maintain_order=True)
        return values.filter(~numbers.is_null_token(values))

    @cached_property
    def value_type(self) -> str:
        """The inferred type: "numbers", "text", "dates", "flags", "nothing" or "other"."""
        dtypes = [sample.dtype for sample in self.samples]
        if any(_is_opaque_dtype(dtype) for dtype in dtypes):
            return "other"
        if any(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
            return "dates"
        if dtypes and all(dtype.is_numeric() for dtype in dtypes):
            return "numbers"
        return self._infer_type_from_text()

    def _infer_type_from_text(self) -> str:
        # Fast path: each later step calls Polars, which is slow over thousands of columns.
        if self.samples and not self.stored_as_text and self._has_only_plain_numbers():
            return "numbers"
        values = self.distinct_values.str.strip_chars()
        if values.is_empty():
            return "nothing"
        if not values.str.contains(r"\d").any():
            is_boolean = values.str.to_lowercase().is_in(["true", "false", "yes", "no"]).all()
            return "flags" if is_boolean else "text"
        if values.str.contains(r"^0\d+$").any():
            return "text"
        if values.cast(pl.Float64, strict=False).count() == len(values):
            is_code = self.stored_as_text and values.str.contains(r"^\d+$").all()
            return "text" if is_code and not vocabulary.is_forecast_like(self.name) else "numbers"
        if self._can_contain_dates() and 2 * dates.is_date_like(values).sum() > len(values):
            return "dates"
        numeric_count = int(numbers.is_number(values).sum())
        non_numeric_count = len(values) - numeric_count
        if numeric_count and non_numeric_count <= max(MAX_NON_NUMERIC_VALUES, numeric_count):
            return "numbers"
        return "text"

    def _has_only_plain_numbers(self) -> bool:
        values = (str(value) for sample in self.samples for value in sample.to_list())
        return PLAIN_NUMBERS_PATTERN.fullmatch("\0".join(values) + "\0") is not None

    def _can_contain_dates(self) -> bool:
        """Check the name only, so that id columns are not matched against every date format."""
        if not vocabulary.is_id_like(self.name):
            return True
        return vocabulary.has_word(self.name, vocabulary.DATE_WORDS)

    @cached_property
    def date_part(self) -> str | None:
        """The date component in this column, such as "year" or "clock", or None."""
        if self.value_type == "numbers" and not vocabulary.has_word(self.name, ALL_DATE_PART_WORDS):
            return None
        # Excel stores a time of day as a datetime in 1899.
        if (
            self.value_type in ("dates", "other")
            and not self.distinct_values.str.starts_with("1899").any()
        ):
            return None
        return detect_date_part(self.name, self.distinct_values)

    @property
    def labels(self) -> list[str]:
        """The first MAX_INSPECTED_LABELS of `distinct_values`."""
        return self.distinct_values.head(MAX_INSPECTED_LABELS).to_list()

    def has_matching_value(self, pattern: str) -> bool:
        """Return whether the regular expression `pattern` occurs in a sampled value."""
        return bool(self.distinct_values.str.contains(pattern).any())

    @property
    def is_integer(self) -> bool:
        """Whether the sampled values are whole numbers."""
        return self.value_type == "numbers" and not self.has_matching_value(r"[.,]\d*[1-9]")

    @property
    def has_total_labels(self) -> bool:
        """Whether the column is text, other than notes, with a label such as "Total"."""
        if self.value_type != "text" or vocabulary.has_word(self.name, vocabulary.NOTE_WORDS):
            return False
        labels = self.distinct_values.str.strip_chars()
        return bool((classify_labels(labels) != LabelKind.ORDINARY).any())


def _is_opaque_dtype(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object)


def merge_source_columns(sources: Sequence[Source], executor: Executor) -> list[Column]:
    """Return one column per name in `sources`, regardless of spelling and column order.

    `executor` scans for values of columns that are null throughout the sample.
    """
    columns_by_key: dict[str, Column] = {}

    def get_or_create_column(key: str, name: str) -> Column:
        return columns_by_key.setdefault(key, Column(name, f"u{len(columns_by_key)}"))

    for source_index, source in enumerate(sources):
        keyed_samples = zip(_build_merge_keys(source.header), source.sample, strict=False)
        for column_index, (key, sample) in enumerate(keyed_samples):
            column = get_or_create_column(key, source.header[column_index])
            column.is_duplicated |= source_index in column.source_columns
            column.source_columns[source_index] = format_positional_name(column_index)
            column.samples.append(sample)
            column.is_hidden |= column_index in source.hidden_column_indices
            column.stored_as_text |= source.is_typed and not sample.dtype.is_numeric()
        for name in source.files[0].partition:
            column = get_or_create_column(names.normalize_name(name), name)
            if column.source_columns.setdefault(source_index, None) is None:
                partition_values = [file.partition[name] for file in source.files]
                column.samples.append(pl.Series(partition_values, dtype=pl.String))
                column.stored_as_text = True
    columns = list(columns_by_key.values())
    _extend_null_samples(sources, columns, executor)
    return columns


def _build_merge_keys(header: Sequence[str]) -> list[str]:
    """Return the key that matches each name in `header` across sources.

    Punctuation is kept if a name starts with a digit or would otherwise collide with another.
    Unnamed columns are matched by index.
    """
    spelling_counts = Counter(map(names.normalize_name, {name.casefold() for name in header}))
    keys = []
    for index, name in enumerate(header):
        key = names.normalize_name(name)
        if spelling_counts[key] != 1 or name[:1].isdigit():
            key = name.casefold()
        keys.append(key or f"\0{index}")
    return keys


def _needs_extended_sample(column: Column) -> bool:
    """Return whether `column` has only null string samples, and a name that implies no role."""
    if not all(sample.dtype == pl.String for sample in column.samples):
        return False
    # Beside other words, a word like "model" may also name a column of text.
    subject_words = vocabulary.get_subject_words(column.name)
    has_subject = vocabulary.is_forecast_like(column.name) and bool(subject_words)
    is_known = vocabulary.is_known_column_name(column.name) and not has_subject
    if is_known or vocabulary.is_non_forecast_name(column.name):
        return False
    return not any(sample.count() for sample in column.samples)


def _extend_null_samples(
    sources: Sequence[Source], columns: list[Column], executor: Executor
) -> None:
    """Append non-null values from later rows to the `columns` that need an extended sample."""
    null_columns = [column for column in columns if _needs_extended_sample(column)]
    for source_index, source in enumerate(sources):
        columns_by_source_name = {
            source_name: column
            for column in null_columns
            if (source_name := column.source_columns.get(source_index))
        }
        if not columns_by_source_name:
            continue
        for frame in source.sample_non_null_values(list(columns_by_source_name), executor):
            for source_name, column in columns_by_source_name.items():
                column.samples.append(frame[source_name][0])
