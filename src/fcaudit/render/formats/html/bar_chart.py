"""A horizontal bar chart, rendered as plain HTML so that its labels wrap like other text."""

from dataclasses import dataclass

from fcaudit.base import formatting


@dataclass(kw_only=True)
class Bar:
    """One bar from `start` to `end`, with `label` on its left and `value_label` on its right."""

    label: str
    end: float
    value_label: str
    colour: str
    start: float = 0
    reference_value: float | None = None  # A target or a previous value, drawn as a vertical mark.

    def __post_init__(self) -> None:
        self.label = formatting.escape_control_characters(self.label)


@dataclass(kw_only=True)
class BarChart:
    """A chart whose axis spans all of its `bars` and `axis_values`."""

    title: str
    caption: str
    bars: list[Bar]
    axis_values: tuple[float, ...] = (0,)
    is_wide: bool = False

    def __post_init__(self) -> None:
        bar_values = [
            value
            for bar in self.bars
            for value in (bar.start, bar.end, bar.reference_value)
            if value is not None
        ]
        values = [*bar_values, *self.axis_values]
        self._axis_min = min(values)
        self._axis_max = max(values)

    def scale_to_percent(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis length."""
        return round(100 * (value - self._axis_min) / (self._axis_max - self._axis_min or 1), 2)
