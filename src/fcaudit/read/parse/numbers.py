"""Parsing of formatted numbers: decimal and thousands marks, signs, currencies and nulls."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.engine import PartitionedFrame

NULL_TOKENS = [
    *("", "-", "--", "\u2013", "\u2014", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>"),
    *("nan", "null", "none", "nd", "\\n"),
]
DECIMAL_MARKS = (".", ",")
CURRENCY_PATTERN = r"\b(usd|eur|gbp|chf|jpy|cad|aud|sek|nok|dkk|pln|inr|kr)\b|(\b[a-z]{1,2})?\p{Sc}"
# Most ids match this pattern, which spares them the full parse.
NON_NUMBER_PATTERN = "[A-Za-z]{4}|_|[a-df-zA-DF-Z][0-9]"
# The result for non-numeric text, so that one check detects both it and real infinities.
INVALID_NUMBER = math.inf
# Takes a column and a predicate on its text. Returns the location and value of the first match.
ValueLocator = Callable[[str, Callable[[pl.Series], pl.Series]], tuple[str, str]]


def is_null_token(text: pl.Series) -> pl.Series:
    """Return a mask of the values of `text` that are null or one of NULL_TOKENS."""
    return text.str.strip_chars().str.to_lowercase().is_in(NULL_TOKENS).fill_null(True)


def _normalize_number_text(text: pl.Series) -> pl.Series:
    """Return `text` in lowercase, without currencies or padding, and with an ASCII minus."""
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(CURRENCY_PATTERN, "")
    return text.str.replace("\u2212", "-", literal=True).str.strip_chars(" \t\r\n\0")


def _parse_formatted_numbers(text: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse every supported format. This is slow, so it only receives what a cast rejects."""
    thousands_mark = "," if decimal_mark == "." else "."
    separator = f"[{thousands_mark} '\u2019]"
    thousands = rf"[1-9][0-9]{{0,2}}({separator}[0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?({separator}[0-9][0-9])+{separator}[0-9]{{3}}"
    digits = f"([0-9]+|{thousands}|{lakhs})"
    number = rf"({digits}([{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(e[+-]?[0-9]+)?"
    normalized = pl.col("normalized")
    magnitude = (
        normalized.str.strip_chars("()+- ")
        .str.replace_all(separator, "")
        .str.replace(decimal_mark, ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    value = (
        pl.when(normalized.is_null() | normalized.is_in(NULL_TOKENS))
        .then(None)
        .when(normalized.str.contains(rf"^\+? *{number}$"))
        .then(magnitude)
        .when(normalized.str.contains(rf"^(- *{number}|{number} *-|\( *{number} *\))$"))
        .then(-magnitude)
        .otherwise(INVALID_NUMBER)
    )
    return pl.DataFrame({"normalized": _normalize_number_text(text)}).select(value).to_series()


def parse_numbers(text: pl.Series, decimal_mark: str) -> pl.Series:
    """Return `text` as floats, given its `decimal_mark`.

    Null tokens become null, and other non-numeric text becomes INVALID_NUMBER.
    """
    if decimal_mark == ".":
        values = text.cast(pl.Float64, strict=False)
        needs_full_parse = values.is_null()
    else:
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        needs_full_parse = values.is_null() | text.str.contains(".", literal=True)
    indices = (needs_full_parse & text.is_not_null()).arg_true()
    if indices.is_empty():
        return values
    unparsed_text = text.gather(indices)
    distinct_text = unparsed_text.unique()
    distinct_values = _parse_formatted_numbers(distinct_text, decimal_mark)
    return values.scatter(indices, unparsed_text.replace_strict(distinct_text, distinct_values))


def is_number(text: pl.Series) -> pl.Series:
    """Return a mask of the values of `text` that are finite numbers with either decimal mark."""
    if text.str.contains(NON_NUMBER_PATTERN).all():
        return pl.repeat(False, len(text), eager=True)
    is_valid_with_point, is_valid_with_comma = (
        parse_numbers(text, mark).is_finite().fill_null(False) for mark in DECIMAL_MARKS
    )
    return is_valid_with_point | is_valid_with_comma


def _build_ambiguous_pattern(marks: str) -> str:
    """Return a pattern for values such as 1,234, whose one mark could be decimal or thousands."""
    return rf"^[^0-9.,]*[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}[^0-9.,]*$"


def _has_ambiguous_mark(text: pl.Series) -> pl.Series:
    return text.str.contains(_build_ambiguous_pattern(".,")).fill_null(False)


def _build_evidence_expressions(column: str) -> dict[str, pl.Expr]:
    """Return boolean aggregates of `column`, each named "<column> <kind> <mark>"."""
    text = pl.col(column)
    expressions = {}
    for mark, other_mark in (DECIMAL_MARKS, DECIMAL_MARKS[::-1]):
        is_ambiguous = text.str.contains(_build_ambiguous_pattern(mark))
        is_last_mark = text.str.contains(rf"^[^{mark}]*[{mark}][0-9]+([eE][+-]?[0-9]+)?[^0-9.,]*$")
        has_repeated_other_mark = text.str.contains(
            rf"^[^{mark}0-9]*[0-9]{{1,3}}([{other_mark}][0-9]{{2,3}}){{2,}}[^0-9]*$"
        )
        is_proof = (is_last_mark & ~is_ambiguous) | has_repeated_other_mark
        expressions[f"{column} proven {mark}"] = is_proof.any()
        expressions[f"{column} ambiguous {mark}"] = is_ambiguous.any()
    return expressions


def _collect_evidence(text: pl.LazyFrame, columns: Sequence[str]) -> pl.DataFrame:
    expressions: dict[str, pl.Expr] = {}
    for column in columns:
        expressions |= _build_evidence_expressions(column)
    return text.select(**expressions).collect()


class DecimalMarkEvidence:
    """The marks that are proven to be decimal, or are ambiguous, in each column of a table.

    `frames` has one single-row frame of evidence for each partition. Column names must not
    contain spaces.
    """

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        # Keyed by kind and column. The column None has the marks of the whole table.
        self._marks: dict[tuple[str, str | None], set[str]] = {}
        for frame in frames:
            for name, is_observed in frame.row(0, named=True).items():
                if is_observed:
                    column, kind, mark = name.split(" ")
                    for key in ((kind, column), (kind, None)):
                        self._marks.setdefault(key, set()).add(mark)

    @classmethod
    def from_text(cls, text: pl.DataFrame) -> DecimalMarkEvidence:
        """Return the evidence in every column of `text`."""
        return cls([_collect_evidence(text.lazy(), text.columns)] if text.width else [])

    def get_marks(
        self, kind: Literal["proven", "ambiguous"], column: str | None = None
    ) -> list[str]:
        """Return the marks of `kind` in `column`, or in any column if it is None; "." first."""
        return sorted(self._marks.get((kind, column), ()), reverse=True)


def infer_decimal_marks(evidence: DecimalMarkEvidence, columns: Sequence[str]) -> dict[str, str]:
    """Return the decimal mark of each of `columns` for which `evidence` proves one.

    A column without proof takes the table's mark, if the table proves exactly one.
    """
    table_marks = evidence.get_marks("proven")
    mark_by_column = {}
    for column in columns:
        column_marks = evidence.get_marks("proven", column)
        if column_marks:
            mark_by_column[column] = column_marks[0]
        elif len(table_marks) == 1:
            mark_by_column[column] = table_marks[0]
    return mark_by_column


def resolve_decimal_marks(
    text: PartitionedFrame,
    columns: Sequence[str],
    *,
    is_decimal_point_default: bool,
    locate_value: ValueLocator,
) -> dict[str, str]:
    """Scan all of `text`, and return the decimal mark of each of `columns`.

    Raises InputError, at the location from `locate_value`, if a value remains ambiguous.
    With `is_decimal_point_default`, an ambiguous point is taken as a decimal mark.
    """
    evidence = DecimalMarkEvidence(
        text.collect_partitions(partial(_collect_evidence, columns=columns))
    )
    mark_by_column = infer_decimal_marks(evidence, columns)
    uses_default = is_decimal_point_default and "." in evidence.get_marks("ambiguous")
    for column in columns:
        is_ambiguous = column not in mark_by_column and evidence.get_marks("ambiguous", column)
        if is_ambiguous and not uses_default:
            location, value = locate_value(column, _has_ambiguous_mark)
            raise InputError(
                f"{location}: '{value}' could hold a decimal mark or a thousands mark.",
                "Name the decimal mark: --decimal . or --decimal ,",
                option_choices=[{"decimal": "."}, {"decimal": ","}],
            )
    return {column: mark_by_column.get(column, ".") for column in columns}


def build_parse_expressions(mark_by_column: Mapping[str, str]) -> list[pl.Expr]:
    """Return an expression for each column of `mark_by_column` that parses it as floats."""
    return [
        pl.col(column).map_batches(
            partial(parse_numbers, decimal_mark=mark), pl.Float64, is_elementwise=True
        )
        for column, mark in mark_by_column.items()
    ]


def _is_invalid_number(text: pl.Series, decimal_mark: str) -> pl.Series:
    return parse_numbers(text, decimal_mark).is_infinite()


def validate_finite_numbers(
    numbers: PartitionedFrame, mark_by_column: Mapping[str, str], locate_value: ValueLocator
) -> None:
    """Raise InputError if a column of `mark_by_column` is invalid or infinite in `numbers`.

    `locate_value` gives the location and the source text for the message.
    """
    if not mark_by_column:
        return
    values = pl.col(list(mark_by_column))
    column_sums = numbers.select(values.sum()).collect().sum().row(0)
    if math.isfinite(sum(column_sums)):
        return
    has_infinity = numbers.select(values.is_infinite().any()).collect()
    for column, mark in mark_by_column.items():
        if not has_infinity[column].any():
            continue
        location, value = locate_value(column, partial(_is_invalid_number, decimal_mark=mark))
        if is_number(pl.Series([value]))[0]:
            raise InputError(
                f"{location}: '{value}' does not fit '{mark}' as the decimal mark.",
                "Write the numbers one way, or name the mark with --decimal.",
            )
        raise InputError(
            f"{location}: '{value[:80]}' is not a finite number.",
            "Correct or empty the cell. If the column is no forecast, name the columns to use "
            "with --forecast or --id.",
        )
