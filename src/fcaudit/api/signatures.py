"""The keywords of each function, derived from the fields of `Settings`.

`python -m fcaudit.api.signatures` writes keywords.py, which says the same to a type checker.
"""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from fcaudit.settings.field_types import InputType
from fcaudit.settings.settings import FIELDS, OPTIONS, is_option_accepted

KEYWORDS_PATH = Path(__file__).with_name("keywords.py")
COMMANDS = ("score", "gate", "screen", "review", "explain", "improve", "simulate", "incentive")
# The further types that `convert_keyword_value` accepts.
CONVERTED_TYPES = {"as_of": "date", "lead_time": "timedelta", "rename": "Mapping[str, str]"}
KEYWORDS_HEADER = '''\
"""The keywords of each function. `python -m fcaudit.api.signatures` writes this file."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from typing import Any, Literal, TypedDict

from fcaudit.report.results import Report
from fcaudit.settings.acceptances import AcceptEntry
from fcaudit.settings.durations import Duration
from fcaudit.settings.parsers import BandRule
'''


def list_keywords(command: str) -> list[str]:
    """Return the keywords that the function of `command` takes."""
    return [name for name in FIELDS if is_option_accepted(command, name)]


def format_keyword_type(name: str) -> str:
    """Return the type of the values that the keyword `name` takes, as source code."""
    field = FIELDS[name]
    types = [item.annotation for item in field.metadata if isinstance(item, InputType)]
    annotation: Any = types[0] if types else field.annotation
    if name in OPTIONS and OPTIONS[name].choices:
        annotation = Literal[OPTIONS[name].choices]
    text = re.sub(r"(\w+\.)+(?=\w)", "", inspect.formatannotation(annotation)).replace("'", '"')
    if name == "against":
        return "str | PathLike[str] | Report | None"
    text = text.replace("Sequence[str]", "Iterable[str]")
    if name in CONVERTED_TYPES:
        text += f" | {CONVERTED_TYPES[name]}"
    return text if text == "Any" else f"{text} | None"


def declare_keywords[Function: Callable[..., Any]](command: str) -> Callable[[Function], Function]:
    """Return a decorator that lists the keywords of `command` in a signature and a docstring."""

    def add_keywords(function: Function) -> Function:
        names = list_keywords(command)
        parameters = [inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        parameters += [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=format_keyword_type(name),
            )
            for name in names
        ]
        result_type = "Inspection" if command == "inspect" else "Report"
        if function.__name__ == "points":
            result_type = "polars.LazyFrame"
        signature = inspect.Signature(parameters, return_annotation=result_type)
        vars(function)["__signature__"] = signature
        lines = [_describe_keyword(name) for name in names if name in OPTIONS]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keywords:", *lines])
        return function

    return add_keywords


def _describe_keyword(name: str) -> str:
    spec = OPTIONS[name]
    default_text = spec.default_text if name != "config" else None
    default = f" Default: {default_text}." if default_text else ""
    return f"    {name}: {spec.description}{default}"


def format_keywords_module() -> str:
    """Return the source of keywords.py, with a TypedDict for each of COMMANDS."""
    names_by_command = {command: list_keywords(command) for command in COMMANDS}
    shared = [name for name in FIELDS if all(name in item for item in names_by_command.values())]
    classes = {"SharedKeywords": ("TypedDict", shared)}
    for command, names in names_by_command.items():
        extends_score = command != "score" and set(names) >= set(names_by_command["score"])
        base = "ScoreKeywords" if extends_score else "SharedKeywords"
        inherited = names_by_command["score"] if extends_score else shared
        classes[f"{command.title()}Keywords"] = base, [n for n in names if n not in inherited]
    blocks = [KEYWORDS_HEADER]
    for class_name, (base, names) in classes.items():
        lines = [f"    {name}: {format_keyword_type(name)}\n" for name in names] or ["    pass\n"]
        blocks.append(f"class {class_name}({base}, total=False):\n{''.join(lines)}")
    return "\n\n".join(blocks)


if __name__ == "__main__":
    KEYWORDS_PATH.write_text(format_keywords_module(), encoding="utf-8", newline="\n")
