"""The validated, immutable settings of an audit.

To add an option, add a field to `Settings` and run `python -m fcaudit.cli.command_reference`.
"""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo
from pydantic_core import ArgsKwargs

from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.base.urls import redact_secrets
from fcaudit.settings.command_options import CLI_OUTPUT_OPTIONS, is_taken_by_command
from fcaudit.settings.conditions import FilterCondition
from fcaudit.settings.durations import Duration
from fcaudit.settings.field_types import (
    AcceptEntries,
    Bands,
    CommaSeparated,
    Cost,
    Count,
    Encoding,
    Factor,
    FillRate,
    IntervalWidth,
    Lags,
    LeadTime,
    MetricId,
    Month,
    NonNegative,
    OptionalString,
    PathText,
    PeriodCount,
    Season,
    Separator,
    ServiceLevel,
    String,
    Tables,
    Targets,
    Text,
    TextOrInteger,
    Tolerance,
    UniqueStrings,
    Weekday,
    restrict_to,
)
from fcaudit.settings.options import OptionGroup as Group
from fcaudit.settings.options import OptionSpec, TableInput, define_option
from fcaudit.settings.parsers import BandRule

DEFAULT_TOP_COUNT = 5
ALLOWABLE_CODES = ("unsold-periods", "open-period", "leakage")
# These options choose where the audit runs and what it writes. They affect no result.
UNREPORTED_OPTIONS = ("cluster", "scratch", "details", "points", "adjusted")
# These are keys of a settings file and Python keywords, and have no command-line flag.
FLAGLESS_OPTIONS = ("accept",)
# The value in effect when one of these options is None. The report records it.
IMPLICIT_DEFAULTS = {"missing_actual": "drop", "missing_forecast": "drop", "week_start": "monday"}


@dataclass(frozen=True, kw_only=True, config=ConfigDict(defer_build=True))
class Settings:
    """Each field is a command-line option, a key of a settings file and a Python keyword.

    A keyword that is None takes its default. An invalid keyword or value raises InputError.
    """

    actual: Text = define_option(Group.ROLES, "COL", "What really happened.")
    forecast: UniqueStrings = define_option(Group.ROLES, "COL", "A model to score.", default=())
    date: Text = define_option(Group.ROLES, "COL", "The period forecast for; year+month if split.")
    id: UniqueStrings = define_option(
        Group.ROLES, "COL", "A column that names the series.", default=()
    )
    model: Text = define_option(
        Group.ROLES, "COL", "Holds model names, in a long table; or COL+COL."
    )
    origin: Text = define_option(Group.ROLES, "COL|PERIOD", "When the forecast was made.")
    lag: TextOrInteger = define_option(
        Group.ROLES, "COL|N", "Periods from the origin to the target."
    )
    lag_unit: Annotated[OptionalString, restrict_to("day", "week", "month", "quarter", "year")] = (
        define_option(
            Group.ROLES, None, "Count lags in this unit.", default_text="that of the origin"
        )
    )
    quantile: Text = define_option(Group.ROLES, "COL", "Holds quantile levels, in a long table.")
    sample: Text = define_option(Group.ROLES, "COL", "Numbers the sample paths, in a long table.")
    origin_from: Annotated[OptionalString, restrict_to("file", "sheet", "title")] = define_option(
        Group.ROLES, None, "Take the origin from this name."
    )
    interval: IntervalWidth = define_option(
        Group.ROLES, "N", "The percent covered by bounds that do not say."
    )
    weight: Text = define_option(Group.ROLES, "COL", "A price, to put every figure in money.")
    stockout: Text = define_option(Group.ROLES, "COL", "True where the item was out of stock.")
    on_hand: Text = define_option(Group.ROLES, "COL", "Stock held, for days of inventory.")
    successor: Text = define_option(Group.ROLES, "COL", "The product that replaces each one.")
    forecast_factor: Factor = define_option(
        Group.ROLES, "N|COL", "Multiply forecasts by this, such as a case size."
    )
    actual_factor: Factor = define_option(
        Group.ROLES, "N|COL", "Multiply actuals by this, such as an exchange rate."
    )
    inference: Annotated[String, restrict_to("on", "off")] = define_option(
        Group.ROLES, None, "With off, use only the columns that options name.", default="on"
    )

    actuals_from: Tables = define_option(
        Group.TABLES, "FILE", "Take the actuals from here.", default=()
    )
    history: Tables = define_option(
        Group.TABLES, "FILE", "Earlier actuals, for MASE and bands.", default=()
    )
    attributes: Tables = define_option(
        Group.TABLES, "FILE", "A table to join by product, by period or by both.", default=()
    )
    calendar: TableInput = define_option(
        Group.TABLES, "FILE", "A table from date to fiscal period."
    )

    encoding: Encoding = define_option(Group.READING, "NAME", "Of text files.", default="utf-8")
    separator: Separator = define_option(
        Group.READING, "CHAR", "Between fields, such as ';' or tab."
    )
    decimal: Annotated[OptionalString, restrict_to(".", ",")] = define_option(
        Group.READING, None, "The decimal mark."
    )
    date_format: Text = define_option(
        Group.READING, "FORMAT", "day-first, month-first, number, or such as %d/%m/%Y."
    )
    sheet: Text = define_option(Group.READING, "NAME", "The workbook's sheet, by name or number.")
    range: Text = define_option(
        Group.READING, "CELLS", "The block of a sheet or CSV file, such as E1:G200."
    )
    rename: UniqueStrings = define_option(
        Group.READING, "OLD=NEW", "Rename a column in any input.", default=()
    )
    query: Text = define_option(
        Group.READING, "SQL", "What to read from a database that has no #table."
    )
    fiscal_year_start: Month = define_option(
        Group.READING, "MONTH", "The first month of the fiscal year."
    )
    week_numbering: Annotated[OptionalString, restrict_to("iso", "us", "mmwr")] = define_option(
        Group.READING, None, "How weeks are numbered.", default_text="iso"
    )

    duplicates: Annotated[OptionalString, restrict_to("sum", "last")] = define_option(
        Group.POLICIES, None, "Merge repeated rows."
    )
    missing_forecast: Annotated[OptionalString, restrict_to("drop", "zero")] = define_option(
        Group.POLICIES, None, "Rows without a forecast.", default_text="drop"
    )
    missing_actual: Annotated[OptionalString, restrict_to("drop", "zero")] = define_option(
        Group.POLICIES, None, "Rows without an actual.", default_text="drop"
    )
    as_of: Text = define_option(Group.POLICIES, "DATE", "The last day that the actuals cover.")
    min_actual: NonNegative = define_option(
        Group.POLICIES, "N", "MAPE skips actuals below this.", default=0.0
    )
    allow: UniqueStrings = define_option(
        Group.POLICIES, "CODE", "unsold-periods, open-period or leakage.", default=()
    )

    grain: UniqueStrings = define_option(
        Group.SCORING, "GRAIN", "Such as sku-week.", default=(), short_flag="-g"
    )
    by: UniqueStrings = define_option(
        Group.SCORING,
        "COL",
        "Slice by a column, period or demand_class; a,b crosses two.",
        default=(),
    )
    where: UniqueStrings = define_option(
        Group.SCORING, "COL=VALUE", "Keep these rows; also != < <= > >=.", default=()
    )
    metric: UniqueStrings = define_option(Group.SCORING, "ID", "Add a metric, or all.", default=())
    rank_by: MetricId = define_option(
        Group.SCORING, "ID", "The metric that says which is best.", default="wape"
    )
    bands: Bands = define_option(
        Group.SCORING, "CUTS", "Percents of volume, or such as units:1,10,100.", default=BandRule()
    )
    average: Annotated[String, restrict_to("pooled", "series")] = define_option(
        Group.SCORING, None, "Pool all points, or average over series.", default="pooled"
    )
    week_start: Weekday = define_option(
        Group.SCORING, "DAY", "The first day of a week.", default_text="monday"
    )
    season: Season = define_option(Group.SCORING, "N|COL", "Periods in a season.", default=1)
    scale: Annotated[String, restrict_to("history", "scored")] = define_option(
        Group.SCORING, None, "Source of MASE's scale.", default="history"
    )
    benchmark: UniqueStrings = define_option(
        Group.SCORING,
        "NAME",
        "naive, seasonal-naive, mean, zero, or one of your models.",
        default=(),
    )
    stages: CommaSeparated = define_option(
        Group.SCORING, "A,B,C", "Models in the order of the process.", default=()
    )
    under_cost: Cost = define_option(Group.SCORING, "N|COL", "Cost of a unit short.")
    over_cost: Cost = define_option(Group.SCORING, "N|COL", "Cost of a unit over.")
    lead_time: LeadTime = define_option(
        Group.SCORING, "N|COL", "Periods from order to delivery, or such as 14d or 2w."
    )
    service_level: ServiceLevel = define_option(
        Group.SCORING, "N%", "Size safety stock for this, such as 95%."
    )
    huber_delta: NonNegative = define_option(
        Group.SCORING, "N", "Where Huber loss turns linear.", default=1.0
    )
    tolerance: Tolerance = define_option(
        Group.SCORING, "N%", "The error that hit_rate counts as a hit.", default=20.0
    )

    details: PathText = define_option(
        Group.OUTPUT, "FILE", "Write each series' scores: .parquet or .csv."
    )
    points: PathText = define_option(
        Group.OUTPUT, "FILE", "Write every point scored: .parquet or .csv."
    )
    top: Count = define_option(
        Group.OUTPUT,
        "N",
        "List the N series with the most error.",
        default_text=str(DEFAULT_TOP_COUNT),
    )

    config: PathText = define_option(
        Group.RUNNING, "FILE", "A settings file.", default_text="fcaudit.toml"
    )
    cluster: Any = define_option(Group.RUNNING, "ADDRESS", "A Dask scheduler, or local.")
    scratch: PathText = define_option(
        Group.RUNNING, "DIR", "Where to create the directory of scratch files."
    )

    lags: Lags = define_option(
        Group.REVIEW, "N,N", "The lags on the scorecard.", default=(), default_text="1"
    )
    targets: Targets = define_option(Group.REVIEW, "N%|FILE", "The accuracy to reach.")

    adjusted: PathText = define_option(
        Group.IMPROVE, "FILE", "Write the newest forecast with the remedy: .parquet or .csv."
    )

    cover: PeriodCount = define_option(
        Group.SIMULATE,
        "N",
        "Order up to the forecast for so many periods.",
        default_text="until the next order arrives",
    )
    fill_rate: FillRate = define_option(
        Group.SIMULATE, "N%", "Compare the models' stock at this fill rate.", default=95.0
    )
    backorders: bool = define_option(
        Group.SIMULATE, None, "Unmet demand waits, and is not lost.", default=False
    )
    opening_stock: Text = define_option(Group.SIMULATE, "COL", "The stock at the first origin.")
    in_transit: UniqueStrings = define_option(
        Group.SIMULATE, "COL", "What arrives in each period after the first origin.", default=()
    )

    from_: Text = define_option(
        Group.COMPARED_PERIODS, "PERIOD", "Before: a period, or FIRST..LAST."
    )
    to: Text = define_option(
        Group.COMPARED_PERIODS, "PERIOD", "After.", default_text="the last period"
    )

    check: UniqueStrings = define_option(
        Group.GATE, "EXPR", "A limit, such as 'wape<=25%'.", default=()
    )
    candidate: Text = define_option(
        Group.GATE,
        "MODEL",
        "The model judged.",
        default_text="every model; in review, the last stage",
    )
    champion: Text = define_option(Group.GATE, "MODEL", "The model that change() compares with.")
    against: Any = define_option(
        Group.GATE, "REPORT", "A saved report that change() compares with."
    )
    fail_on: UniqueStrings = define_option(Group.GATE, "CODE", "Fail on this finding.", default=())

    accept: AcceptEntries = ()  # type: ignore[assignment]

    @classmethod
    def from_options(cls, command: str, options: Mapping[str, Any]) -> Self:
        """Return the settings for `command`, or raise InputError if `options` are invalid.

        Options of other commands are ignored, because one settings file serves every command.
        """
        return cls(
            **{name: value for name, value in options.items() if is_option_accepted(command, name)}
        )

    @model_validator(mode="wrap")
    @classmethod
    def _validate_arguments(
        cls, arguments: ArgsKwargs, validate_fields: ModelWrapValidatorHandler[Self]
    ) -> Self:
        """Validate the non-default keywords, and convert a ValidationError to an InputError."""
        keywords = {}
        for name, value in (arguments.kwargs or {}).items():
            if name not in FIELDS:
                raise InputError(
                    f"Unknown option '{name}'.", format_choices_hint(name, FIELDS, "options")
                )
            # `dataclasses.replace` passes every field, and a default needs no validation.
            if value is not None and value is not FIELDS[name].default:
                keywords[name] = value
        try:
            return validate_fields(ArgsKwargs(arguments.args, keywords))
        except ValidationError as error:
            details = error.errors()[0]
            name = str(details["loc"][0])
            hint = str(details.get("ctx", {}).get("error", details["msg"]))
            if name in FLAGLESS_OPTIONS:
                raise InputError(f"The setting '{name}' is invalid.", hint) from None
            raise InputError(
                f"{OPTIONS[name].flag} cannot be {details['input']!r}.", hint
            ) from None

    @model_validator(mode="after")
    def _derive_week_start(self) -> Self:
        if self.week_numbering in ("us", "mmwr") and self.week_start is None:
            object.__setattr__(self, "week_start", "sunday")
        return self

    @model_validator(mode="after")
    def _validate_lists(self) -> Self:
        for code in self.allow:
            if code not in ALLOWABLE_CODES:
                raise InputError(
                    f"--allow cannot be '{code}'.",
                    format_choices_hint(code, ALLOWABLE_CODES, "choices"),
                )
        distinct_stages = {stage.casefold() for stage in self.stages}
        if len(self.stages) == 1 or len(distinct_stages) < len(self.stages):
            raise InputError(
                "--stages needs two or more different stages.",
                "List them in order, as in --stages system,planner,final.",
            )
        return self

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.sample and self.quantile:
            raise InputError(
                "Both --sample and --quantile are given.", "A table holds one or the other."
            )
        if self.service_level and self.lead_time is None:
            raise InputError(
                "--service-level needs a lead time.", "Give --lead-time N or a column."
            )
        if (self.under_cost is None) != (self.over_cost is None):
            raise InputError(
                "Only one of --under-cost and --over-cost is given.",
                "Give both; 0 says that a miss in that direction is free.",
            )
        return self

    @cached_property
    def conditions(self) -> list[FilterCondition]:
        """The parsed `where` conditions. Raises InputError if one is malformed."""
        return [FilterCondition.from_text(text) for text in self.where]

    @property
    def named_models(self) -> list[str]:
        """The names that any option gives as a model."""
        names = [*self.forecast, self.candidate, self.champion, *self.benchmark, *self.stages]
        return [name for name in names if name]

    @property
    def slice_names(self) -> list[str]:
        """Each value of `by`, followed by its comma-separated parts."""
        return [name.strip() for text in self.by for name in (text, *text.split(","))]

    @property
    def dimension_options(self) -> dict[str, str]:
        """By option name, the columns that have one value per series or row, never summed."""
        values = {
            "stockout": self.stockout,
            "season": self.season,
            "lead_time": self.lead_time,
            "successor": self.successor,
        }
        return {name: value for name, value in values.items() if isinstance(value, str)}

    @property
    def transit_columns(self) -> dict[str, str]:
        """By canonical column, the column that each `in_transit` names."""
        return {f"in_transit_{delay}": name for delay, name in enumerate(self.in_transit, 1)}

    @property
    def has_costs(self) -> bool:
        """Whether `under_cost` and `over_cost` are set."""
        return self.under_cost is not None

    @property
    def service_quantile(self) -> float | None:
        """The demand quantile that minimizes cost. None if a cost is no number or both are 0."""
        if not isinstance(self.under_cost, float) or not isinstance(self.over_cost, float):
            return None
        total_cost = self.under_cost + self.over_cost
        return self.under_cost / total_cost if total_cost else None

    def to_report_dict(self) -> dict[str, Any]:
        """Return every setting that affects the results, defaults included, as JSON values."""
        values = {}
        for name in OPTIONS:
            if name not in UNREPORTED_OPTIONS:
                value = _to_json_value(getattr(self, name))
                values[name] = IMPLICIT_DEFAULTS.get(name) if value is None else value
        return values | {"service_quantile": self.service_quantile}


FIELDS: dict[str, FieldInfo] = Settings.__pydantic_fields__  # type: ignore[attr-defined]
OPTIONS = {
    name: OptionSpec.from_field(name, field)
    for name, field in FIELDS.items()
    if name not in FLAGLESS_OPTIONS
}
ALL_OPTIONS = CLI_OUTPUT_OPTIONS | OPTIONS


def is_option_accepted(command: str, option_name: str) -> bool:
    """Return whether `option_name` is passed to the settings of `command`.

    An unknown name is passed, so that `Settings` reports it.
    """
    if option_name not in OPTIONS:
        return option_name not in CLI_OUTPUT_OPTIONS
    return is_taken_by_command(command, OPTIONS[option_name])


def format_source_name(source: TableInput) -> str:
    """Return the name of `source` in reports: its path without credentials, or <TypeName>."""
    if isinstance(source, str | os.PathLike):
        text = str(os.fspath(source))
        return redact_secrets(text) if ":/" in text or "password=" in text else text
    return f"<{type(source).__name__}>"


def _to_json_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, BandRule | Duration):
        return str(value)
    return value if isinstance(value, int | float | None) else format_source_name(value)
