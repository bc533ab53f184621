"""Trial reads, which find the `option_choices` of an InputError that resolve it."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from fcaudit.base.errors import InputError, OptionChoice
from fcaudit.settings.options import TableInput
from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import Settings
from fcaudit.workflow.trial_reading import (
    TrialReading,
    has_stream_input,
    is_input_large,
    read_sources,
    read_value_pairs,
)
from fcaudit.workflow.value_pairs import MAX_COPY_ERROR

MAX_CHOICES_PER_ERROR = 12
# This many of the choices of an error about forecasts precede the pairs of the whole table.
LEADING_CHOICE_COUNT = 2
MAX_DEPTH = 4
MAX_TRIALS = 32
# No trial starts after this time.
SEARCH_TIMEOUT_SECONDS = 10.0
MAX_LARGE_INPUT_TRIALS = 8
# Options that only select columns, so that different values can give the same reading.
VALUE_OPTIONS = frozenset({"actual", "forecast"})
# A column with more than this multiple of the best one's error may forecast another quantity.
MAX_ERROR_RATIO = 2
# A reading is implausible if a forecast's error exceeds this multiple of the actual's volume.
MAX_PLAUSIBLE_ERROR = 3
# A trial is listed last if it scores less than this multiple of another's share of the rows.
MIN_RELATIVE_SHARE = 0.2

type PairReader = Callable[[Mapping[str, Any]], list[OptionChoice]]


class Decision(NamedTuple):
    """The `choice` that answers `error`, which has `choice_index` likelier ones."""

    error: InputError
    choice_index: int
    choice: OptionChoice


@dataclass(frozen=True)
class Trial:
    """A read with `overrides`, the options that `decisions` set. `error` is None on success."""

    decisions: tuple[Decision, ...]
    overrides: dict[str, Any]
    error: InputError | None = None
    reading: TrialReading = field(default_factory=TrialReading)

    @property
    def choice_indices(self) -> list[int]:
        """The index of each choice. The likeliest trial has the smallest list."""
        return [decision.choice_index for decision in self.decisions]

    @property
    def is_implausible(self) -> bool:
        """Whether the trial chose value columns, and a forecast is absurd or copies the actual."""
        if VALUE_OPTIONS.isdisjoint(self.overrides):
            return False
        errors = self.reading.errors.values()
        return any(not MAX_COPY_ERROR < error <= MAX_PLAUSIBLE_ERROR for error in errors)


@dataclass(frozen=True)
class TrialResults:
    """The final trials of a search, the likeliest first."""

    successes: list[Trial]
    failures: list[Trial]
    is_exhaustive: bool  # False if a limit left a choice untried.


def search_option_choices(
    error: InputError,
    command: str,
    sources: Sequence[TableInput],
    options: Mapping[str, Any],
    *,
    max_depth: int = MAX_DEPTH,
    max_choices: int = MAX_CHOICES_PER_ERROR,
) -> TrialResults:
    """Read `sources` with the `options` of `command` and each of the choices of `error`.

    A further error is followed by its own choices, up to `max_depth` errors with `max_choices`
    each. The likeliest choices are followed first, so that a slow input gets one complete command,
    and the others breadth first. There are no trials if an input can be read only once.
    """
    settings = Settings.from_options(command, options)
    if not error.option_choices or has_stream_input(sources, settings):
        return TrialResults([], [], is_exhaustive=False)
    is_large = is_input_large(sources, settings)
    remaining_count = MAX_TRIALS
    if is_large:
        remaining_count = MAX_LARGE_INPUT_TRIALS if max_depth > 1 else max_choices
    deadline = time.monotonic() + SEARCH_TIMEOUT_SECONDS
    read_pairs = partial(read_value_pairs, command, sources, is_large=is_large)
    pending = deque(_list_next_trials(Trial((), {}, error), options, read_pairs))
    final_trials = []
    is_exhaustive = True
    while pending and remaining_count and time.monotonic() < deadline:
        trial = pending.popleft()
        if len(trial.decisions) > max_depth or trial.choice_indices[-1] >= max_choices:
            is_exhaustive = False
            continue
        remaining_count -= 1
        try:
            reading = read_sources(command, sources, {**options, **trial.overrides}, is_large)
            trial = replace(trial, reading=reading)
        except InputError as trial_error:
            trial = replace(trial, error=trial_error)
        next_trials = _list_next_trials(trial, options, read_pairs)
        if next_trials and not any(trial.choice_indices):
            pending.appendleft(next_trials[0])
            pending += next_trials[1:]
        else:
            pending += next_trials
        if not next_trials or len(trial.decisions) == max_depth:
            final_trials.append(trial)
        if max_depth > 1 and not settings.forecast and (narrowed := _narrow_forecasts(trial)):
            pending.appendleft(narrowed)
    final_trials.sort(key=lambda trial: trial.choice_indices)
    return TrialResults(
        successes=_rank_successes([trial for trial in final_trials if trial.error is None]),
        failures=[trial for trial in final_trials if trial.error is not None],
        is_exhaustive=is_exhaustive and not pending,
    )


def _rank_successes(trials: list[Trial]) -> list[Trial]:
    """Return the distinct readings of `trials`, without implausible ones if any is plausible.

    Those that score a small part of the rows come last.
    """
    trials = [trial for trial in trials if not trial.is_implausible] or trials
    min_share = MIN_RELATIVE_SHARE * max((t.reading.scored_share for t in trials), default=0)
    return sorted(_drop_equal_readings(trials), key=lambda t: t.reading.scored_share < min_share)


def _narrow_forecasts(trial: Trial) -> Trial | None:
    """Return an unexecuted `trial` without the forecasts that are far worse than its best one.

    In a table with several quantities, no choice of an error may select the forecasts of only one.
    """
    errors = {name: e for name, e in trial.reading.errors.items() if e > MAX_COPY_ERROR}
    max_error = MAX_ERROR_RATIO * min(errors.values(), default=0)
    close_names = [name for name, error in errors.items() if error <= max_error]
    is_narrower = 0 < len(close_names) < len(trial.reading.errors)
    if VALUE_OPTIONS.isdisjoint(trial.overrides) or not is_narrower:
        return None
    return Trial(trial.decisions, trial.overrides | {"forecast": close_names})


def _drop_equal_readings(trials: list[Trial]) -> list[Trial]:
    """Return, for each reading that `trials` reach, the first trial with the fewest options."""
    trials_by_reading: dict[object, Trial] = {}
    for trial in trials:
        value_names = trial.reading.value_names
        ignored_options = VALUE_OPTIONS if value_names else ()
        overrides = frozenset(
            (name, coerce_to_tuple(value))
            for name, value in trial.overrides.items()
            if name not in ignored_options
        )
        first_trial = trials_by_reading.setdefault((value_names, overrides), trial)
        if len(trial.overrides) < len(first_trial.overrides):
            trials_by_reading[value_names, overrides] = trial
    return list(trials_by_reading.values())


def _list_next_trials(
    trial: Trial, options: Mapping[str, Any], read_pairs: PairReader
) -> list[Trial]:
    """Return an unexecuted trial for each applicable choice of `trial.error`."""
    if trial.error is None:
        return []
    current_options = {**options, **trial.overrides}
    next_trials = []
    choices = list(trial.error.option_choices)
    # The first question about values may rest on a wrong actual, so it gets every likely pair.
    is_value_question = any(choice.keys() <= VALUE_OPTIONS for choice in choices)
    if is_value_question and VALUE_OPTIONS.isdisjoint(trial.overrides):
        pairs = [pair for pair in read_pairs(current_options) if pair not in choices]
        pair_index = 0 if "actual" in choices[0] else LEADING_CHOICE_COUNT
        choices[pair_index:pair_index] = pairs
    for index, choice in enumerate(choices):
        changes = _compute_option_changes(choice, current_options)
        # Another value for a single-valued option is a sibling of an earlier decision.
        reverses_decision = any(isinstance(trial.overrides.get(name), str) for name in changes)
        # A command line cannot override a settings file's list with an empty one.
        if changes and not reverses_decision and [] not in changes.values():
            decisions = (*trial.decisions, Decision(trial.error, index, choice))
            overrides = dict(trial.overrides)
            # A list of forecasts that was chosen before the actual may be of other quantities.
            if "actual" in changes and len(overrides.get("forecast", ())) > 1:
                del overrides["forecast"]
            next_trials.append(Trial(decisions, overrides | changes))
    # If a filter left the question open, each answer scores the same rows, so one suffices.
    is_filtered = bool(trial.decisions) and "where" in trial.decisions[-1].choice
    if is_filtered and trial.decisions[-1].error.problem == trial.error.problem:
        return next_trials[:1]
    return next_trials


def _compute_option_changes(choice: OptionChoice, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values in `choice` that differ from `options`. `where` conditions accumulate."""
    changes: dict[str, Any] = {}
    for name, value in choice.items():
        current_items = coerce_to_tuple(options.get(name, ()))
        if name == "where":
            value = list(dict.fromkeys([*current_items, *coerce_to_tuple(value)]))
        if coerce_to_tuple(value) != current_items:
            changes[name] = value if isinstance(value, str) else list(value)
    return changes
