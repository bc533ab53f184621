"""The text that names a set of lags."""

from collections.abc import Sequence

from fcaudit.base.formatting import format_list


def format_lags(lags: Sequence[int]) -> str:
    """Return the sorted, distinct `lags` as text, such as "lags 1 and 3" or "lags 1 to 4"."""
    if len(lags) == 1:
        return f"lag {lags[0]}"
    if len(lags) > 2 and lags[-1] - lags[0] + 1 == len(lags):
        return f"lags {lags[0]} to {lags[-1]}"
    if len(lags) > 4:
        return f"{len(lags):,} lags from {lags[0]} to {lags[-1]}"
    return f"lags {format_list([str(lag) for lag in lags], 4)}"
