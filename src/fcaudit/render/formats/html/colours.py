"""Chart colours. Each is visible in both the light and the dark colour scheme."""

from collections.abc import Iterable
from zlib import crc32

# Based on the Okabe-Ito palette, which colour-blind readers can distinguish.
PALETTE = ("#1f83c4", "#d55e00", "#009e73", "#cc79a7", "#c98f00", "#4fb3d9", "#8a6fd6", "#a9745b")
HIGHLIGHTED_MODEL_COUNT = 5
FOREGROUND_COLOUR = "currentColor"
NEUTRAL_COLOUR = "#8d97a5"
IMPROVEMENT_COLOUR = "#009e73"
REGRESSION_COLOUR = "#d55e00"


def assign_colours(models: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of `models`, from a hash of its name so that pages are consistent.

    On a collision, the name that sorts later takes the next free colour. If the models outnumber
    the palette, only the first HIGHLIGHTED_MODEL_COUNT get a colour, and the rest are grey.
    """
    distinct_models = list(dict.fromkeys(models))
    highlighted_models = distinct_models
    if len(distinct_models) > len(PALETTE):
        highlighted_models = distinct_models[:HIGHLIGHTED_MODEL_COUNT]
    colours: dict[str, str] = {}
    for model in sorted(highlighted_models):
        index = crc32(model.encode(errors="replace")) % len(PALETTE)
        while PALETTE[index] in colours.values():
            index = (index + 1) % len(PALETTE)
        colours[model] = PALETTE[index]
    return dict.fromkeys(distinct_models, NEUTRAL_COLOUR) | colours
