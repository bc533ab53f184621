"""Sheet names that Excel accepts, built from the user's text."""

import re
from collections.abc import Iterable
from itertools import count

MAX_SHEET_NAME_LENGTH = 31  # Excel's limit, in UTF-16 code units.
INVALID_CHARACTER_PATTERN = re.compile(r"[\[\]:*?/\\]")


def build_unique_sheet_name(prefix: str, text: str, existing_names: Iterable[str]) -> str:
    """Return a valid name from `prefix` and `text` that is not in `existing_names`, in any case.

    `prefix` must be a valid name itself.
    """
    used_names = {name.upper().casefold() for name in existing_names}
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    base_name = " ".join([prefix, *INVALID_CHARACTER_PATTERN.sub(" ", printable_text).split()])
    suffixes = (f" ({number})" if number > 1 else "" for number in count(1))
    names = (_truncate_name(base_name, MAX_SHEET_NAME_LENGTH - len(s)) + s for s in suffixes)
    return next(name for name in names if name.upper().casefold() not in used_names)


def _truncate_name(name: str, max_length: int) -> str:
    """Return at most `max_length` UTF-16 code units of `name`, without a final apostrophe."""
    encoded_name = name.encode("utf-16-le")[: 2 * max_length]
    return encoded_name.decode("utf-16-le", errors="ignore").rstrip("' ")
