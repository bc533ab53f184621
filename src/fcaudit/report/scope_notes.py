"""The prefixes of the conventions that change a figure's scope, which the verdict repeats."""

from collections.abc import Iterable

FAIR_CRPS_PREFIX = "CRPS uses the fair estimator"


def format_lag_mix_prefix(grain: str) -> str:
    """Return the prefix of the convention on the lags that `explain` compares at `grain`."""
    return f"At {grain}, the change in WAPE"


def select_conventions(conventions: Iterable[str], prefix: str) -> list[str]:
    """Return the `conventions` that start with `prefix`."""
    return [convention for convention in conventions if convention.startswith(prefix)]
