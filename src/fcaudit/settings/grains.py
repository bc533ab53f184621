"""Parsing of --grain values: names separated by commas or hyphens. A name may contain hyphens."""

from collections.abc import Collection

from fcaudit.base import names


def tokenize_grain(text: str, known_names: Collection[str] = ()) -> list[str]:
    """Split the grain `text` into names.

    A hyphenated name stays one token if its lowercase form is in `known_names`.
    """
    tokens = []
    for part in text.split(","):
        segments = part.split("-")
        while segments:
            segment_count = _count_name_segments(segments, known_names)
            tokens.append("-".join(segments[:segment_count]).strip())
            segments = segments[segment_count:]
    return tokens


def _count_name_segments(segments: list[str], known_names: Collection[str]) -> int:
    """Return the length of the longest prefix of `segments` that is a known name, or else 1."""
    for segment_count in range(len(segments), 1, -1):
        if "-".join(segments[:segment_count]).strip().lower() in known_names:
            return segment_count
    return 1


def normalize_grain(text: str) -> list[str]:
    """Return the sorted, normalized names in `text`: sku-store-week equals Store,SKU-week."""
    return sorted(map(names.normalize_name, tokenize_grain(text)))
