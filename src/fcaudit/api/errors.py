"""Errors that name Python keywords, where the command line's name flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from fcaudit.base.errors import InputError
from fcaudit.settings.settings import OPTIONS

# A flag, and the word or the quoted text that may be its value.
FLAG_PATTERN = re.compile(
    r"""(?<![\w'"-])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?P<tail> (?P<value>'[^']*'|[^\s,;:`]*[\w%]))?"""
)
OPTIONS_BY_FLAG = {spec.flag: spec for spec in OPTIONS.values()}
# A value that no sentence would have in that position: quoted, numeric, or a placeholder.
LITERAL_PATTERN = re.compile(r"'.*|\d.*|[A-Z]+|.*[-=_].*")


def convert_flags(text: str) -> str:
    """Return `text` with each flag as a keyword, such as `lag=1` for `--lag 1`."""
    return FLAG_PATTERN.sub(_format_keyword, text)


def _format_keyword(match: re.Match[str]) -> str:
    spec, value = OPTIONS_BY_FLAG.get(match["flag"]), match["value"]
    if spec is None:
        return match[0]
    if not value or not (value in spec.choices or LITERAL_PATTERN.fullmatch(value)):
        return f"`{spec.name}`{match['tail'] or ''}"
    if value.startswith("--"):
        return f"`{spec.name}` {convert_flags(value)}"
    is_bare = value.startswith("'") or re.fullmatch(r"[\d.]+|[A-Z]+", value)
    return f"{spec.name}={value if is_bare else repr(value)}"


@contextmanager
def name_keywords_in_errors() -> Iterator[None]:
    """Apply `convert_flags` to an InputError that is raised in the context."""
    try:
        yield
    except InputError as error:
        error.problem, error.hint = convert_flags(error.problem), convert_flags(error.hint)
        error.args = error.problem, error.hint, error.option_choices
        raise
