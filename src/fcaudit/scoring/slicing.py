"""Slicings: the ways to split a grain's points into slices that are scored separately."""

from typing import NamedTuple

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.data.columns import LAG, ORIGIN, STOCKOUT
from fcaudit.data.dataset import Dataset
from fcaudit.data.tables import KeyColumn
from fcaudit.report.trend_codes import TREND_FINDING_CODES
from fcaudit.scoring.grain import ALL_PERIODS, Grain, Period, parse_key, parse_period
from fcaudit.settings.settings import Settings

BAND = "band"
DEMAND_CLASS = "demand_class"
PERIOD_SLICE = "period"


class Slicing(NamedTuple):
    """A split by `key`, by `period`, or by the cross product of `components`.

    If none of them is set, `name` selects the split: LAG, BAND or DEMAND_CLASS.
    """

    name: str
    key: KeyColumn | None = None
    period: Period | None = None
    components: tuple[Slicing, ...] = ()

    @property
    def is_series_classification(self) -> bool:
        """Whether a point's slice is known only after the series are aggregated."""
        return self.name in (BAND, DEMAND_CLASS) and not self.key

    @property
    def leaves(self) -> tuple[Slicing, ...]:
        """The components of a crossed slicing, or else this slicing alone."""
        return self.components or (self,)


# Each level of a hierarchy is scored on its own rows.
HIERARCHY_LEVEL_SLICING = Slicing("level")


def parse_slicing(text: str, grain: Grain, dataset: Dataset, settings: Settings) -> Slicing:
    """Return the slicing of `grain` that `text`, a value of --by, names.

    Raises InputError if `text` names no key column of `dataset`, period or built-in slicing.
    """
    rows, option = dataset.rows, f"--by {text}"
    keys = {key.name: key for key in rows.keys}
    if "," in text and not any(text.strip().casefold() == name.casefold() for name in keys):
        return _parse_crossed_slicing(text, grain, dataset, settings)
    normalized_name = names.normalize_name(text)
    if normalized_name == names.normalize_name(settings.stockout or "") and STOCKOUT in keys:
        return Slicing(STOCKOUT, keys[STOCKOUT])
    if key_name := names.match_name(text, list(keys)):
        # An input column named like a built-in slicing must not be mistaken for it.
        is_reserved = key_name in (BAND, LAG, PERIOD_SLICE)
        return Slicing(f"{key_name} column" if is_reserved else key_name, keys[key_name])
    if slicing := _find_built_in_slicing(normalized_name, grain, dataset):
        return slicing
    if period := parse_period(text, dataset, settings, option):
        return Slicing(text, period=period)
    other_choices = [PERIOD_SLICE, DEMAND_CLASS]
    if rows.origins:
        other_choices.append(LAG)
    return Slicing(text, parse_key(text, dataset, option, other_choices))


def _parse_crossed_slicing(
    text: str, grain: Grain, dataset: Dataset, settings: Settings
) -> Slicing:
    """Return the cross product of the comma-separated slicings in `text`."""
    parsed = [parse_slicing(name.strip(), grain, dataset, settings) for name in text.split(",")]
    components = {slicing.name: slicing for slicing in parsed}
    if HIERARCHY_LEVEL_SLICING in components.values():
        raise InputError(
            f"--by {text}: a hierarchy's levels cannot be crossed.", "Give each its own --by."
        )
    if len(components) == 1:
        return parsed[-1]
    return Slicing(",".join(components), components=tuple(components.values()))


def _find_built_in_slicing(normalized_name: str, grain: Grain, dataset: Dataset) -> Slicing | None:
    """Return the built-in slicing called `normalized_name`, if `dataset` supports it."""
    rows, role_columns = dataset.rows, dataset.columns.other_roles
    if normalized_name == HIERARCHY_LEVEL_SLICING.name and dataset.hierarchy_levels:
        return HIERARCHY_LEVEL_SLICING
    if normalized_name == BAND:
        return Slicing(BAND)
    if normalized_name == "demandclass":
        return Slicing(DEMAND_CLASS)
    if rows.origins:
        if normalized_name in (LAG, names.normalize_name(role_columns.get(LAG, LAG))):
            return Slicing(LAG)
        if normalized_name in (ORIGIN, names.normalize_name(role_columns.get(ORIGIN, ""))):
            labels = rows.origins.labels.extend_constant("(none)", 1)
            return Slicing(ORIGIN, KeyColumn(name=ORIGIN, column=ORIGIN, labels=labels))
    if normalized_name == PERIOD_SLICE and rows.timeline and grain.period.name != ALL_PERIODS:
        return Slicing(PERIOD_SLICE, period=grain.period)
    return None


def resolve_slicings(grain: Grain, dataset: Dataset, settings: Settings) -> list[Slicing]:
    """Return the distinct slicings to score at `grain`.

    These are the bands, the lags if `dataset` has several, and --by and --stockout of `settings`.
    """
    rows = dataset.rows
    slicings = [Slicing(BAND)]
    if rows.origins and len(rows.origins.lags) > 1:
        slicings.append(Slicing(LAG))
    slicings += [parse_slicing(text, grain, dataset, settings) for text in settings.by]
    if settings.stockout:
        slicings.append(parse_slicing(settings.stockout, grain, dataset, settings))
    fails_on_trend = any(code in TREND_FINDING_CODES for code in settings.fail_on)
    requires_trend = PERIOD_SLICE in settings.by or fails_on_trend
    if requires_trend and rows.timeline and grain.period.name != ALL_PERIODS:
        # The trend needs this slicing even if --by period matched an input column.
        slicings.append(Slicing(PERIOD_SLICE, period=grain.period))
    return deduplicate_slicings(slicings)


def deduplicate_slicings(slicings: list[Slicing]) -> list[Slicing]:
    """Return one of `slicings` for each name, without HIERARCHY_LEVEL_SLICING."""
    by_name = {slicing.name: slicing for slicing in slicings if slicing != HIERARCHY_LEVEL_SLICING}
    return list(by_name.values())
