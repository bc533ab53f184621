"""Columns that depend on other rows. They are computed before rows are excluded or sliced."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from fcaudit.data.columns import ORIGIN, PERIOD_INDEX
from fcaudit.data.tables import Model, ValidatedTable
from fcaudit.engine import PartitionedFrame, WindowFunction, get_previous_value

SERIES_PARTITION = "series"


@dataclass(frozen=True)
class WindowColumn:
    """`window_function` applied to a model's forecasts, in each group and in `order_by` order."""

    name: str
    partition_by: tuple[str, ...]  # Any of SERIES_PARTITION, PERIOD_INDEX and ORIGIN.
    order_by: str
    window_function: WindowFunction = get_previous_value

    def get_column_name(self, model: Model) -> str:
        """Return the name of this column for `model`."""
        return f"{model.point_column} {self.name}"


PREVIOUS_FORECAST = WindowColumn(
    "previous", partition_by=(SERIES_PARTITION, PERIOD_INDEX), order_by=ORIGIN
)


def add_window_columns(
    table: ValidatedTable, requests: Collection[tuple[WindowColumn, Model]]
) -> PartitionedFrame:
    """Return the rows of `table` with the column of each of `requests`."""
    columns_by_window: dict[tuple[tuple[str, ...], str], dict[str, tuple[str, WindowFunction]]]
    columns_by_window = defaultdict(dict)
    for window, model in requests:
        columns = columns_by_window[window.partition_by, window.order_by]
        columns[window.get_column_name(model)] = str(model.point_column), window.window_function
    frame = table.frame
    for (partition_by, order_by), columns in columns_by_window.items():
        keys = [name for name in partition_by if name != SERIES_PARTITION]
        if SERIES_PARTITION in partition_by:
            keys = [*(key.column for key in table.id_keys), *keys]
        frame = frame.add_window_columns(columns, keys, [order_by], table.code_ranges)
    return frame
