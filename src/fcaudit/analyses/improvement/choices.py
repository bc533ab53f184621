"""The choice of a remedy, overall and for each slice that needs one of its own."""

from typing import NamedTuple

from fcaudit.analyses.improvement.points import Partition
from fcaudit.analyses.improvement.remedies import REMEDIES
from fcaudit.analyses.improvement.replay import Replay
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.report.sections import Record

# A gain below this share of the figure is not worth a change of process.
MIN_RELATIVE_GAIN = 0.005


class Choice(NamedTuple):
    """The `record` of a remedy, in the slice of `partition` that has `code`."""

    record: Record
    partition: Partition
    code: int

    @property
    def is_overall(self) -> bool:
        return not self.record["slice"]


def is_clear_gain(record: Record) -> bool:
    """Return whether the remedy of `record` gains by more than chance, and enough to matter."""
    is_significant = record["low"] is not None and record["low"] > FLOAT_TOLERANCE
    return is_significant and record["gain"] >= MIN_RELATIVE_GAIN * record["before"]


def list_options(replay: Replay) -> list[list[Choice]]:
    """Return the result of every remedy of `replay`, in a list for each slice, overall first."""
    locations = {
        str(key): (partition, code)
        for partition in replay.slicings
        for code, key in enumerate(partition.keys)
    }
    options_by_slice: dict[str, list[Choice]] = {name: [] for name in locations}
    for remedy in replay.remedies:
        for record in replay.iter_records(remedy):
            name = str(record["slice"])
            options_by_slice[name].append(Choice(record, *locations[name]))
    return list(options_by_slice.values())


def choose_remedies(options_by_slice: list[list[Choice]]) -> list[Choice]:
    """Return the best clear gain overall, then that of each slice in which it does better.

    `options_by_slice` is the result of `list_options`.
    """
    overall = _find_best_option(options_by_slice[0])
    choices = []
    for options in options_by_slice[1:]:
        best = _find_best_option(options)
        if best and best.partition.is_actionable and _beats_overall(best, options, overall):
            choices.append(best)
    choices.sort(key=_get_rank_key)
    return [overall, *choices] if overall else choices


def _find_best_option(options: list[Choice]) -> Choice | None:
    clear_options = (option for option in options if is_clear_gain(option.record))
    return min(clear_options, key=_get_rank_key, default=None)


def _get_rank_key(choice: Choice) -> tuple[float, float]:
    """Return a sort key that puts the largest gain first, and the surest on a tie."""
    return -round(choice.record["gain"], 9), -round(choice.record["low"], 9)


def _beats_overall(best: Choice, options: list[Choice], overall: Choice | None) -> bool:
    """Return whether `best` does better in its slice than the remedy of `overall`.

    `options` are the slice's results. A remedy that is fitted on the slice must gain at least as
    much. Any other must have its whole interval above the gain of the overall remedy.
    """
    if overall is None:
        return True
    gains = {option.record["remedy"]: option.record["gain"] for option in options}
    overall_gain = gains[overall.record["remedy"]]
    if REMEDIES[best.record["remedy"]].is_fitted_by_slice and best.partition.can_fit_by_slice:
        return bool(best.record["gain"] >= overall_gain - FLOAT_TOLERANCE)
    return bool(best.record["low"] > overall_gain + FLOAT_TOLERANCE)
