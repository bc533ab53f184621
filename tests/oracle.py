"""Reference implementations of the metrics in plain Python, sharing no code with fcaudit.

In formulas, y is the actual, f the forecast and e = f − y.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from statistics import NormalDist, fmean, median
from typing import NamedTuple

PERIOD_INDEX_FUNCTIONS = {
    "day": lambda day: day.toordinal(),
    "week": lambda day: (day - timedelta(days=day.weekday())).toordinal() // 7,
    "month": lambda day: day.year * 12 + day.month,
    "all": lambda day: 0,
}


@dataclass
class Point:
    """One series in one period. `values` maps "actual" and each model to its sum."""

    series: tuple
    period: int
    values: dict

    @property
    def y(self):
        return self.values["actual"]


def aggregate_points(rows, grain, columns, weight=None):
    """Return the Points of `rows` at `grain`, summing `columns` times any `weight` column."""
    *keys, period = grain.split("-")
    sums = defaultdict(lambda: defaultdict(list))
    for row in rows:
        point_key = (
            tuple(row[key] for key in keys if key != "total"),
            PERIOD_INDEX_FUNCTIONS[period](row["date"]),
        )
        for column in columns:
            sums[point_key][column].append(row[column] * (row[weight] if weight else 1))
    return [
        Point(*point_key, {column: round(math.fsum(terms), 9) for column, terms in values.items()})
        for point_key, values in sorted(sums.items())
    ]


def group_by_series(points):
    """Return `points` as lists keyed by series."""
    groups = defaultdict(list)
    for point in points:
        groups[point.series].append(point)
    return groups


def assign_volume_bands(points):
    """Return the ABC band of each series in `points`, or "none" if it has no volume."""
    volumes = {
        series: sum(abs(p.y) for p in series_points)
        for series, series_points in group_by_series(points).items()
    }
    total = sum(volumes.values())

    def get_band(volume):
        if not volume:
            return "none"
        larger_volume = sum(other for other in volumes.values() if other > volume)
        if 100 * larger_volume < 80 * total:
            return "A"
        return "B" if 100 * larger_volume < 95 * total else "C"

    return {series: get_band(volume) for series, volume in volumes.items()}


def compute_mean(values, factor=1):
    """Return `factor` × the mean of the `values` that are not None, or None if there are none."""
    values = [value for value in values if value is not None]
    return factor * fmean(values) if values else None


def divide_or_none(numerator, denominator, factor=1):
    """Return `factor` × `numerator` / `denominator`, or None if that is undefined."""
    return factor * numerator / denominator if denominator and numerator is not None else None


def compute_square_root(value):
    """Return the square root of `value`, or None if it is None."""
    return None if value is None else math.sqrt(value)


def compute_tracking_signal(points, model):
    """Return the mean magnitude of the series' signals for `model`, with the sign of their sum."""
    signals = []
    for series_points in group_by_series(points).values():
        errors = [p.values[model] - p.y for p in series_points]
        if any(errors):
            signals.append(sum(errors) / fmean(map(abs, errors)))
    return math.copysign(fmean(map(abs, signals)), sum(signals)) if signals else None


def compute_point_metrics(points, model, under_cost=4, over_cost=1):
    """Return the metrics of `model` over `points` that need no history, keyed by id."""
    pairs = [(p.y, p.values[model]) for p in points]
    errors = [f - y for y, f in pairs]
    volume, mae = sum(abs(y) for y, _ in pairs), compute_mean(map(abs, errors))
    wape = divide_or_none(sum(map(abs, errors)), volume, 100)
    bias = divide_or_none(sum(errors), volume, 100)
    apes = [abs(f - y) / abs(y) for y, f in pairs if y]
    shortfall, surplus = sum(max(-e, 0) for e in errors), sum(max(e, 0) for e in errors)
    log_errors = [math.log((1 + f) / (1 + y)) for y, f in pairs if y >= 0 and f >= 0]
    return {
        "mae": mae,
        "mse": compute_mean(e * e for e in errors),
        "rmse": compute_square_root(compute_mean(e * e for e in errors)),
        "me": compute_mean(errors),
        "wape": wape,
        "bias": bias,
        "wape_bias": None if wape is None else wape + abs(bias),
        "accuracy": None if wape is None else max(100 - wape, 0),
        "wape_of_forecast": divide_or_none(
            sum(map(abs, errors)), sum(abs(f) for _, f in pairs), 100
        ),
        "capped_accuracy": divide_or_none(
            sum(max(abs(y) - abs(f - y), 0) for y, f in pairs), volume, 100
        ),
        "hit_rate": compute_mean((abs(f - y) <= (0.2 + 1e-12) * abs(y) for y, f in pairs), 100),
        "mape": compute_mean(apes, 100),
        "mdape": 100 * median(apes) if apes else None,
        "mpe": compute_mean(((f - y) / abs(y) for y, f in pairs if y), 100),
        "smape": compute_mean((abs(f - y) / (abs(y) + abs(f)) for y, f in pairs if y or f), 200),
        "maape": compute_mean(
            math.atan(abs((f - y) / y)) if y else math.pi / 2 for y, f in pairs if y or f
        ),
        "rmsle": compute_square_root(
            compute_mean(log_error * log_error for log_error in log_errors)
        ),
        "huber": compute_mean(e * e / 2 if abs(e) <= 1 else abs(e) - 0.5 for e in errors),
        "tracking_signal": compute_tracking_signal(points, model),
        "under_units": shortfall,
        "over_units": surplus,
        "cost": under_cost * shortfall + over_cost * surplus,
    }


def compute_seasonal_differences(past, season, *, from_first_nonzero=False):
    """Return the differences over `season` periods in the points `past` of one series."""
    values = {p.period: p.y for p in past}
    first_period = min(
        (t for t, y in values.items() if y or not from_first_nonzero), default=math.inf
    )
    return [
        y - values[t - season]
        for t, y in values.items()
        if t - season >= first_period and t - season in values
    ]


def compute_scaled_metrics(points, history, model, season_length, horizon):
    """Return MASE, RMSSE and WRMSSE of `model` over `points`, with scales from `history`."""
    history_by_series = group_by_series(history)
    last_period = max(p.period for p in history)
    scaled_errors, series_rmsses, weights = [], [], []
    for series, series_points in group_by_series(points).items():
        past = history_by_series[series]
        errors = [p.values[model] - p.y for p in series_points]
        scale = compute_mean(map(abs, compute_seasonal_differences(past, season_length)))
        scaled_errors += [divide_or_none(abs(e), scale) for e in errors]
        differences = compute_seasonal_differences(past, season_length, from_first_nonzero=True)
        squared_scale = compute_mean(difference * difference for difference in differences)
        if squared_scale:
            series_rmsses.append(math.sqrt(fmean(e * e for e in errors) / squared_scale))
            weights.append(sum(abs(p.y) for p in past if p.period > last_period - horizon))
    weighted_sum = sum(rmsse * weight for rmsse, weight in zip(series_rmsses, weights, strict=True))
    return {
        "mase": compute_mean(scaled_errors),
        "rmsse": compute_mean(series_rmsses),
        "wrmsse": divide_or_none(weighted_sum, sum(weights)),
    }


def compute_pinball_loss(y, forecast, level):
    """Return the pinball loss of the quantile `forecast` at `level`."""
    return max(level * (y - forecast), (level - 1) * (y - forecast))


def compute_interval_score(y, lower, upper, width):
    """Return the Winkler score of the `width` percent interval from `lower` to `upper`."""
    penalty = 2 / (1 - width / 100)
    return upper - lower + penalty * max(lower - y, 0) + penalty * max(y - upper, 0)


def compute_weighted_interval_score(y, median_forecast, intervals):
    """Return WIS from `intervals` by width, as in Bracher, Ray, Gneiting and Reich (2021)."""
    scores = (
        (1 - width / 100) / 2 * compute_interval_score(y, *bounds, width)
        for width, bounds in intervals.items()
    )
    return (abs(y - median_forecast) / 2 + sum(scores)) / (len(intervals) + 0.5)


def compute_noise_floor(points):
    """Return the WAPE that Poisson noise alone would cause in `points`."""
    expected_errors = (p.y if p.y <= 1 else math.sqrt(2 * p.y / math.pi) for p in points)
    return divide_or_none(sum(expected_errors), sum(p.y for p in points), 100)


def compute_stability_metrics(snapshots, get_scale):
    """Return the revision metrics, with MASE's scale from `get_scale(series, origin)`.

    `snapshots` maps (series, origin, period) to (actual, forecast).
    """
    pairs = []
    for (series, origin, period), (y, new) in snapshots.items():
        earlier_origins = [o for s, o, p in snapshots if (s, p) == (series, period) and o < origin]
        if earlier_origins:
            _, old = snapshots[series, max(earlier_origins), period]
            pairs.append((y, new, old, get_scale(series, origin)))
    volume = sum(abs(y) for y, *_ in pairs)
    return {
        "churn": divide_or_none(sum(abs(new - old) for _, new, old, _ in pairs), volume, 100),
        "revision_gain": divide_or_none(
            sum(abs(old - y) - abs(new - y) for y, new, old, _ in pairs), volume, 100
        ),
        "revision_slope": divide_or_none(
            sum((new - old) * (y - old) for y, new, old, _ in pairs),
            sum((new - old) ** 2 for _, new, old, _ in pairs),
        ),
        "masc": compute_mean(divide_or_none(abs(new - old), scale) for _, new, old, scale in pairs),
        "smapc": compute_mean(
            (divide_or_none(abs(new - old), abs(new) + abs(old)) for _, new, old, _ in pairs), 200
        ),
    }


class Window(NamedTuple):
    """The sums over one lead time. `root_rule_variance` is the lead time × (lag 1 error)²."""

    origin: int
    error: float
    actual: float
    root_rule_variance: float


def build_windows(snapshots, lead_times):
    """Return each series' complete windows in `snapshots`, given `lead_times` by series."""
    windows_by_series = defaultdict(list)
    for series, origin in sorted({key[:2] for key in snapshots}):
        lead_time = lead_times[series]
        pairs = [snapshots.get((series, origin, origin + lag)) for lag in range(1, lead_time + 1)]
        if None not in pairs:
            errors = [f - y for y, f in pairs]
            window = Window(
                origin=origin,
                error=sum(errors),
                actual=sum(y for y, _ in pairs),
                root_rule_variance=lead_time * errors[0] ** 2,
            )
            windows_by_series[series].append(window)
    return windows_by_series


def compute_lead_time_metrics(snapshots, lead_times, service_level):
    """Return the window metrics of `snapshots`, for `lead_times` by series and `service_level`."""
    z = NormalDist().inv_cdf(service_level)

    def compute_safety_stock(windows):
        return z * math.sqrt(fmean(w.error**2 for w in windows))

    windows_by_series = build_windows(snapshots, lead_times)
    is_covered = []
    for series, series_windows in windows_by_series.items():
        for window in series_windows:
            ended = [w for w in series_windows if w.origin + lead_times[series] <= window.origin]
            if ended:
                is_covered.append(-window.error <= compute_safety_stock(ended))
    windows = [w for series_windows in windows_by_series.values() for w in series_windows]
    volume = sum(abs(w.actual) for w in windows)
    squared_error = sum(w.error**2 for w in windows)
    root_rule_variance = sum(w.root_rule_variance for w in windows)
    return {
        "lead_time_wape": divide_or_none(sum(abs(w.error) for w in windows), volume, 100),
        "lead_time_bias": divide_or_none(sum(w.error for w in windows), volume, 100),
        "lead_time_rmse": compute_square_root(divide_or_none(squared_error, len(windows))),
        "root_rule_ratio": compute_square_root(divide_or_none(squared_error, root_rule_variance)),
        "safety_stock": sum(map(compute_safety_stock, windows_by_series.values())),
        "service_achieved": compute_mean(is_covered, 100),
    }


def compute_fair_crps(y, samples):
    """Return the unbiased estimate of the CRPS of the distribution that generated `samples`."""
    pair_count = len(samples) * (len(samples) - 1)
    spread = sum(abs(a - b) for a in samples for b in samples) / pair_count
    return fmean(abs(x - y) for x in samples) - spread / 2


def compute_crps(y, samples):
    """Return the CRPS of the empirical distribution of `samples`."""
    return (
        fmean(abs(x - y) for x in samples) - fmean(abs(a - b) for a in samples for b in samples) / 2
    )
