"""Aggregating one partition with the algorithms that the planner chooses."""

from collections.abc import Sequence

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.aggregation import AggregationSpec, aggregate_hashed
from fcaudit.engine.dense import aggregate_dense


def aggregate_partition(
    rows: pl.LazyFrame, specs: Sequence[AggregationSpec], row_count: int
) -> list[pl.DataFrame]:
    """Compute `specs` over about `row_count` `rows`, with dense arrays or by hashing."""
    results: dict[int, pl.DataFrame] = {}
    if layouts := planner.plan_dense_scan(rows, specs, row_count):
        plans = [(specs[index], layout) for index, layout in layouts.items()]
        if dense_results := aggregate_dense(rows, plans):
            results.update(zip(layouts, dense_results, strict=True))
    # Hash aggregations do not share a scan, since Polars would buffer it for the slower one.
    for index, spec in enumerate(specs):
        if index not in results:
            with pl.Config(streaming_chunk_size=planner.choose_chunk_rows(spec)):
                results[index] = aggregate_hashed(rows, spec).collect()
    return [results[index] for index in range(len(specs))]
