"""Verified hints: the text and the complete commands that are printed under an error."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fcaudit.base.errors import InputError
from fcaudit.settings.command_line import format_command
from fcaudit.settings.options import TableInput
from fcaudit.settings.parsers import coerce_to_tuple
from fcaudit.settings.settings import OPTIONS
from fcaudit.workflow.option_trials import Trial, TrialResults, search_option_choices

MAX_COMMANDS = 10


def build_verified_error(
    error: InputError,
    command: str,
    sources: Sequence[TableInput],
    options: Mapping[str, Any],
    cli_options: Mapping[str, Any],
) -> InputError:
    """Return `error` with a complete `command` for each of its choices that reads `sources`.

    `options` are `cli_options` over the settings file's. The commands repeat only `cli_options`.
    """
    results = search_option_choices(error, command, sources, options)
    if not results.successes:
        if not results.failures:
            return error
        return InputError(error.problem, _describe_failure(error, results))
    trials = select_listed_trials(results.successes)
    sentences = [select_valid_hint(error, results)]
    for decision in trials[0].decisions[1:]:
        sentences += [f"Also: {decision.error.problem}", select_valid_hint(decision.error, results)]
    if not results.is_exhaustive or len(trials) < len(results.successes):
        sentences.append("The list below omits some choices.")
    commands = [
        format_command(command, sources, {**cli_options, **trial.overrides}) for trial in trials
    ]
    hint = " ".join(filter(None, sentences))
    return InputError(error.problem, hint, commands=list(dict.fromkeys(commands)))


def select_listed_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Return at most MAX_COMMANDS of the successful `trials`, in their order.

    Each choice of the first error is listed before any second choice of a later error.
    """
    ranks = [sum(trial.choice_indices[1:]) for trial in trials]
    indices = sorted(range(len(trials)), key=ranks.__getitem__)[:MAX_COMMANDS]
    return [trials[index] for index in sorted(indices)]


def select_valid_hint(error: InputError, results: TrialResults) -> str:
    """Return `error.hint` without each sentence whose option only fails in `results`."""
    if not results.successes and results.failures and "--" in error.hint:
        return ""
    failed_arguments = _list_chosen_arguments(error, results.failures)
    failed_arguments -= _list_chosen_arguments(error, results.successes)
    failed_flags = {flag for flag, value in failed_arguments if value in error.hint}
    sentences = re.split(r"(?<=\.) ", error.hint)
    return " ".join(text for text in sentences if not any(flag in text for flag in failed_flags))


def describe_final_error(trial: Trial) -> str:
    """Return the error of the failed `trial`, without a hint whose choices are unverified."""
    assert trial.error is not None
    return trial.error.problem if trial.error.option_choices else str(trial.error)


def _list_chosen_arguments(error: InputError, trials: Sequence[Trial]) -> set[tuple[str, str]]:
    """Return the (flag, value) pairs of the choices of `error` that `trials` made."""
    return {
        (OPTIONS[name].flag, item)
        for trial in trials
        for decision in trial.decisions
        if decision.error is error
        for name, value in decision.choice.items()
        for item in coerce_to_tuple(value)
    }


def _describe_failure(error: InputError, results: TrialResults) -> str:
    trial = results.failures[0]
    flags = " and ".join(OPTIONS[name].flag for name in trial.overrides)
    text = f"Setting {flags} leads to another error: {describe_final_error(trial)}"
    return f"{select_valid_hint(error, results)} {text}".strip()
