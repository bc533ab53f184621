"""A parsed gate check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcaudit.report.sections import Unit
from fcaudit.scoring.metrics.metric import Metric
from fcaudit.scoring.slicing import BAND


@dataclass(frozen=True)
class Check:
    """A parsed check, of the form `functions(metric[slice,grain]) operator limit`."""

    text: str
    functions: tuple[str, ...]  # "abs", "change" or "beats", outermost first.
    metric_definition: Metric
    grain: str | None
    slice: tuple[str, str] | None  # Column name and value.
    operator: str
    limit: float
    unit: Unit  # The unit of `limit`.
    is_on_hierarchy_level: bool = False  # If so, `slice` never names a column.

    @property
    def metric_id(self) -> str:
        """The id of `metric_definition`."""
        return self.metric_definition.id

    @property
    def is_change(self) -> bool:
        """Whether the check compares a model with the champion or with a baseline report."""
        return "change" in self.functions or self.is_significance_test

    @property
    def is_significance_test(self) -> bool:
        """Whether the check is a `beats()` check."""
        return "beats" in self.functions

    @property
    def is_relative(self) -> bool:
        """Whether `limit` is a percent of the value that the model is compared with."""
        return self.is_change and self.unit == "percent"

    @property
    def is_upper_bound(self) -> bool:
        """Whether `operator` is `<` or `<=`."""
        return self.operator.startswith("<")

    @property
    def is_on_band(self) -> bool:
        """Whether `slice` is a volume band, even if the table has a column named "band"."""
        return self.slice is not None and self.slice[0].lower() == BAND

    @property
    def is_minimum_coverage(self) -> bool:
        """Whether the check is a lower limit on `coverage`, which allows gaps."""
        return self.metric_id == "coverage" and not self.is_upper_bound and not self.is_change

    def restrict_to_slice(self, column: str, label: str) -> Check:
        """Return this check on the slice where `column` is `label`, with a matching `text`."""
        check = replace(self, slice=(column, label))
        return replace(check, text=check.format_text(self.functions, self.operator, self.limit))

    def format_text(self, functions: Sequence[str], operator: str, limit: float) -> str:
        """Return a check on the same metric and selector, with `functions`, `operator`, `limit`."""
        pairs = ["=".join(self.slice)] if self.slice else []
        if self.grain:
            pairs.append(f"grain={self.grain}")
        operand = f"{self.metric_id}[{','.join(pairs)}]" if pairs else self.metric_id
        for function in reversed(functions):
            operand = f"{function}({operand})"
        suffix = {"percent": "%", "points": "pp"}.get(self.unit, "")
        return f"{operand}{operator}{limit:z.12g}{suffix}"
