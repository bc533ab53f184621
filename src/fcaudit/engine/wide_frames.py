"""Evaluation of many expressions over a frame with many columns, such as the sums of every model.

A query has a fixed cost, and a cost for each column of its input. One query for each model is
therefore quadratic in the models. These functions use few queries, on only the columns they read.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

import polars as pl

from fcaudit.engine import planner

STACK_INDEX = "stack index"


def get_root_columns(expressions: Iterable[pl.Expr]) -> set[str]:
    """Return the names of the columns that `expressions` read."""
    return {name for expression in expressions for name in expression.meta.root_names()}


def evaluate_expressions(frame: pl.DataFrame, expressions: Sequence[pl.Expr]) -> list[pl.Series]:
    """Return a column with the height of `frame` for each of `expressions`. Names are arbitrary.

    An expression object that occurs several times is evaluated once.
    """
    columns, computed = {}, {}
    for key, expression in {id(expression): expression for expression in expressions}.items():
        if expression.meta.is_column():
            columns[key] = frame.get_column(expression.meta.output_name())
        else:
            computed[key] = expression
    for keys in batched(computed, planner.MAX_BATCH_EXPRESSIONS, strict=False):
        # The first column gives a literal or an aggregate its height.
        names = {frame.to_series().name, *get_root_columns(computed[key] for key in keys)}
        inputs = pl.DataFrame([frame.get_column(name) for name in names])
        results = inputs.with_columns(computed[key].alias(f"result {key}") for key in keys)
        columns.update(zip(keys, results.get_columns()[len(names) :], strict=True))
    return [columns[id(expression)] for expression in expressions]


def iter_stacked_frames(
    frame: pl.DataFrame, projections: Sequence[Mapping[str, pl.Expr]]
) -> Iterator[pl.DataFrame]:
    """Yield the concatenation of `projections` of `frame`, in batches of whole projections.

    The projections have equal names and types. STACK_INDEX is the index of a row's projection.
    """
    batch_size = planner.choose_stack_size(frame.height)
    for indices in batched(range(len(projections)), batch_size, strict=False):
        names = list(projections[0])
        columns = evaluate_expressions(
            frame, [projections[index][name] for name in names for index in indices]
        )
        stacked = {
            name: pl.concat(parts, rechunk=True)
            for name, parts in zip(names, batched(columns, len(indices), strict=True), strict=True)
        }
        row_index = pl.int_range(pl.len(), dtype=pl.UInt32)
        stack_index = row_index // max(frame.height, 1) + indices[0]
        yield pl.DataFrame(stacked).with_columns(stack_index.set_sorted().alias(STACK_INDEX))


def evaluate_records(
    row: pl.DataFrame, projections: Sequence[Mapping[str, pl.Expr]]
) -> list[dict[str, Any]]:
    """Return the values of each of `projections` of the single `row`."""
    stacks = iter_stacked_frames(row, projections)
    return [record for stack in stacks for record in stack.drop(STACK_INDEX).to_dicts()]
