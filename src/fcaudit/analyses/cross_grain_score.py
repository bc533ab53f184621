"""The score of the M5 competition: WRMSSE, averaged over the grains."""

from collections.abc import Sequence

from fcaudit.base.statistics import compute_mean
from fcaudit.report.results import Score
from fcaudit.report.sections import Heading, Section, SectionInfo

METRIC_ID = "wrmsse"
CROSS_GRAIN_SECTION_INFO = SectionInfo(
    "Across the grains",
    {"model": Heading("Model"), "metric": Heading("Metric"), "mean": Heading("Mean", "ratio")},
)


def build_cross_grain_sections(scores: Sequence[Score]) -> list[Section]:
    """Return a section with each model's mean WRMSSE over the grains of `scores`.

    The list is empty if no model has that metric at several grains. A mean is None if the metric
    is undefined at any grain.
    """
    values_by_model: dict[str, list[float | None]] = {}
    for score in scores:
        if not score.slice and METRIC_ID in score.values:
            values_by_model.setdefault(score.model, []).append(score.values[METRIC_ID])
    records = [
        {
            "grain": "all",
            "model": model,
            "metric": METRIC_ID,
            "mean": None if None in values else compute_mean([value or 0 for value in values]),
        }
        for model, values in values_by_model.items()
        if len(values) > 1
    ]
    if not records:
        return []
    return [Section("across_grains", records, CROSS_GRAIN_SECTION_INFO)]
