"""The entries of `accept`, each of which keeps a known finding from failing a run until a date."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any

from fcaudit.base.errors import format_choices_hint
from fcaudit.settings.parsers import coerce_to_tuple, parse_text

REQUIRED_KEYS = ("code", "until", "reason")


@dataclass(frozen=True)
class AcceptEntry:
    """One `[[accept]]` table. An unset `model`, `slice` or `series` matches every value."""

    code: str
    until: date
    reason: str
    model: str | None = None
    slice: dict[str, str] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)

    def accepts_finding(
        self,
        code: str,
        model: str | None = None,
        slice_key: Mapping[str, str] | None = None,
        series: Mapping[str, str] | None = None,
        today: date | None = None,
    ) -> bool:
        """Return whether the entry accepts `code` for `model`, `slice_key` and `series`.

        Names and values match in any case. `today` defaults to the local date, and may be `until`.
        """
        if code != self.code or (today or date.today()) > self.until:
            return False
        if self.model is not None and self.model.casefold() != (model or "").casefold():
            return False
        return _is_subset(self.slice, slice_key or {}) and _is_subset(self.series, series or {})


def parse_accept_entries(value: Any) -> tuple[AcceptEntry, ...]:
    """Return an entry for each mapping in `value`. Raises ValueError if one is invalid."""
    return tuple(map(_parse_entry, coerce_to_tuple(value)))


def _parse_entry(value: Any) -> AcceptEntry:
    if isinstance(value, AcceptEntry):
        return value
    if not isinstance(value, Mapping):
        raise ValueError("Each entry is an [[accept]] table with code, until and reason.")
    valid_keys = [entry_field.name for entry_field in fields(AcceptEntry)]
    for key in value:
        if key not in valid_keys:
            hint = format_choices_hint(str(key), valid_keys, "keys")
            raise ValueError(f"An entry has the unknown key '{key}'. {hint}")
    for key in REQUIRED_KEYS:
        if value.get(key) is None or not str(value[key]).strip():
            raise ValueError(f"Each entry needs '{key}'.")
    model = value.get("model")
    return AcceptEntry(
        code=parse_text(value["code"]),
        until=_parse_until(value["until"]),
        reason=parse_text(value["reason"]).strip(),
        model=None if model is None else parse_text(model),
        slice=_parse_labels("slice", value.get("slice")),
        series=_parse_labels("series", value.get("series")),
    )


def _parse_until(value: Any) -> date:
    if isinstance(value, datetime):
        return value.date()
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("'until' takes a date, such as 2027-03-31.") from None


def _parse_labels(key: str, value: Any) -> dict[str, str]:
    """Return `value`, a mapping or the text COLUMN=VALUE, as labels by column name."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return {parse_text(column): parse_text(label) for column, label in value.items()}
    if isinstance(value, str):
        column, _, label = value.partition("=")
        if column.strip() and label.strip():
            return {column.strip(): label.strip()}
    raise ValueError(f"'{key}' takes a table of values, such as {{ region = \"North\" }}.")


def _is_subset(required: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return _fold_labels(required) <= _fold_labels(labels)


def _fold_labels(labels: Mapping[str, str]) -> set[tuple[str, str]]:
    return {(column.casefold(), str(label).casefold()) for column, label in labels.items()}
