"""Operations on tables of any size. The engine has no knowledge of forecasts.

Other packages import only these names. They state operations on a `PartitionedFrame`, the planner
chooses the algorithm, and an `Executor` runs it in memory, out of core or on a Dask cluster.
"""

from fcaudit.engine.aggregation import Aggregate, AggregationSpec, KeyDomain
from fcaudit.engine.as_of_index import AsOfIndex
from fcaudit.engine.executors import create_executor
from fcaudit.engine.executors.local import Executor, ProgressCallback
from fcaudit.engine.joins import join_frame
from fcaudit.engine.key_profile import profile_keys
from fcaudit.engine.keys import (
    CompositeKey,
    KeyRanges,
    compute_common_step,
    gather_by_index,
    gather_or_null,
)
from fcaudit.engine.planner import split_terms
from fcaudit.engine.scatter import scatter_values
from fcaudit.engine.splitting import collect_by_code
from fcaudit.engine.table import PartitionedFrame
from fcaudit.engine.value_map import map_values
from fcaudit.engine.wide_frames import (
    STACK_INDEX,
    evaluate_expressions,
    evaluate_records,
    get_root_columns,
    iter_stacked_frames,
)
from fcaudit.engine.windows import WindowFunction, get_previous_value

__all__ = [
    "STACK_INDEX",
    "Aggregate",
    "AggregationSpec",
    "AsOfIndex",
    "CompositeKey",
    "Executor",
    "KeyDomain",
    "KeyRanges",
    "PartitionedFrame",
    "ProgressCallback",
    "WindowFunction",
    "collect_by_code",
    "compute_common_step",
    "create_executor",
    "evaluate_expressions",
    "evaluate_records",
    "gather_by_index",
    "gather_or_null",
    "get_previous_value",
    "get_root_columns",
    "iter_stacked_frames",
    "join_frame",
    "map_values",
    "profile_keys",
    "scatter_values",
    "split_terms",
]
