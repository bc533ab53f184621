"""The geometry of a line chart, which line_chart.html renders as SVG and HTML.

Positions are percentages of the plot area, so the browser resizes a chart without a script.
line_chart.js computes the same geometry for the details dialog, and a test compares the two.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple, TypedDict

from fcaudit.base import formatting

# The parameters of the geometry. line_chart.js reads them from the page's embedded data.
CHART_PARAMETERS: dict[str, Any] = {
    # The number of characters that fit along the x axis, for each width class in page.css.
    "axis_capacities": {"narrow": 41, "broad": 83},
    "max_y_intervals": 7,
    "max_fixed_point_exponent": 12,
    "max_points_with_dots": 30,
    "max_points_with_thick_lines": 200,
}
# Beyond this, the span of an axis or its last tick could overflow.
MAX_PLOTTED_MAGNITUDE = 1e300


@dataclass
class Line:
    """A named line with one `y` value for each x position of its chart. None leaves a gap."""

    name: str
    colour: str
    y: Sequence[float | None]
    dashed: bool = False

    def __post_init__(self) -> None:
        self.name = formatting.escape_control_characters(self.name)
        self.y = [_drop_extreme_value(y) for y in self.y]


class Marker(TypedDict):
    """A symbol at one point of a chart. It is not drawn if `y` is None."""

    x: float
    y: float | None
    colour: str
    shape: Literal["circle", "triangle-down"]


class Tick(NamedTuple):
    """A `label` at `value` on an axis."""

    value: float
    label: str


@dataclass(kw_only=True)
class LineChart:
    """A chart of `lines` with one of `labels` for each x position. The first line is on top."""

    title: str
    caption: str
    labels: Sequence[str]
    lines: list[Line]
    unit: str = "%"
    x: Sequence[float] = ()  # The position of each label. By default they are evenly spaced.
    ticks: Sequence[float] = ()  # The `x` values to label if they fit, by priority. Default: all.
    markers: list[Marker] = field(default_factory=list)
    is_wide: bool = False

    def __post_init__(self) -> None:
        self.labels = [formatting.escape_control_characters(label) for label in self.labels]
        for marker in self.markers:
            marker["y"] = _drop_extreme_value(marker["y"])
        self.x = self.x or list(range(len(self.labels)))
        # In characters, including one that separates adjacent labels.
        self.label_width = max(map(len, self.labels), default=0) + 1
        self.y_ticks = choose_y_ticks([y for line in self.lines for y in line.y if y is not None])
        self._x_bounds = min(self.x, default=0), max(self.x, default=0)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that line_chart.js reads."""
        return {key: value for key, value in asdict(self).items() if key != "is_wide"}

    def scale_x(self, x: float) -> float:
        """Return the distance of `x` from the left of the plot area, in percent."""
        return _scale_to_percent(x, *self._x_bounds)

    def scale_y(self, y: float) -> float:
        """Return the distance of `y` from the top of the plot area, in percent."""
        return _scale_to_percent(y, self.y_ticks[-1].value, self.y_ticks[0].value)

    def compute_tick_spacing(self, capacity: int) -> float:
        """Return the minimum tick spacing, in percent, on an x axis of `capacity` characters."""
        return min(100 * self.label_width / capacity, 50)

    def choose_x_ticks(self, spacing: float) -> list[Tick]:
        """Return the ticks of the x axis, which are at least `spacing` percent apart."""
        label_by_x = dict(zip(self.x, self.labels, strict=True))
        ticks: list[Tick] = []
        positions: list[float] = []
        for x in self.ticks or self.x:
            position = self.scale_x(x)
            if label_by_x.get(x) and all(abs(position - other) >= spacing for other in positions):
                ticks.append(Tick(x, label_by_x[x]))
                positions.append(position)
        return ticks

    def build_paths(self, line: Line) -> dict[str, str]:
        """Return the SVG path data of the "stroke" and the "dots" of `line`."""
        points = [
            None if y is None else f"{self.scale_x(x):g},{self.scale_y(y):g}"
            for x, y in zip(self.x, line.y, strict=True)
        ]
        has_all_dots = len(points) <= CHART_PARAMETERS["max_points_with_dots"]
        stroke, dots = [], []
        for previous, point, following in zip(
            [None, *points], points, [*points[1:], None], strict=False
        ):
            if point is None:
                continue
            stroke.append(f"{'L' if previous else 'M'}{point}")
            if (has_all_dots and not line.dashed) or not (previous or following):
                # A short segment with round caps stays circular when the SVG is stretched.
                dots.append(f"M{point}h.01")
        return {"stroke": "".join(stroke), "dots": "".join(dots)}


def choose_y_ticks(values: Sequence[float]) -> list[Tick]:
    """Return ascending ticks that span zero and `values`, in steps of 1, 2 or 5 × a power of 10."""
    low, high = min([0, *values]), max([0, *values])
    if high - low < 1e-300:
        low, high = 0, 1
    min_step = (high - low) / CHART_PARAMETERS["max_y_intervals"]
    magnitude = math.floor(math.log10(min_step))
    # Python and JavaScript parse decimals identically, but their powers can differ by one ulp.
    exponent, digit = next(
        (exponent, digit)
        for exponent, digit in product((magnitude, magnitude + 1), (1, 2, 5))
        if float(f"{digit}e{exponent}") >= min_step
    )
    step = float(f"{digit}e{exponent}")
    ticks = []
    for index in range(math.floor(low / step), math.ceil(high / step) + 1):
        label = f"{index * digit}e{exponent}" if index else "0"
        value = float(label)
        if abs(exponent) <= CHART_PARAMETERS["max_fixed_point_exponent"]:
            label = f"{value:,.{max(-exponent, 0)}f}"
        ticks.append(Tick(value, label.replace("-", "−")))
    return ticks


def _drop_extreme_value(value: float | None) -> float | None:
    return value if value is not None and abs(value) <= MAX_PLOTTED_MAGNITUDE else None


def _scale_to_percent(value: float, start: float, end: float) -> float:
    """Return the percentage of `value` from `start` to `end`, rounded as Math.round does."""
    fraction = 0.5 if start == end else (value - start) / (end - start)
    return math.floor(fraction * 100_000 + 0.5) / 1000
