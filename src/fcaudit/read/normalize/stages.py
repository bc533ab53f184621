"""The --stages option: models that are the ordered steps of one forecasting process."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint, format_quoted_names
from fcaudit.data.tables import EncodedTable, Model
from fcaudit.read.normalize.layout import PIVOT_KEY, Layout, ValueSource
from fcaudit.read.normalize.loading import LoadedTable
from fcaudit.settings.parsers import BUILT_IN_BENCHMARKS
from fcaudit.settings.settings import Settings


def resolve_stage_names(model_names: list[str], settings: Settings) -> list[str]:
    """Return the match of each of `settings.stages` in `model_names`, or else in the benchmarks.

    Raises InputError for a stage that has no match or is listed twice.
    """
    stage_names = []
    for stage in settings.stages:
        name = names.match_name(stage, model_names) or names.match_name(stage, BUILT_IN_BENCHMARKS)
        if name is None or name in stage_names:
            problem = f"names '{name}' twice" if name else f"names '{stage}', which is no model"
            raise InputError(
                f"--stages {problem}.",
                format_choices_hint(stage, [*model_names, *BUILT_IN_BENCHMARKS], "choices"),
            )
        stage_names.append(name)
    return stage_names


def _get_stage_models(table: EncodedTable, settings: Settings) -> list[Model]:
    models = {model.name: model for model in table.models}
    return [models[name] for name in resolve_stage_names(list(models), settings) if name in models]


def apply_stages[TableT: EncodedTable](table: TableT, settings: Settings) -> TableT:
    """Return `table` with the models of `settings.stages` first, in that order.

    `table` has one column for each model, to which `fill_unchanged_stages` is applied.
    """
    stages = _get_stage_models(table, settings)
    sources = [ValueSource(stage.point_column) for stage in stages if stage.point_column]
    frame = table.frame.pipe(partial(fill_unchanged_stages, sources=sources))
    other_models = [model for model in table.models if model not in stages]
    return replace(table, frame=frame, models=(*stages, *other_models))


def validate_stages_not_renamed(table: LoadedTable) -> None:
    """Raise InputError if a source of `table` has another column in place of a stage's.

    The stage would be null there, and so be read as unchanged.
    """
    stages = [
        column
        for column in table.roles.measures
        if names.match_name(column.name, table.settings.stages)
    ]
    # With one file for each stage, no stage is in every source.
    if all(len(stage.source_columns) < len(table.sources) for stage in stages):
        return
    assigned_columns = [*stages, *table.roles.dimensions]
    for stage in stages:
        replacements = [
            column
            for column in table.columns
            if column.source_columns
            and column not in assigned_columns
            and column.source_columns.keys().isdisjoint(stage.source_columns)
            and column.value_type == "numbers"
        ]
        if replacements:
            source = table.sources[next(iter(replacements[0].source_columns))]
            raise InputError(
                f"{source.name} lacks the stage '{stage.name}', and has "
                f"{format_quoted_names(column.name for column in replacements)} instead.",
                "If the stage was renamed, give --rename. If it changed nothing, add its column, "
                "empty, to that file.",
                [
                    {"rename": [*table.settings.rename, f"{column.name}={stage.name}"]}
                    for column in replacements
                ],
            )


def fill_unchanged_stages(
    rows: pl.LazyFrame,
    sources: Sequence[ValueSource],
    row_key: Sequence[str] = (),
    *,
    is_split: bool = False,
) -> pl.LazyFrame:
    """Return `rows` with each missing point forecast of a stage taken from the previous stage.

    `sources` locates the stages, in order. `row_key` identifies one forecast of every stage. It is
    needed only for a long table, or if `is_split` puts a forecast's columns in different rows.
    """
    for previous, stage in pairwise(sources):
        value = pl.col(stage.column).fill_nan(None)
        if stage.pivot_code is None:
            fallback = pl.col(previous.column)
            if is_split:
                fallback = pl.when(value.count().over(row_key) == 0).then(fallback)
            rows = rows.with_columns(value.fill_null(fallback))
            continue
        is_stage = pl.col(PIVOT_KEY) == stage.pivot_code
        is_unchanged = ~(is_stage & value.is_not_null()).any().over(row_key)
        is_previous = pl.col(PIVOT_KEY) == previous.pivot_code
        copies = rows.filter(is_unchanged & is_previous).with_columns(
            pl.col(previous.column).alias(stage.column),
            pl.lit(stage.pivot_code, rows.collect_schema()[PIVOT_KEY]).alias(PIVOT_KEY),
        )
        is_replaced = is_stage & is_unchanged & is_previous.any().over(row_key)
        # The next stage reads these rows twice, so a lazy plan would double with each stage.
        rows = pl.concat([rows.filter(~is_replaced), copies]).collect().lazy()
    return rows


def list_stage_sources(
    table: EncodedTable, layout: Layout, settings: Settings
) -> list[ValueSource]:
    """Return where the point forecast of each of `settings.stages` is in `table` with `layout`."""
    sources = []
    for stage in _get_stage_models(table, settings):
        if stage.point_column:
            source = layout.value_sources[stage.point_column]
            is_projected = source.pivot_code is None
            sources.append(ValueSource(stage.point_column, None) if is_projected else source)
    return sources


def validate_stages_summable(table: EncodedTable, layout: Layout, settings: Settings) -> None:
    """Raise InputError if `settings.stages` have unequal value counts in the long `table`.

    After duplicates are summed, the values that a stage left unchanged cannot be identified.
    `layout` locates the rows of each stage.
    """
    sources = list_stage_sources(table, layout, settings)
    if not sources:
        return
    has_value = {
        str(index): (pl.col(PIVOT_KEY) == source.pivot_code) & pl.col(source.column).is_finite()
        for index, source in enumerate(sources)
    }
    value_counts = table.frame.select(**has_value).summarize([], dict.fromkeys(has_value, "sum"))
    if len(set(value_counts.row(0))) > 1:
        raise InputError(
            f"{table.name}: some stages have empty cells, and --duplicates sum would lose what "
            "they leave unchanged.",
            "Keep every column that tells rows apart as an --id, and sum them with --grain.",
        )
