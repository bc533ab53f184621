"""Detection of a lasting fall in the series or rows that the reports of a trend score."""

from collections.abc import Sequence
from typing import NamedTuple

from fcaudit.rules.comparability import Population, describe_shrinkage

# The population must be smaller than in this many consecutive reports, as one may be large.
REFERENCE_REPORT_COUNT = 3


class Shrinkage(NamedTuple):
    """The `first_index` of the reports on a smaller population, and the `reason`, a sentence."""

    first_index: int
    reason: str


def find_shrinkage(populations: Sequence[Population]) -> Shrinkage | None:
    """Return the last fall in `populations`, which are in time order, that has not been reversed.

    A sudden fall shows against the preceding reports, and a gradual one against the first reports
    since the previous fall.
    """
    shrinkage, start = None, 0
    for index in range(1, len(populations)):
        earlier = populations[start:index]
        for references in (earlier[-REFERENCE_REPORT_COUNT:], earlier[:REFERENCE_REPORT_COUNT]):
            if all(_is_smaller(later, references) for later in populations[index:]):
                reason = _describe_shrinkage(populations[index], references[-1])
                shrinkage, start = Shrinkage(index, str(reason)), index
                break
    return shrinkage


def _is_smaller(population: Population, references: Sequence[Population]) -> bool:
    return all(_describe_shrinkage(population, reference) for reference in references)


def _describe_shrinkage(population: Population, reference: Population) -> str | None:
    """Compare with as much of `reference` as fits in the duration of `population`."""
    if population.duration < reference.duration:
        fraction = population.duration / reference.duration
        reference = reference._replace(point_count=fraction * reference.point_count)
    return describe_shrinkage(population, reference, noun="rows")
