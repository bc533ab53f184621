"""The mapping from an input table's values to canonical columns, one per model and quantile."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from fcaudit.base import names
from fcaudit.data.columns import ACTUAL
from fcaudit.data.tables import KeyColumn, Model
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.quantile_names import FIRST_SAMPLE_LEVEL
from fcaudit.read.schema.measures import ForecastColumns
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.source_table import get_source_stem
from fcaudit.settings.conditions import FilterCondition

PIVOT_KEY = "variant"
# The level of a forecast hub's "median" rows, until they are merged with its 0.5 quantile.
MEDIAN_SENTINEL_LEVEL = 0.5 + 1e-9


class ValueSource(NamedTuple):
    """An input `column`; with a `pivot_code`, only the rows of that model and quantile."""

    column: str
    pivot_code: int | None = None


@dataclass
class Layout:
    """The canonical measure columns of a table, and the source of the values of each."""

    name: str
    # Both are keyed by canonical column. A display name is the name in the input.
    value_sources: dict[str, ValueSource] = field(default_factory=dict)
    display_names: dict[str, str] = field(default_factory=dict)
    models: list[Model] = field(default_factory=list)
    pivot_key: KeyColumn | None = None
    pivot_expression: pl.Expr | None = None
    plan_name: str | None = None  # The model name to use if the labels are parts of one plan.
    key_figures: list[str] = field(default_factory=list)  # The labels in the model column.
    may_lack_actuals: bool = False  # Whether the forecasts may have no actuals in any table.
    ignored_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def lacks_actuals(self) -> bool:
        """Whether ACTUAL must be added as a column of nulls."""
        return self.may_lack_actuals and ACTUAL not in self.value_sources

    def add_column(self, column: str, display_name: str, source: ValueSource) -> str:
        """Register the canonical `column` with its `display_name` and `source`, and return it."""
        self.value_sources[column] = source
        self.display_names[column] = display_name
        return column

    def add_model(
        self, name: str, point: ValueSource | None, quantiles: dict[float, ValueSource]
    ) -> None:
        """Register the model `name`, with a column for `point` and each level in `quantiles`.

        Levels from FIRST_SAMPLE_LEVEL up are sample paths. Without `point`, the median is used.
        """
        quantile_columns = {}
        sample_columns = []
        for level in sorted(quantiles):
            column = self._add_forecast_column(f"{name} at {level:g}", quantiles[level])
            if level >= FIRST_SAMPLE_LEVEL:
                sample_columns.append(column)
            else:
                quantile_columns[level] = column
        self.models.append(
            Model(
                name,
                self._add_forecast_column(name, point) if point else quantile_columns.get(0.5),
                quantile_columns,
                sample_columns=tuple(sample_columns),
            )
        )

    def _add_forecast_column(self, display_name: str, source: ValueSource) -> str:
        return self.add_column(f"f{len(self.value_sources)}", display_name, source)


def plan_layout(table: PlannedTable) -> Layout:
    """Return the layout that the header of `table` determines. A long table's has no models."""
    measures = table.measures
    layout = Layout(_get_layout_name(table.roles), notes=list(measures.notes))
    layout.may_lack_actuals = not table.needs_actuals and not table.settings.actuals_from

    def add_measure(column: str, name: str) -> None:
        layout.add_column(column, name, ValueSource(table.get_internal_name(name)))

    for option, name in measures.option_columns.items():
        add_measure(option, name)
    if measures.actual:
        add_measure(ACTUAL, measures.actual)
    if table.is_long_format:
        return layout
    if table.purpose == "forecasts":
        for name, forecast in measures.models.items():
            if not name or measures.has_unnamed_model:
                name = get_source_stem(table.arguments[0])
            point, quantiles = get_value_sources(table, forecast, None)
            layout.add_model(name, point, quantiles)
    elif not measures.actual and len(measures.models) == 1:
        # The only measure of a secondary table is its actual, unless it is named as a forecast.
        (only_measure,) = measures.models.values()
        if only_measure.point and not vocabulary.is_forecast_like(only_measure.point):
            add_measure(ACTUAL, only_measure.point)
    return layout


def _get_layout_name(roles: ColumnRoles) -> str:
    if roles.period_columns:
        return "periods as columns"
    if roles.wide_columns:
        return "series as columns"
    return "one column per model"


def get_value_sources(
    table: PlannedTable, forecast: ForecastColumns, pivot_code: int | None
) -> tuple[ValueSource | None, dict[float, ValueSource]]:
    """Return the sources in `table` of the point forecast and the quantiles of `forecast`.

    `pivot_code` selects the rows of one model in a long table.
    """
    quantiles = {
        level: ValueSource(table.get_internal_name(name), pivot_code)
        for level, name in forecast.quantiles.items()
    }
    if not forecast.point:
        return None, quantiles
    return ValueSource(table.get_internal_name(forecast.point), pivot_code), quantiles


def get_model_conditions(table: PlannedTable) -> list[FilterCondition]:
    """Return the --where conditions on the model column of `table`.

    They select models instead of rows, because a canonical row contains every model.
    """
    conditions = table.settings.conditions
    if table.roles.model is None:
        return []
    model_column_name = names.normalize_name(table.roles.model.name)
    return [
        condition
        for condition in conditions
        if names.normalize_name(condition.column) == model_column_name
    ]
