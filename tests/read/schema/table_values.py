"""Periods, ids, actuals and forecasts of the generated tables, independent of their layout."""

import math
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta

PERIOD_FORMATS = {
    "hour": ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S"],
    "date": ["%Y-%m-%d", "%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "local"],
    "week": ["%Y-%m-%d", "%G-W%V", "local"],
    "month": ["%Y-%m", "%Y-%m", "%Y-%m-%d", "%Y%m", "local"],
    "quarter": ["%YQ{quarter}", "%Y-Q{quarter}"],
    "year": ["%Y"],
    "period": ["{number}"],
}
UNITS = ["hour", "quarter", "year", "period"] + ["date", "week"] * 3 + ["month"] * 6
# The formats of a day and of a month in each language.
LOCAL_FORMATS = {
    "English": ("%m/%d/%Y", "%b-%y"),
    "German": ("%d.%m.%Y", "%m.%Y"),
    "Polish": ("%d.%m.%Y", "%m.%Y"),
    "Russian": ("%d.%m.%Y", "%d.%m.%Y"),
    "Dutch": ("%d-%m-%Y", "%Y-%m"),
    "Chinese": ("%Y年%m月%d日", "%Y年%m月"),
    "Japanese": ("%Y/%m/%d", "%Y/%m"),
}
LAST_PERIOD_START = datetime(2025, 6, 2)


@dataclass(frozen=True)
class Timeline:
    """`period_count` consecutive periods of `unit`. Earlier origins have negative indexes."""

    unit: str
    label_format: str
    period_count: int
    end_offset: int

    def get_start(self, index: int) -> datetime:
        """Return the start of the period at `index`."""
        offset = index - self.period_count - self.end_offset
        hours = {"hour": 1, "date": 24, "week": 168}.get(self.unit)
        if hours:
            return LAST_PERIOD_START + timedelta(hours=hours * offset)
        months = {"quarter": 3, "year": 12}.get(self.unit, 1)
        year, month_index = divmod(LAST_PERIOD_START.year * 12 + offset * months, 12)
        return datetime(year, month_index + 1, 1)

    def format_period(self, index: int) -> str:
        """Return the label of the period at `index`."""
        start = self.get_start(index)
        label = start.strftime(self.label_format)
        return label.format(quarter=(start.month + 2) // 3, number=index + 1)


@dataclass
class Point:
    """The actual of one series and period, and each model's forecast of it at one lag."""

    series_index: int
    period_index: int
    lag: int
    actual: float
    mean: float
    forecasts: list[float] = field(default_factory=list)


def choose_period_format(rng: random.Random, unit: str, language: str) -> str:
    """Return a label format for `unit` that writers of `language` use."""
    label_format = rng.choice(PERIOD_FORMATS[unit])
    if label_format != "local":
        return label_format
    day_format, month_format = LOCAL_FORMATS.get(language, ("%d/%m/%Y", "%m/%Y"))
    return month_format if unit == "month" else day_format


def generate_id_labels(rng: random.Random, count: int, prefixes: list[str]) -> list[str]:
    """Return `count` distinct codes: numeric, or text that starts with one of `prefixes`."""
    style = rng.choice(["text", "text", "text", "sequence", "number"])
    if style == "sequence":
        first = rng.choice([1, 101])
        return [str(first + index) for index in range(count)]
    if style == "number":
        return [str(code) for code in sorted(rng.sample(range(300_000, 999_999), count))]
    prefix = rng.choice(prefixes)
    return [f"{prefix}{code:03}" for code in sorted(rng.sample(range(1, 999), count))]


def generate_points(
    rng: random.Random, series_count: int, period_count: int, horizon: int
) -> list[Point]:
    """Return points without forecasts, from rolling origins that each cover `horizon` periods."""
    pattern = rng.choice(["smooth", "smooth", "seasonal", "seasonal", "intermittent"])
    scale = rng.choice([4, 12]) if pattern == "intermittent" else rng.choice([40, 150, 900, 12_000])
    digits = None if pattern == "intermittent" else rng.choice([None, None, None, 1])
    points = []
    for series_index in range(series_count):
        level = scale * rng.uniform(0.4, 2.5)
        amplitude = rng.uniform(0.2, 0.5) if pattern == "seasonal" else 0
        trend = rng.uniform(-0.2, 0.4)
        noise = rng.uniform(0.05, 0.2)
        for period_index in range(period_count):
            mean = level * (1 + trend * period_index / period_count)
            mean *= 1 + amplitude * math.sin(period_index * math.tau / 12)
            actual = max(1, round(mean * rng.lognormvariate(0, noise), digits))
            if pattern == "intermittent":
                mean *= 0.6
                # Trailing periods without demand are excluded from scoring, so the last has some.
                if period_index < period_count - 1 and rng.random() < 0.4:
                    actual = 0
            for lag in range(1, horizon + 1):
                if 0 <= period_index - lag + 1 <= period_count - horizon:
                    points.append(Point(series_index, period_index, lag, actual, mean))
    return points


def add_model(rng: random.Random, points: list[Point]) -> float:
    """Append a model's forecast to each of `points`, and return its WAPE in percent.

    The WAPE is between 5% and 60%, and the bias is within 30%.
    """
    volume = sum(point.actual for point in points)
    digits = rng.choice([None, 1, 2])
    while True:
        skill = rng.uniform(0, 0.7)
        factor = rng.triangular(0.72, 1.28)
        noise = rng.choice([0.03, 0.08, 0.15, 0.3, 0.5])
        forecasts = []
        for point in points:
            center = factor * (skill * point.actual + (1 - skill) * point.mean)
            deviation = noise * (0.9 + 0.1 * point.lag)
            forecasts.append(round(center * rng.lognormvariate(0, deviation), digits))
        pairs = list(zip(points, forecasts, strict=True))
        wape = 100 * sum(abs(forecast - point.actual) for point, forecast in pairs) / volume
        if 5 <= wape <= 60 and abs(sum(forecasts) / volume - 1) <= 0.3:
            break
    for point, forecast in pairs:
        point.forecasts.append(forecast)
    return wape
