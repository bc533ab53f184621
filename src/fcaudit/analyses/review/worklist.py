"""The worklist: each slice's series with the most recent error, with a cause and an action."""

import polars as pl

from fcaudit.analyses.review.causes import (
    BASE_FORECAST,
    ENTRY,
    FORECAST,
    MIN_RELATIVE_BIAS,
    classify_causes,
)
from fcaudit.analyses.review.shared_deviations import GROUP_SCHEMA, assign_deviating_groups
from fcaudit.analyses.review.worsened_groups import MAX_GROUPS_PER_COLUMN
from fcaudit.data.columns import ACTUAL, LAG, ORIGIN, STOCKOUT
from fcaudit.engine import STACK_INDEX
from fcaudit.report.results import FLOAT_TOLERANCE
from fcaudit.report.sections import Heading, Record, Section, SectionInfo
from fcaudit.scoring.attributes import SeriesAttributes
from fcaudit.scoring.history.points import aggregate_history_to_grain
from fcaudit.scoring.plan import ScoringPlan
from fcaudit.scoring.points import GRAIN_PERIOD, SLICE, build_series_key
from fcaudit.scoring.review_windows import PeriodWindow
from fcaudit.scoring.scores import GrainResult
from fcaudit.scoring.slicing import Slicing

DEFAULT_WORKLIST_LENGTH = 10
# The smallest mean relative error, over a group's series, that makes the group a cause.
MIN_DEVIATION_BY_CAUSE = {"bias": MIN_RELATIVE_BIAS, "override": 0.02, "one_off": 0.2}
WORKLIST_SECTION_INFO = SectionInfo(
    "Worklist",
    {
        "model": Heading("Model"),
        "slice": Heading("Slice"),
        "series": Heading("Series"),
        "description": Heading("Description"),
        "absolute_error": Heading("Absolute error, last 3 periods", "units"),
        "cause": Heading("Likely cause"),
        "action": Heading("Action"),
    },
)
ACTION_BY_CAUSE = {
    "bias": "Check why the forecast keeps running {side}{group}.",
    "override": "Review the overrides{group}, which added error.",
    "timing": "Check the timing: the volume came a period early or late.",
    "launch": "Compare the launch plan with the first actuals.",
    "phase_out": "Confirm the phase-out, and end the forecast with it.",
    "stockout": "Check supply before changing the forecast.",
    "one_off": "Ask what happened{group} in {period}.",
    "noise": "No pattern was found. Leave the forecast as it is.",
}


def build_worklist_section(
    result: GrainResult, model: str, window: PeriodWindow, attributes: SeriesAttributes
) -> Section:
    """Return the --top series of each slice of the first --by, by absolute error in `window`.

    The errors are those of `model` in `result`. `attributes` supplies descriptions and groups.
    """
    plan = result.plan
    slicing = next(iter(plan.requested_slicings), None)
    entries = _select_entries(result, model, slicing, window)
    if entries.is_empty():
        return Section("worklist", [], WORKLIST_SECTION_INFO)
    history = _collect_history(result, model, slicing, entries)
    entries = _add_first_sales(plan, entries)
    entries = _add_deviating_groups(result, model, entries, attributes)
    entries = classify_causes(history, entries, window)
    description: pl.Expr = pl.lit(None)
    if attributes.description_key:
        entries = entries.join(attributes.table, plan.key_columns, "left", maintain_order="left")
        description = attributes.description_key.decode_labels()
    entries = entries.with_columns(
        description=description,
        period=plan.grain.period.lookup_labels(plan.rows.timeline, entries["event_period"]),
    )
    slice_keys = result.decode_slices(slicing, entries[SLICE])
    rows = zip(slice_keys, result.decode_series_keys(entries), entries.to_dicts(), strict=True)
    records = [
        {"model": model, "slice": slice_key, "series": series_key, **_describe_entry(entry)}
        for slice_key, series_key, entry in rows
    ]
    return Section("worklist", records, WORKLIST_SECTION_INFO)


def _select_entries(
    result: GrainResult, model: str, slicing: Slicing | None, window: PeriodWindow
) -> pl.DataFrame:
    """Return ENTRY, SLICE, the series key and "absolute_error" of each listed series."""
    plan = result.plan
    sums = result.aggregate_points_by(
        slicing,
        [SLICE, *plan.key_columns],
        window.period_predicate,
        absolute_error=plan.absolute_error_sums[model],
        volume=plan.volume_sum,
    )
    sums = sums.filter(pl.col("absolute_error") > FLOAT_TOLERANCE * pl.col("volume"))
    count = DEFAULT_WORKLIST_LENGTH if plan.settings.top is None else plan.settings.top
    stack = sums.with_columns(pl.col(SLICE).alias(STACK_INDEX))
    entries = result.select_top_series(stack, "absolute_error", count)
    return entries.select(SLICE, *plan.key_columns, "absolute_error").with_row_index(ENTRY)


def _select_base_model(plan: ScoringPlan, model: str) -> str:
    """Return the first stage before `model` that is no benchmark, or else `model`."""
    stages = plan.settings.stages
    if model not in stages:
        return model
    for stage in stages[: stages.index(model)]:
        if stage in plan.point_contexts and not plan.point_contexts[stage].model.is_built_in:
            return stage
    return model


def _collect_history(
    result: GrainResult, model: str, slicing: Slicing | None, entries: pl.DataFrame
) -> pl.DataFrame:
    """Return the points of `entries` in all periods, with the columns of `classify_causes`."""
    plan = result.plan
    leaves = slicing.leaves if slicing else ()
    if any(leaf.period or leaf.name in (LAG, ORIGIN, STOCKOUT) for leaf in leaves):
        # Such a slice holds only some periods of a series.
        slicing, entries = None, entries.with_columns(pl.lit(0).alias(SLICE))
    keys: list[pl.Expr | str] = [pl.col(SLICE).cast(pl.Int64), *plan.key_columns]
    values = {
        FORECAST: plan.point_contexts[model].forecast,
        BASE_FORECAST: plan.point_contexts[_select_base_model(plan, model)].forecast,
        STOCKOUT: pl.col(STOCKOUT) if plan.rows.has_column(STOCKOUT) else pl.lit(0),
    }
    return (
        result.get_sliced_points(slicing)
        .select(*keys, pl.col(GRAIN_PERIOD).cast(pl.Int64), ACTUAL, **values)
        .join(entries.select(*keys, ENTRY), [SLICE, *plan.key_columns], "inner")
        .collect()
    )


def _add_first_sales(plan: ScoringPlan, entries: pl.DataFrame) -> pl.DataFrame:
    """Add "first_sale": the first period with a nonzero actual, scored or not.

    It is null unless at least one scored period precedes it.
    """
    rows, key_columns = plan.selection.all_rows, plan.key_columns
    if not plan.grain.keys:
        return entries.with_columns(first_sale=pl.lit(None, pl.Int64))
    period = plan.grain.period.build_index_expression(rows.timeline).alias(GRAIN_PERIOD)
    frames = [rows.frame.select(*build_series_key(plan.grain).pack_codes(), period, ACTUAL)]
    if history := plan.dataset.history:
        frames.append(aggregate_history_to_grain(history, rows, plan.grain, apply_weights=False))
    first_sales = pl.concat(
        frame.filter(pl.col(ACTUAL) != 0)
        .select(*key_columns, first_sale=pl.col(GRAIN_PERIOD).cast(pl.Int64))
        .join(entries.select(key_columns).unique(), key_columns, "inner")
        .summarize(key_columns, {"first_sale": "min"})
        for frame in frames
    )
    late_starts = (
        first_sales.group_by(key_columns).min().filter(pl.col("first_sale") > plan.period_bounds[0])
    )
    return entries.join(late_starts, key_columns, "left", maintain_order="left")


def _add_deviating_groups(
    result: GrainResult, model: str, entries: pl.DataFrame, attributes: SeriesAttributes
) -> pl.DataFrame:
    """Add "CAUSE column", "CAUSE label" and "CAUSE deviation" for each shared cause."""
    plan, key_columns = result.plan, result.plan.key_columns
    keys = [key for key in attributes.keys if len(key.labels) <= MAX_GROUPS_PER_COLUMN]
    keys = [key for key in keys if key != attributes.description_key]
    if len(plan.grain.keys) > 1:
        keys = [*plan.grain.keys, *keys]
    if not keys:
        return entries.with_columns(
            pl.lit(None, dtype).alias(f"{cause} {name}")
            for cause in MIN_DEVIATION_BY_CAUSE
            for name, dtype in GROUP_SCHEMA.items()
        )
    sums = plan.get_error_sums([model, _select_base_model(plan, model)])
    latest_sums = result.aggregate_points_by(
        None,
        key_columns,
        pl.col(GRAIN_PERIOD) == plan.period_bounds[1],
        latest_volume=sums["volume"],
        latest_error=sums["error 0"],
    )
    series = result.series_sums.select(*key_columns, **sums).join(latest_sums, key_columns, "left")
    if attributes.keys:
        series = series.join(attributes.table, key_columns, "left")
    series = series.with_columns(build_series_key(plan.grain).unpack_codes(pl.UInt32))

    def build_relative_error(error: pl.Expr, volume: str = "volume") -> pl.Expr:
        """The bounds limit the influence of a series with little volume."""
        return pl.when(pl.col(volume) > 0).then((error / pl.col(volume)).clip(-1, 1))

    usual_bias = build_relative_error(pl.col("error 0"))
    values = {
        # A bias that overrides add belongs to the group that makes them, under "override".
        "bias": build_relative_error(pl.col("error 1")),
        "override": build_relative_error(pl.col("absolute error 0") - pl.col("absolute error 1")),
        "one_off": build_relative_error(pl.col("latest_error"), "latest_volume") - usual_bias,
    }
    for cause, min_deviation in MIN_DEVIATION_BY_CAUSE.items():
        groups = assign_deviating_groups(series, key_columns, keys, values[cause], min_deviation)
        groups = groups.rename({name: f"{cause} {name}" for name in GROUP_SCHEMA})
        entries = entries.join(groups, key_columns, "left", maintain_order="left")
    return entries


def _describe_entry(entry: Record) -> Record:
    """Return the keys of a record that follow the series, from a row of `classify_causes`."""
    cause = entry["cause"]
    signs = {"bias": entry["recent_error"], "override": 1}
    is_shared = (entry.get(f"{cause} deviation") or 0) * signs.get(cause, 0) > 0
    if cause == "one_off":
        is_shared = entry["is_shared_event"]
    group, group_phrase = None, ""
    if is_shared:
        column, label = entry[f"{cause} column"], entry[f"{cause} label"]
        group = {column: label}
        is_self_describing = label.casefold().startswith(f"{column.casefold()} ")
        group_phrase = f" across {label}" if is_self_describing else f" across {column} {label}"
    action = ACTION_BY_CAUSE[cause].format(
        side="high" if entry["recent_error"] > 0 else "low",
        group=group_phrase,
        period=entry["period"],
    )
    return {
        "description": entry["description"],
        "absolute_error": entry["absolute_error"],
        "cause": cause,
        "group": group,
        "action": action,
    }
