"""Name matching that ignores case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from fcaudit.base.errors import InputError, format_choices_hint, format_quoted_names


@lru_cache(maxsize=1 << 16)
def normalize_name(name: str) -> str:
    """Return `name` case-folded, with only its letters and digits."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=1 << 16)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Return the case-folded words of `name`, split at punctuation and camelCase boundaries."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+", spaced_name.casefold()))


def has_any_token(name: str, tokens: frozenset[str]) -> bool:
    """Return whether any word of `name` is in `tokens`."""
    return not tokens.isdisjoint(tokenize_name(name))


def _fold_case(name: str) -> str:
    return name.strip().casefold()


class NameIndex:
    """A lookup table of `names`, in which the cost of a match does not depend on their number."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._groups_by_normalizer: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def match_name(self, requested_name: str) -> str | None:
        """Return the name that matches `requested_name`, or None.

        Tries an exact match, then ignores case, then punctuation too. Raises InputError if the
        first comparison that matches is ambiguous.
        """
        for normalize in (str.strip, _fold_case, normalize_name):
            key = normalize(requested_name)
            matches = self._group_names(normalize).get(key, []) if key else []
            if len(matches) > 1:
                raise InputError(
                    f"'{requested_name}' could mean {format_quoted_names(matches)}.",
                    "Type the name exactly.",
                )
            if matches:
                return matches[0]
        return None

    def _group_names(self, normalize: Callable[[str], str]) -> dict[str, list[str]]:
        if normalize not in self._groups_by_normalizer:
            groups = self._groups_by_normalizer[normalize] = {}
            for name in dict.fromkeys(self.names):
                groups.setdefault(normalize(name), []).append(name)
        return self._groups_by_normalizer[normalize]


def match_name(requested_name: str, names: Sequence[str]) -> str | None:
    """Return the one of `names` that matches `requested_name`, as `NameIndex.match_name` does."""
    return NameIndex(names).match_name(requested_name)


def resolve_name(
    requested_name: str, names: Sequence[str], option: str, plural_noun: str = "columns"
) -> str:
    """Return the one of `names` that matches `requested_name`, the value of `option`.

    Raises InputError, which lists `names` as the `plural_noun`, if there is no match.
    """
    name = match_name(requested_name, names)
    if name is None:
        raise InputError(
            f"{option} names '{requested_name}', which is not there.",
            format_choices_hint(requested_name, filter(None, names), plural_noun),
        )
    return name


def get_unique_candidate(
    candidates: Sequence[str], role: str, table_name: str, option: str | None = None
) -> str | None:
    """Return the only one of `candidates` for `role` in `table_name`, or None if there is none.

    Raises InputError, which suggests `option` (by default `role`), if there are several.
    """
    option = option or role
    if len(candidates) > 1:
        raise InputError(
            f"{table_name}: each of {format_quoted_names(candidates)} could be the {role}.",
            f"Choose one with --{option}.",
            [{option: candidate} for candidate in candidates],
        )
    return candidates[0] if candidates else None
