"""The implementation of `init`, which asks its questions only in a terminal."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fcaudit.base.errors import InputError
from fcaudit.base.formatting import escape_control_characters
from fcaudit.cli.output import write_stdout
from fcaudit.cli.progress import show_progress
from fcaudit.cli.prompts import is_interactive, print_preview, prompt_for_choice
from fcaudit.settings.command_line import format_command, format_options
from fcaudit.settings.config_editor import ConfigEntry, format_updated_config
from fcaudit.settings.config_file import (
    DEFAULT_CONFIG_PATHS,
    merge_config_file,
    parse_config_text,
    read_config_text,
)
from fcaudit.workflow import initialization
from fcaudit.workflow.atomic_writer import AtomicWriter
from fcaudit.workflow.hints import build_verified_error, select_valid_hint
from fcaudit.workflow.option_trials import Trial, TrialResults, search_option_choices

PREVIEW_ROW_COUNT = 5
MAX_PROMPT_CHOICES = 9


def handle_init_command(files: Sequence[str], cli_options: Mapping[str, Any]) -> None:
    """Save the reading of `files` with `cli_options` to the settings file."""
    config_path = _resolve_config_path(cli_options)
    existing_text = read_config_text(config_path) if os.path.exists(config_path) else ""
    file_options = parse_config_text(existing_text, config_path) or {}
    options = {**file_options, **cli_options, "config": config_path}
    initialization.validate_init_arguments(files, options)

    reading, answers = _read_with_questions(files, options, cli_options)
    entries = initialization.build_config_entries(reading, file_options, cli_options, answers)
    with show_progress() as progress:
        text = initialization.build_verified_config(
            files, options, existing_text, entries, reading, progress
        )
    if entries:
        _confirm_replacements(config_path, file_options, entries)
        with AtomicWriter() as writer:
            writer.write_file(config_path, lambda file: file.write(text.encode()))
    _print_summary(files, config_path, entries, "config" in cli_options)


def _resolve_config_path(cli_options: Mapping[str, Any]) -> str:
    """Return --config, or the settings file in use, which a new fcaudit.toml would override."""
    if "config" not in cli_options:
        discovered_options = merge_config_file({}, discover_file=True)
        return str(discovered_options.get("config", DEFAULT_CONFIG_PATHS[0]))
    config_path = str(cli_options["config"])
    directory = os.path.dirname(config_path)
    if directory and not os.path.isdir(directory):
        raise InputError(f"--config: the directory {directory} does not exist.", "Create it first.")
    return config_path


def _read_with_questions(
    files: Sequence[str], options: Mapping[str, Any], cli_options: Mapping[str, Any]
) -> tuple[initialization.Reading, dict[str, Any]]:
    """Return the reading of `files`, and the options that the user chose to obtain it."""
    answers: dict[str, Any] = {}
    needs_preview = is_interactive()
    while True:
        current_options = {**options, **answers}
        if needs_preview:
            needs_preview = not _try_print_preview(files, current_options)
        try:
            with show_progress() as progress:
                return initialization.compute_reading(files, current_options, progress), answers
        except InputError as error:
            overrides = _prompt_for_options(error, files, current_options)
            if not overrides:
                given_options = {**cli_options, **answers}
                raise build_verified_error(
                    error, "init", files, current_options, given_options
                ) from None
            answers |= overrides


def _try_print_preview(files: Sequence[str], options: Mapping[str, Any]) -> bool:
    """Print the first rows of `files`. Return False if `options` do not suffice to open them."""
    try:
        header, rows = initialization.read_first_rows(files, options, PREVIEW_ROW_COUNT)
    except InputError:
        return False
    print_preview(header, rows)
    return True


def _prompt_for_options(
    error: InputError, files: Sequence[str], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the choice of `error` that the user selects, or {} if there is nothing to ask."""
    if not is_interactive():
        return {}
    results = search_option_choices(
        error, "init", files, options, max_depth=1, max_choices=MAX_PROMPT_CHOICES
    )
    trials = results.successes + [trial for trial in results.failures if _has_next_question(trial)]
    if not trials:
        return {}
    trials.sort(key=lambda trial: trial.choice_indices)
    failures = [trial for trial in results.failures if not _has_next_question(trial)]
    hint = select_valid_hint(error, TrialResults(trials, failures, results.is_exhaustive))
    labels = [format_options(trial.decisions[0].choice) for trial in trials]
    paragraphs = [error.problem, hint, "If no choice is right, quit and give `init` the options."]
    return trials[prompt_for_choice(paragraphs, labels)].overrides


def _has_next_question(trial: Trial) -> bool:
    """Return whether `trial` failed with an error that has choices other than the first error's."""
    if trial.error is None or not trial.error.option_choices:
        return False
    return trial.error.option_choices != trial.decisions[0].error.option_choices


def _confirm_replacements(
    config_path: str, file_options: Mapping[str, Any], entries: Mapping[str, ConfigEntry]
) -> None:
    """Raise InputError if `entries` replace any of `file_options` without the user's consent."""
    replaced_names = [name for name in entries if name in file_options]
    if not replaced_names:
        return
    old_text = format_options({name: file_options[name] for name in replaced_names})
    new_text = format_options({name: entries[name].value for name in replaced_names})
    problem = f"{config_path} sets {old_text}, and this reading needs {new_text}."
    if not is_interactive():
        raise InputError(
            problem,
            "Nothing was written. Edit the file, run `init` in a terminal to confirm the change, "
            "or name another file with --config.",
        )
    if prompt_for_choice([problem], ["Leave the file unchanged", f"Save {new_text}"]) == 0:
        raise InputError(f"{config_path} is unchanged, so the reading is not saved.")


def _print_summary(
    files: Sequence[str],
    config_path: str,
    entries: Mapping[str, ConfigEntry],
    is_path_explicit: bool,
) -> None:
    lines = [f"{config_path} already holds this reading."]
    if entries:
        entry_lines = format_updated_config(config_path, "", entries).strip().split("\n")
        lines = [f"Saved in {config_path}:", *(f"  {line}" for line in entry_lines)]
    score_options = {"config": config_path} if is_path_explicit else {}
    lines.append(f"Next: {format_command('score', files, score_options)}")
    write_stdout("".join(f"{escape_control_characters(line)}\n" for line in lines))
