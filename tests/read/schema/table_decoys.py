"""Decoy columns, which have no part in the true reading of a generated table."""

import random
from dataclasses import dataclass
from datetime import timedelta

from read.schema.table_values import Point, Timeline
from read.schema.table_vocabulary import Vocabulary

type Cell = str | float | None
type Columns = dict[str, list[Cell]]

# These decoys apply to any row, also to one that holds several periods.
ROW_DECOYS = ["row_number", "record_key", "version", "loaded", "description"]
PERIOD_DECOYS = ["flag", "split", "calendar", "temperature", "price"]
FORECAST_DECOYS = ["settings", "months_ahead"]
ACTUAL_DECOYS = ["revenue", "stock", "parts"]
ERROR_DECOYS = ["error", "absolute_error", "percentage_error"]
MODEL_SETTINGS = ["alpha=0.3", "depth=6 lr=0.1", "default", "window=12"]


@dataclass(frozen=True)
class Row:
    """The source of one CSV row. `model_index` is 0 unless the row belongs to one model."""

    point: Point
    model_index: int = 0


def build_decoy(
    rng: random.Random, kind: str, rows: list[Row], timeline: Timeline, vocabulary: Vocabulary
) -> Columns:
    """Return the columns of the decoy `kind`, with one value for each of `rows`."""
    points = [row.point for row in rows]
    if kind == "calendar":
        return build_calendar_parts(rng, points, timeline, vocabulary)
    if kind == "parts":
        shares = draw_per_period(rng, points, 0.3, 0.45)
        first = [round(point.actual * share) for point, share in zip(points, shares, strict=True)]
        second = [round(point.actual - part, 1) for point, part in zip(points, first, strict=True)]
        return dict(zip(vocabulary["parts"], [first, second], strict=True))
    role = "lag" if kind == "months_ahead" and timeline.unit != "month" else kind
    header = rng.choice(vocabulary[role])
    if kind in ERROR_DECOYS:
        return {header: [compute_error(kind, row) for row in rows]}
    if kind in ("price", "revenue", "stock", "temperature"):
        return {header: build_measure(rng, kind, points)}
    return {header: build_metadata(rng, kind, rows, timeline)}


def draw_per_period(
    rng: random.Random, points: list[Point], low: float, high: float
) -> list[float]:
    """Return a uniform draw for each of `points`, equal within each series and period."""
    keys = [(point.series_index, point.period_index) for point in points]
    draws = {key: rng.uniform(low, high) for key in keys}
    return [draws[key] for key in keys]


def compute_error(kind: str, row: Row) -> Cell:
    """Return the error of `row` in the form `kind`, or None if it is undefined."""
    error = row.point.forecasts[row.model_index] - row.point.actual
    if kind == "error":
        return round(error, 2)
    if kind == "absolute_error":
        return round(abs(error), 2)
    if row.point.actual == 0:
        return None
    return round(100 * abs(error) / row.point.actual, 1)


def build_measure(rng: random.Random, kind: str, points: list[Point]) -> list[Cell]:
    """Return the values of the measure `kind`, which is neither the actual nor a forecast."""
    if kind == "temperature":
        temperatures = {point.period_index: round(rng.uniform(-5, 30), 1) for point in points}
        return [temperatures[point.period_index] for point in points]
    if kind == "stock":
        covers = draw_per_period(rng, points, 2, 9)
        return [round(point.mean * cover) for point, cover in zip(points, covers, strict=True)]
    prices = {point.series_index: round(rng.uniform(3, 60), 2) for point in points}
    if kind == "revenue":
        return [round(point.actual * prices[point.series_index], 2) for point in points]
    discounts = draw_per_period(rng, points, rng.choice([0.8, 1]), 1)
    return [
        round(prices[point.series_index] * discount, 2)
        for point, discount in zip(points, discounts, strict=True)
    ]


def build_calendar_parts(
    rng: random.Random, points: list[Point], timeline: Timeline, vocabulary: Vocabulary
) -> Columns:
    """Return one or two columns that follow from the period, such as its year."""
    starts = [timeline.get_start(point.period_index) for point in points]
    parts: Columns = {"year": [start.year for start in starts]}
    if timeline.unit != "quarter":
        parts["quarter"] = [(start.month + 2) // 3 for start in starts]
        parts["month"] = [start.month for start in starts]
    if timeline.unit in ("hour", "date"):
        parts["weekday"] = [start.isoweekday() for start in starts]
    roles = rng.sample(list(parts), min(len(parts), rng.randint(1, 2)))
    return {rng.choice(vocabulary[role]): parts[role] for role in roles}


def build_metadata(
    rng: random.Random, kind: str, rows: list[Row], timeline: Timeline
) -> list[Cell]:
    """Return the values of the decoy `kind`, which describes the row and measures nothing."""
    points = [row.point for row in rows]
    is_late = [point.period_index >= timeline.period_count * 0.7 for point in points]
    match kind:
        case "row_number":
            first = rng.choice([0, 1])
            return list(range(first, first + len(rows)))
        case "record_key":
            key_format = rng.choice(["R{:07}", "{}", "rec-{:x}"])
            return [key_format.format(key) for key in rng.sample(range(10**6, 10**7), len(rows))]
        case "version":
            early, late = rng.choice([("v3", "v3"), (2, 2), ("1.4.0", "1.5.0"), (1, 2)])
            return [late if value else early for value in is_late]
        case "loaded":
            loaded = timeline.get_start(timeline.period_count + 1) + timedelta(days=2, seconds=9731)
            step = timedelta(seconds=rng.choice([0, 1]))
            return [str(loaded + index * step) for index in range(len(rows))]
        case "description":
            names = ["Standard", "Premium", "Classic", "Compact", "Extra"]
            indexes = [divmod(point.series_index, len(names)) for point in points]
            return [f"{names[name_index]} {chr(65 + size)}" for size, name_index in indexes]
        case "flag":
            no, yes = rng.choice([(0, 1), ("N", "Y"), ("False", "True")])
            return [yes if draw < 0.2 else no for draw in draw_per_period(rng, points, 0, 1)]
        case "split":
            early, late = rng.choice(
                [("train", "test"), ("validation", "test"), ("fit", "holdout")]
            )
            return [late if value else early for value in is_late]
        case "settings":
            return [MODEL_SETTINGS[row.model_index] for row in rows]
        case "months_ahead":
            if any(point.lag > 1 for point in points):
                return [point.lag for point in points]
            cycle_length = rng.choice([3, 6, timeline.period_count])
            return [point.period_index % cycle_length + 1 for point in points]
    raise ValueError(f"kind={kind!r} is not a metadata decoy.")
