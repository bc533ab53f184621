"""Aggregation of any number of terms, in batches that each read only the columns they need.

The size of a query plan and of the chunks in flight is therefore independent of the number of
models and quantile levels.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from fcaudit.engine import AggregationSpec, PartitionedFrame, split_terms
from fcaudit.scoring.aggregation_level import AggregationLevel


def aggregate_terms(
    points: PartitionedFrame,
    level: AggregationLevel,
    columns: Mapping[str, pl.Expr],
    specs: Sequence[AggregationSpec],
) -> list[pl.DataFrame]:
    """Return the result of each of `specs`, whose keys and aggregates are among `columns`.

    `columns` are expressions over `points` and the subexpressions of `level`. If the aggregates fit
    in one batch, the specifications share a scan.
    """

    def aggregate_batch(
        table: PartitionedFrame, batch: Sequence[AggregationSpec]
    ) -> list[pl.DataFrame]:
        names = [name for spec in batch for name in (*spec.keys, *spec.aggregates)]
        batch_columns = {name: columns[name] for name in names if name in columns}
        return table.pipe(partial(level.select_columns, columns=batch_columns)).aggregate(batch)

    if len(split_terms(list(columns))) == 1:
        return aggregate_batch(points, specs)
    points = points.mark_reused(is_plan_cheap=True)
    results = []
    for spec in specs:
        result_columns: dict[str, pl.Series] = {}
        for names in split_terms(list(spec.aggregates)):
            aggregates = {name: spec.aggregates[name] for name in names}
            (sums,) = aggregate_batch(points, [spec._replace(aggregates=aggregates)])
            # Every batch has the same groups, so sorting aligns their rows.
            result_columns |= (sums.sort(spec.keys) if spec.keys else sums).to_dict()
        results.append(pl.DataFrame(result_columns))
    return results
