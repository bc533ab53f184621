"""The codes of the findings on changes over time, in descending order of severity."""

TREND_FINDING_CODES = (
    "error-rising",
    "coverage-falling",
    "starving-shelves",
    "level-shift",
    "drifting-bias",
    "zeros-growing",
    "tail-growing",
    "error-falling",
)
