"""The keywords of each function. `python -m fcaudit.api.signatures` writes this file."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

from fcaudit.report.results import Report
from fcaudit.settings.acceptances import AcceptEntry
from fcaudit.settings.durations import Duration
from fcaudit.settings.parsers import BandRule


class SharedKeywords(TypedDict, total=False):
    actual: str | None
    forecast: str | Iterable[str] | None
    date: str | None
    id: str | Iterable[str] | None
    model: str | None
    origin: str | None
    lag: int | str | None
    lag_unit: Literal["day", "week", "month", "quarter", "year"] | None
    quantile: str | None
    sample: str | None
    origin_from: Literal["file", "sheet", "title"] | None
    interval: float | None
    weight: str | None
    stockout: str | None
    on_hand: str | None
    successor: str | None
    forecast_factor: float | str | None
    actual_factor: float | str | None
    inference: Literal["on", "off"] | None
    actuals_from: Any
    history: Any
    attributes: Any
    calendar: Any
    encoding: str | None
    separator: str | None
    decimal: Literal[".", ","] | None
    date_format: str | None
    sheet: str | None
    range: str | None
    rename: str | Iterable[str] | Mapping[str, str] | None
    query: str | None
    fiscal_year_start: str | None
    week_numbering: Literal["iso", "us", "mmwr"] | None
    duplicates: Literal["sum", "last"] | None
    as_of: str | date | None
    allow: str | Iterable[str] | None
    grain: str | Iterable[str] | None
    by: str | Iterable[str] | None
    where: str | Iterable[str] | None
    week_start: (
        Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"] | None
    )
    season: int | str | None
    stages: str | Iterable[str] | None
    config: str | PathLike[str] | None
    cluster: Any
    scratch: str | PathLike[str] | None
    accept: Sequence[Mapping[str, Any] | AcceptEntry] | None


class ScoreKeywords(SharedKeywords, total=False):
    missing_forecast: Literal["drop", "zero"] | None
    missing_actual: Literal["drop", "zero"] | None
    min_actual: float | None
    metric: str | Iterable[str] | None
    rank_by: str | None
    bands: str | BandRule | None
    average: Literal["pooled", "series"] | None
    scale: Literal["history", "scored"] | None
    benchmark: str | Iterable[str] | None
    under_cost: float | str | None
    over_cost: float | str | None
    lead_time: float | str | Duration | timedelta | None
    service_level: float | str | None
    huber_delta: float | None
    tolerance: float | str | None
    details: str | PathLike[str] | None
    points: str | PathLike[str] | None
    top: int | None


class GateKeywords(ScoreKeywords, total=False):
    cover: int | None
    fill_rate: float | str | None
    backorders: bool | None
    opening_stock: str | None
    in_transit: str | Iterable[str] | None
    check: str | Iterable[str] | None
    candidate: str | None
    champion: str | None
    against: str | PathLike[str] | Report | None
    fail_on: str | Iterable[str] | None


class ScreenKeywords(SharedKeywords, total=False):
    top: int | None
    check: str | Iterable[str] | None
    candidate: str | None
    fail_on: str | Iterable[str] | None


class ReviewKeywords(ScoreKeywords, total=False):
    lags: int | str | Sequence[int] | None
    targets: Any
    candidate: str | None


class ExplainKeywords(ScoreKeywords, total=False):
    from_: str | None
    to: str | None


class ImproveKeywords(SharedKeywords, total=False):
    missing_forecast: Literal["drop", "zero"] | None
    missing_actual: Literal["drop", "zero"] | None
    rank_by: str | None
    bands: str | BandRule | None
    benchmark: str | Iterable[str] | None
    top: int | None
    adjusted: str | PathLike[str] | None
    candidate: str | None


class SimulateKeywords(SharedKeywords, total=False):
    missing_forecast: Literal["drop", "zero"] | None
    missing_actual: Literal["drop", "zero"] | None
    bands: str | BandRule | None
    benchmark: str | Iterable[str] | None
    under_cost: float | str | None
    over_cost: float | str | None
    lead_time: float | str | Duration | timedelta | None
    service_level: float | str | None
    cover: int | None
    fill_rate: float | str | None
    backorders: bool | None
    opening_stock: str | None
    in_transit: str | Iterable[str] | None


class IncentiveKeywords(ScoreKeywords, total=False):
    pass
