"""The sections, verdict and charts of `screen`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fcaudit.analyses.screening.expectation import compute_mean
from fcaudit.analyses.screening.release import Release
from fcaudit.analyses.screening.rules import RULES, Screening
from fcaudit.analyses.screening.totals import iter_stale_findings, iter_total_shift_findings
from fcaudit.base import formatting
from fcaudit.base.errors import InputError
from fcaudit.report.chart_data import Plot
from fcaudit.report.outcome import Outcome
from fcaudit.report.results import Finding
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.arrays import Floats, Integers, Mask, divide
from fcaudit.scoring.snapshots import Slices, Snapshots

KNOWN_RATIOS = (6, 10, 12, 24, 48, 100, 1000, 1_000_000)
KNOWN_RATIO_TOLERANCE = 1.15
# These rules say nothing of a forecast's size, so a later rule still applies once one is accepted.
FORMAT_RULES = ("missing", "negative")
MAX_PLOT_COUNT = 100
MAX_PLOTTED_PERIODS = 110
ALERTS_INFO = SectionInfo(
    "Alerts",
    {
        "model": Heading("Model"),
        "slice": Heading("Slice"),
        "series": Heading("Series"),
        "description": Heading("Description"),
        "rule": Heading("Rule"),
        "forecast": Heading("Forecast", "units"),
        "expected": Heading("Expected", "units"),
        "difference": Heading("Difference", "units"),
        "note": Heading("Note"),
    },
)
SCREEN_INFO = SectionInfo(
    "Series screened",
    {
        "model": Heading("Model"),
        "slice": Heading("Slice"),
        "series": Heading("Series", "count"),
        "new_series": Heading("No history", "count"),
        "flagged_series": Heading("Flagged", "count"),
        "flagged_share": Heading("Of the volume", "percent"),
    },
)
# Returns the reason why an alert is accepted, given its rule, model, slices and series, or None.
type AcceptanceFinder = Callable[[str, str, Sequence[dict[str, str]], dict[str, str]], str | None]


def screen_release(
    snapshots: Snapshots,
    release: Release,
    models: Sequence[str],
    find_acceptance: AcceptanceFinder | None,
    *,
    include_plots: bool,
) -> Outcome:
    """Apply the rules to each of `models` in `release`, whose series `snapshots` labels.

    An alert that `find_acceptance` accepts is listed with the reason, and is not counted.
    """
    partitions, weights = snapshots.list_series_slices(), _fill_missing_weights(snapshots)
    alerts: list[Record] = []
    summaries: list[Record] = []
    outcome = Outcome(
        [Section("alerts", alerts, ALERTS_INFO), Section("screen", summaries, SCREEN_INFO)], []
    )
    for model in models:
        screen = _ModelScreen(
            snapshots, Screening(release, model), model, partitions, weights, find_acceptance
        )
        model_alerts = screen.list_alerts()
        model_summaries = list(screen.iter_summaries())
        alerts += model_alerts
        summaries += model_summaries
        outcome.verdict.append(_describe_result(model_summaries[0], model_alerts))
        outcome.findings += iter_total_shift_findings(
            screen.screening, screen.rule_indices >= 0, weights, partitions, model
        )
        outcome.findings += iter_stale_findings(screen.screening, model)
        if include_plots:
            outcome.plots += screen.iter_plots(model_alerts[: MAX_PLOT_COUNT // len(models) + 1])
    seasons = " and ".join(formatting.format_count(season, "period") for season in release.seasons)
    comparison = f"its own history, with a season of {seasons}"
    if not release.has_actuals:
        comparison = "the previous origin only, as there are no actuals"
    outcome.conventions.append(
        f"{_describe_scope(snapshots, release)} "
        "Forecast and expected are sums over the periods screened. Each series is compared with "
        f"{comparison}."
    )
    if partial_count := snapshots.count_partial_periods(release.origin):
        periods = formatting.format_count(partial_count, snapshots.grain.period.name)
        message = (
            f"The forecast covers {periods} only in part, and those rows are not screened. "
            "Screen at the table's own period to cover them."
        )
        outcome.findings.append(
            Finding("partial-periods", "warning", None, [], message, {"periods": partial_count})
        )
    if snapshots.settings.weight:
        outcome.conventions.append(f"Amounts are at each series' mean {snapshots.settings.weight}.")
        if unweighted_count := int(np.isnan(snapshots.weights).sum()):
            outcome.conventions.append(
                f"{unweighted_count:,} series have none, and take the median."
            )
    return outcome


def _fill_missing_weights(snapshots: Snapshots) -> Floats:
    """Return each series' weight, or else the median. Raises InputError if none is above zero."""
    weights = snapshots.weights
    if not (weights > 0).any():
        raise InputError(
            f"--weight {snapshots.settings.weight}: no series has a value above zero.",
            "Fill that column, or drop --weight.",
        )
    return np.nan_to_num(weights, nan=np.nanmedian(weights))


def _describe_scope(snapshots: Snapshots, release: Release) -> str:
    origins = snapshots.rows.origins
    if np.ptp(release.last_periods):
        return "Each series is screened after its own last actual."
    text = f"The forecast is that of {origins.labels[release.origin]}." if origins else ""
    if release.has_actuals:
        (label,) = snapshots.format_periods(release.last_periods[:1])
        text += f" The last whole period of actuals is {label}."
    return text.strip()


class _ModelScreen:
    """The first rule that flags each series of one model, with the amounts at stake."""

    def __init__(
        self,
        snapshots: Snapshots,
        screening: Screening,
        model: str,
        partitions: list[Slices],
        weights: Floats,
        find_acceptance: AcceptanceFinder | None,
    ) -> None:
        self._snapshots, self.screening, self._model = snapshots, screening, model
        self._partitions = partitions
        masks = np.array([find_series(screening) for find_series in RULES.values()])
        self.rule_indices = np.select(list(masks), list(range(len(RULES))), -1)
        self._reason_by_series: dict[int, str] = {}
        if find_acceptance:
            self._apply_acceptances(masks, find_acceptance)
        self._is_flagged: Mask = self.rule_indices >= 0
        self._is_flagged[list(self._reason_by_series)] = False
        is_revision = self.rule_indices == list(RULES).index("revision")
        previous_total = np.zeros(len(is_revision))
        # A period that the previous origin lacks counts at the mean of those that both have.
        shared_values = np.where(
            np.isnan(screening.forecast[is_revision]), np.nan, screening.previous[is_revision]
        )
        previous_total[is_revision] = (
            compute_mean(shared_values) * screening.period_counts[is_revision]
        )
        self._forecast = weights * screening.total
        self._expected = weights * np.where(is_revision, previous_total, screening.expected_total)
        flagged = np.flatnonzero(self.rule_indices >= 0)
        sizes = np.abs(self._forecast - self._expected)[flagged]
        self._order: Integers = flagged[np.argsort(-sizes, kind="stable")]

    def _apply_acceptances(self, masks: Mask, find_acceptance: AcceptanceFinder) -> None:
        """Give each series its first rule in `masks` that is not accepted, or record the reason."""
        rule_names, flagged = list(RULES), np.flatnonzero(self.rule_indices >= 0)
        labels = self._snapshots.describe_series(flagged)
        for index, label in zip(flagged.tolist(), labels, strict=True):
            slices = [slices.keys[slices.codes[index]] for slices in self._partitions]
            for rule_index in np.flatnonzero(masks[:, index]):
                rule = rule_names[rule_index]
                reason = find_acceptance(rule, self._model, slices, label["series"])
                if reason is None:
                    self.rule_indices[index] = rule_index
                    self._reason_by_series.pop(index, None)
                    break
                self._reason_by_series.setdefault(index, reason)
                if rule not in FORMAT_RULES:
                    break

    def list_alerts(self) -> list[Record]:
        """Return a record for each flagged series, largest difference first."""
        rule_names, records = list(RULES), []
        first_slicing = self._partitions[min(1, len(self._partitions) - 1)]
        labels = self._snapshots.describe_series(self._order)
        for index, label in zip(self._order.tolist(), labels, strict=True):
            rule = rule_names[self.rule_indices[index]]
            forecast, expected = float(self._forecast[index]), float(self._expected[index])
            note = _describe_ratio(forecast, expected) if rule in ("level", "revision") else None
            if reason := self._reason_by_series.get(index):
                note = f"Accepted: {reason}"
            records.append(
                {"model": self._model, "slice": first_slicing.keys[first_slicing.codes[index]]}
                | label
                | {"rule": rule, "forecast": forecast, "expected": expected}
                | {"difference": forecast - expected, "note": note, "accepted": bool(reason)}
            )
        return records

    def iter_summaries(self) -> Iterator[Record]:
        """Yield the counts for all series, then for each slice."""
        is_screened = (self.screening.period_counts > 0) | (self.rule_indices >= 0)
        is_new = is_screened & self.screening.is_new
        volume = np.maximum(np.abs(self._forecast), np.abs(self._expected)) * is_screened
        for keys, codes in self._partitions:
            counts = [np.bincount(codes, mask) for mask in (is_screened, is_new, self._is_flagged)]
            shares = divide(
                np.bincount(codes, volume * self._is_flagged), np.bincount(codes, volume), 0
            )
            for key, series_count, new_count, flagged_count, share in zip(
                keys, *counts, shares, strict=True
            ):
                if series_count or not key:
                    yield {
                        "model": self._model,
                        "slice": key,
                        "series": int(series_count),
                        "new_series": int(new_count),
                        "flagged_series": int(flagged_count),
                        "flagged_share": 100 * float(share),
                    }

    def iter_plots(self, alerts: list[Record]) -> Iterator[Plot]:
        """Yield a chart of the history and both forecasts for each of `alerts`, in order."""
        screening = self.screening
        for index, alert in zip(self._order.tolist(), alerts, strict=False):
            history = screening.history[index, -MAX_PLOTTED_PERIODS:]
            last_period = screening.release.last_periods[index]
            horizon = screening.forecast.shape[1]
            periods = np.arange(last_period + 1 - len(history), last_period + 1 + horizon)
            past, future = np.full(len(history), np.nan), np.full(horizon, np.nan)
            lines: dict[str, Floats] = {
                "New forecast": np.append(past, screening.forecast[index]),
                "Previous forecast": np.append(past, screening.previous[index]),
                "Actual": np.append(history, future),
            }
            name = formatting.format_series_with_description(alert["series"], alert["description"])
            forecast_text = f"forecasts {formatting.format_number(alert['forecast'])}"
            if not screening.period_counts[index]:
                forecast_text = "has no forecast"
            yield Plot.from_arrays(
                f"{name}: {alert['rule']}",
                f"{self._model} {forecast_text}, where "
                f"{formatting.format_number(alert['expected'])} was expected.",
                self._snapshots.format_periods(periods),
                lines,
            )


def _describe_ratio(forecast: float, expected: float) -> str | None:
    """Return a note if the two differ by about a case size or a power of ten."""
    if forecast <= 0 or expected <= 0:
        return None
    ratio = max(forecast / expected, expected / forecast)
    nearest = min(KNOWN_RATIOS, key=lambda known: abs(np.log(ratio / known)))
    if max(ratio / nearest, nearest / ratio) > KNOWN_RATIO_TOLERANCE:
        return None
    return f"About {'×' if forecast > expected else '÷'}{nearest:,}: check the units"


def _describe_result(summary: Record, alerts: list[Record]) -> str:
    series_count = formatting.format_count(summary["series"], "series")
    if not summary["flagged_series"]:
        return f"{summary['model']}: none of {series_count} is flagged."
    counts = Counter(alert["rule"] for alert in alerts if not alert["accepted"])
    rules = ", ".join(f"{counts[rule]:,} {rule}" for rule in RULES if counts[rule])
    return (
        f"{summary['model']}: {summary['flagged_series']:,} of {series_count} flagged, with "
        f"{formatting.format_share(summary['flagged_share'])} of the volume ({rules})."
    )
