"""Accuracy targets by slice and lag."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SliceKey = frozenset[tuple[str, str]]  # Pairs of column name and label.


@dataclass(frozen=True)
class Targets:
    """Target accuracies in percent. `by_slice` is keyed by slice and lag; None is any lag."""

    default: float | None = None
    by_slice: Mapping[tuple[SliceKey, int | None], float] = field(default_factory=dict)

    def get_target(self, slice_labels: Mapping[str, str], lag: int | None) -> float | None:
        """Return the target of `slice_labels` at `lag`, else that at any lag, else `default`."""
        slice_key = frozenset(slice_labels.items())
        any_lag_target = self.by_slice.get((slice_key, None), self.default)
        return self.by_slice.get((slice_key, lag), any_lag_target)
