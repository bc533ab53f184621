"""Quantiles, CRPS terms and a point forecast for models that are given as sample paths."""

from dataclasses import replace
from functools import partial

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.data.tables import Model, ValidatedTable
lazy from fcaudit.data.samples import SAMPLE_QUANTILE_LEVELS, SampledModel, add_sample_statistics


def summarize_sample_paths(table: ValidatedTable, *, keep_sample_paths: bool) -> ValidatedTable:
    """Return `table` with the statistics of each model's paths. The default point is the median.

    The paths are dropped unless `keep_sample_paths` is set; only a coarser grain needs them.
    Raises InputError if a row has only some of a model's paths.
    """
    if not any(model.sample_columns for model in table.models):
        return table
    frame = table.frame
    models = []
    signed_columns = list(table.signed_columns)
    paths_by_model = {model.name: _find_nonempty_paths(table, model) for model in table.models}
    sample_counts = {len(paths) for paths in paths_by_model.values() if paths}
    for model in table.models:
        if path_columns := paths_by_model[model.name]:
            prefix = path_columns[0]
            quantile_columns = {level: f"{prefix} at {level:g}" for level in SAMPLE_QUANTILE_LEVELS}
            model = replace(
                model,
                point_column=_find_nonempty_point_column(table, model) or quantile_columns[0.5],
                quantile_columns=quantile_columns,
                sample_columns=path_columns,
                crps_column=f"{prefix} crps",
            )
            model = SampledModel(
                **vars(model), sample_count=len(path_columns), is_crps_fair=len(sample_counts) > 1
            )
            frame = frame.pipe(partial(add_sample_statistics, model=model))
            if set(path_columns) & set(signed_columns):
                signed_columns += quantile_columns.values()
        models.append(model if keep_sample_paths else replace(model, sample_columns=()))
    if not keep_sample_paths:
        all_path_columns = [column for model in table.models for column in model.sample_columns]
        frame = frame.select(pl.exclude(all_path_columns)).materialize()
    return replace(table, frame=frame, models=tuple(models), signed_columns=tuple(signed_columns))


def _find_nonempty_paths(table: ValidatedTable, model: Model) -> tuple[str, ...]:
    """Return the sample columns of `model` that have values. Each row must have all or none."""
    if table.is_complete or not model.sample_columns:
        return model.sample_columns
    value_counts = table.frame.select(pl.col(list(model.sample_columns)).count()).collect().sum()
    path_columns = tuple(column for column in model.sample_columns if value_counts[column][0])
    sample_count = pl.sum_horizontal(pl.lit(0), pl.col(list(path_columns)).is_not_null())
    incomplete_row = (
        table.frame.with_columns(sample_count=sample_count)
        .filter(pl.col("sample_count").is_between(1, len(path_columns) - 1))
        .get_first_row()
    )
    if incomplete_row:
        raise InputError(
            f"{table.name}: {table.describe_row(incomplete_row)} has "
            f"{incomplete_row['sample_count']:,} of {model.name}'s {len(path_columns):,} samples.",
            "Give every point the same samples, so that they can be summed path by path.",
        )
    return path_columns


def _find_nonempty_point_column(table: ValidatedTable, model: Model) -> str | None:
    """Return the point column of `model` if it has values. A long layout may leave it all null."""
    if not model.point_column:
        return None
    first_row = table.frame.filter(model.has_forecast).select(model.point_column).get_first_row()
    return model.point_column if first_row else None
