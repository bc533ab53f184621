"""The kinds of override, by direction and size, in the stages of a planning process."""

from fcaudit.report.results import FLOAT_TOLERANCE

# An override is large if it is at least this fraction of the previous stage's forecast.
MIN_LARGE_OVERRIDE_RATIO = 0.1 * (1 - FLOAT_TOLERANCE)
# Indexed by 2 × is_downward + is_large.
OVERRIDE_KINDS = [("up", "small"), ("up", "large"), ("down", "small"), ("down", "large")]
