"""The roles of a table's columns: id, period, origin, lag, model, quantile and measure."""

from dataclasses import dataclass, field, replace
from typing import Any

from fcaudit.read.schema.period_columns import PERIOD, WideColumns
from fcaudit.read.sources.columns import Column


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of one table, grouped by role."""

    ids: list[Column]
    attributes: list[Column]  # Dimensions that are not ids, such as those of slices and filters.
    measures: list[Column]  # Candidates for the actual, a forecast, a price or a cost.
    date: list[Column] = field(default_factory=list)  # Several if split, as into year and month.
    wide_columns: WideColumns | None = None  # Set if there is one column per period or per series.
    origin: Column | None = None
    lag: Column | None = None
    model: Column | None = None
    model_parts: list[Column] = field(default_factory=list)  # Set if `model` combines several.
    quantile: Column | None = None
    # Attributes that --id omits and that contain total labels.
    subtotal_columns: list[Column] = field(default_factory=list)
    output_type: Column | None = None  # A forecast hub's output type; also in `attributes`.
    # By column name, the reason for a role that the rows settled.
    reasons: dict[str, str] = field(default_factory=dict)

    def assign_role(self, column: Column, reason: str, **changes: Any) -> ColumnRoles:
        """Return a copy with `changes` to its fields, and with `reason` recorded for `column`."""
        return replace(self, reasons=self.reasons | {column.name: reason}, **changes)

    @property
    def dimensions(self) -> list[Column]:
        """The columns that are read as labels."""
        optional_columns = filter(None, [self.origin, self.lag, self.model, self.quantile])
        return [*self.ids, *self.attributes, *self.date, *self.model_parts, *optional_columns]

    @property
    def keys(self) -> list[Column]:
        """The source columns that together should identify a row."""
        lag = None if self.origin and self.date else self.lag  # Those two determine it.
        optional_columns = [self.origin, lag, self.model, self.quantile, self.output_type]
        columns = [*self.ids, *self.date, *self.model_parts, *optional_columns]
        return [column for column in columns if column and column.source_columns]

    @property
    def period_columns(self) -> list[Column]:
        """The wide columns if there is one per period, otherwise an empty list."""
        if self.wide_columns and PERIOD in self.wide_columns.labels:
            return self.wide_columns.columns
        return []

    @property
    def period_source_columns(self) -> list[Column]:
        """The columns that determine a row's period.

        Without a date column, the period is the origin plus the lag, in periods of the actuals.
        """
        if self.date:
            return self.date
        if self.origin and self.lag and not self.period_columns:
            return [self.origin, self.lag]
        return []

    @property
    def unpivoted_columns(self) -> list[Column]:
        """The wide columns, whether per period or per series."""
        return self.wide_columns.columns if self.wide_columns else []
