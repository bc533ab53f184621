"""The result of reading and joining all inputs of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass

from fcaudit.base import names
from fcaudit.data.tables import EncodedTable, History, ValidatedTable
from fcaudit.report.diagnostics import FoldedIds, HierarchyIncoherence
from fcaudit.report.results import Columns, Input
lazy from fcaudit.data.calendar import Calendar


@dataclass(frozen=True)
class Dataset:
    """The canonical `rows` to score, with their auxiliary tables and input metadata."""

    rows: ValidatedTable
    history: History | None
    calendar: Calendar | None
    inputs: list[Input]
    columns: Columns
    column_names: list[str]  # The header names of all input tables.
    conventions: list[str]  # The assumptions made in reading, as sentences for the report.
    forecast_names: list[str]  # The forecast columns, as --forecast would name them.
    rejected_models: dict[str, str]  # For each column that its values rule out as a model, why.
    guessed_roles: dict[str, list[str]]  # By role, the columns that only their values gave it.
    folded_ids: dict[str, FoldedIds]  # By id column.
    hidden_row_count: int
    zero_sales_periods: list[str]  # The labels of the trailing periods without sales.
    attributes: Sequence[EncodedTable]  # The --attributes tables that are not keyed by period.
    # The levels of a stacked hierarchy, top first. If there are any, `rows` has only leaf series.
    hierarchy_levels: Sequence[ValidatedTable] = ()
    incoherence: HierarchyIncoherence | None = None

    @property
    def reference_model(self) -> str | None:
        """The baseline of relative metrics: the first benchmark, or else a model named Naive2."""
        if self.columns.benchmarks:
            return self.columns.benchmarks[0]
        return names.match_name("Naive2", [model.name for model in self.rows.models])
