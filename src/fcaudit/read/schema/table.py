"""The frozen schema of an input table: the role of each column, which later stages only read."""

from dataclasses import dataclass
from functools import cached_property

from fcaudit.read.schema.measures import Measures
from fcaudit.read.schema.period_columns import VALUE
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.source_table import SourceTable, get_source_stem

ARGUMENT_COLUMN = "argument"


@dataclass(frozen=True)
class PlannedTable(SourceTable):
    """A table whose columns have roles, and whose rows are not loaded yet."""

    roles: ColumnRoles
    # Classified by column name. The model labels of a long table are classified after loading.
    measures: Measures

    @property
    def has_model_per_file(self) -> bool:
        """Whether each input argument contains one model, which is named after it."""
        return (
            self.purpose == "forecasts"
            and self.roles.model is None
            and len(set(map(get_source_stem, self.arguments))) > 1
            and self.measures.has_unnamed_model
        )

    @property
    def is_long_format(self) -> bool:
        """Whether the models or quantiles depend on the rows, and not only on the header."""
        return bool(self.roles.model or self.roles.quantile or self.has_model_per_file)

    def get_internal_name(self, name: str) -> str:
        """Return the internal name of the measure column `name`."""
        if self.roles.wide_columns and name == VALUE:
            return VALUE
        return self._measure_columns_by_name[name].internal_name

    @cached_property
    def _measure_columns_by_name(self) -> dict[str, Column]:
        # Reversed, so that the first of several columns with one name is kept.
        return {column.name: column for column in reversed(self.roles.measures)}

    @cached_property
    def used_columns(self) -> list[Column]:
        """The columns to load: dimensions, wide columns and the measures in use."""
        used_names = set(self.measures.used_names)
        return [
            *self.roles.dimensions,
            *self.roles.unpivoted_columns,
            *(column for column in self.roles.measures if column.name in used_names),
        ]
