"""The likeliest cause of a series' recent error, by rules on its history."""

import polars as pl

from fcaudit.base.statistics import compute_t_critical_value
from fcaudit.data.columns import ACTUAL, STOCKOUT
from fcaudit.scoring.points import GRAIN_PERIOD
from fcaudit.scoring.review_windows import PeriodWindow

ENTRY = "entry"  # The index of a row of the worklist.
FORECAST = "forecast"
BASE_FORECAST = "base_forecast"  # The forecast before any override.
# A cause explains the recent error if it accounts for this share of it.
MIN_EXPLAINED_SHARE = 0.5
# The share suffices if the series' group shows the same fault.
MIN_GROUP_EXPLAINED_SHARE = 0.1
# The share that the latest period must have, if it was a shock to the series' group.
MIN_SHOCK_SHARE = 0.25
MIN_RELATIVE_BIAS = 0.1
MIN_HISTORY_LENGTH = 3
MIN_SHIFT_LENGTH = 6
MAX_LAUNCH_AGE = 6  # Periods.
MIN_SELLING_SHARE = 0.8  # Of periods. Below it, a run of zeros is ordinary.
# An error is unusual at this multiple of the mean absolute error before the window.
UNUSUAL_ERROR_RATIO = 2.5


def classify_causes(
    history: pl.DataFrame, entries: pl.DataFrame, window: PeriodWindow
) -> pl.DataFrame:
    """Return `entries` with the "cause" of each one's error in `window`, and its evidence.

    `history` has ENTRY, GRAIN_PERIOD, ACTUAL, FORECAST, BASE_FORECAST and STOCKOUT. `entries`
    has ENTRY, "first_sale", which is null unless the data starts earlier, and the deviation of
    each series' group in "bias deviation", "override deviation" and "one_off deviation".
    """
    evidence = entries.join(_summarize_history(history, window), ENTRY, maintain_order="left")
    critical_values = {
        count: compute_t_critical_value(count - 1, 1)
        for count in evidence["point_count"].unique()
        if count >= MIN_HISTORY_LENGTH
    }
    critical_value = pl.col("point_count").replace_strict(
        critical_values, default=None, return_dtype=pl.Float64
    )
    latest_error = pl.col("latest_error") * pl.col("one_off deviation").sign()
    is_group_shock = latest_error >= MIN_SHOCK_SHARE * pl.col("recent_absolute_error")
    evidence = evidence.with_columns(
        is_group_shock=is_group_shock.fill_null(False),
        has_shock_sign=(latest_error > 0).fill_null(False),
    )
    rules = _build_rules(window, critical_value)
    causes = [pl.when(condition).then(pl.lit(cause)) for cause, condition in rules]
    is_shared_event = pl.col("is_group_shock") | (pl.col("has_shock_sign") & ~_build_is_outlier())
    return evidence.with_columns(
        cause=pl.coalesce(*causes, pl.lit("noise")),
        is_shared_event=is_shared_event,
        event_period=pl.when(is_shared_event).then(window.last_period).otherwise("peak_period"),
    )


def _summarize_history(history: pl.DataFrame, window: PeriodWindow) -> pl.DataFrame:
    """Return the sums that the rules read, by ENTRY. Those named "recent" cover `window`."""
    period, actual, forecast = pl.col(GRAIN_PERIOD), pl.col(ACTUAL), pl.col(FORECAST)
    error, is_recent = pl.col("error"), window.period_predicate
    usual_error = pl.col("usual_error")
    points = history.sort(ENTRY, GRAIN_PERIOD).with_columns(error=forecast - actual)

    def build_neighbor(column: pl.Expr, offset: int) -> pl.Expr:
        is_adjacent = period.shift(-offset).over(ENTRY) == period + offset
        return pl.when(is_adjacent).then(column.shift(-offset).over(ENTRY))

    def sum_recent(term: pl.Expr) -> pl.Expr:
        return term.filter(is_recent).sum()

    def build_is_shifted(side: str) -> pl.Expr:
        """The shift must help on the same forecasts and on the same actuals, whichever is less."""
        shifted_error = (forecast - pl.col(f"{side}_actual")).abs()
        unshifted_error = pl.min_horizontal(
            error.abs().filter(shifted_error.is_not_null()).sum(),
            pl.col(f"{side}_error").abs().sum(),
        )
        is_reduced = shifted_error.sum() < (1 - MIN_EXPLAINED_SHARE) * unshifted_error
        return is_reduced & (shifted_error.count() >= MIN_SHIFT_LENGTH)

    points = points.with_columns(
        usual_error=pl.when((~is_recent).sum() >= MIN_HISTORY_LENGTH)
        .then(error.abs().filter(~is_recent).mean())
        .otherwise(error.abs().median())
        .over(ENTRY),
        last_sale=period.filter(actual != 0).max().over(ENTRY),
        first_sale=period.filter(actual != 0).min().over(ENTRY),
        previous_actual=build_neighbor(actual, -1),
        next_actual=build_neighbor(actual, 1),
        previous_error=build_neighbor(error, -1),
        next_error=build_neighbor(error, 1),
        opposite_error=pl.max_horizontal(
            *(-error.sign() * build_neighbor(error, offset) for offset in (-1, 1)), 0
        ),
    )
    cancelled_error = pl.min_horizontal(error.abs(), "opposite_error")
    is_after_last_sale = period > pl.col("last_sale")
    selling_span = period.is_between(pl.col("first_sale"), pl.col("last_sale"))
    return points.group_by(ENTRY).agg(
        usual_error.first(),
        point_count=pl.len(),
        volume=actual.abs().sum(),
        total_error=error.sum(),
        error_deviation=error.std(),
        total_override=(forecast - pl.col(BASE_FORECAST)).sum(),
        recent_count=is_recent.sum(),
        recent_error=sum_recent(error),
        recent_absolute_error=sum_recent(error.abs()),
        recent_base_error=sum_recent((pl.col(BASE_FORECAST) - actual).abs()),
        recent_override=sum_recent((forecast - pl.col(BASE_FORECAST)).abs()),
        recent_stockout_error=sum_recent(error.clip(lower_bound=0) * (pl.col(STOCKOUT) > 0)),
        recent_cancelled_error=sum_recent(
            cancelled_error * (cancelled_error > UNUSUAL_ERROR_RATIO * usual_error)
        ),
        recent_min_error=error.abs().filter(is_recent).min(),
        recent_max_error=error.abs().filter(is_recent).max(),
        peak_period=period.filter(is_recent).get(error.abs().filter(is_recent).arg_max()),
        latest_error=error.filter(period == window.last_period).sum(),
        latest_actual=actual.filter(period == window.last_period).sum(),
        latest_base_forecast=pl.col(BASE_FORECAST).filter(period == window.last_period).sum(),
        first_forecast=period.filter(forecast != 0).min(),
        selling_count=(actual != 0).sum(),
        selling_share=(actual != 0).filter(selling_span).mean(),
        unsold_count=is_after_last_sale.sum(),
        unsold_forecast=forecast.abs().filter(is_after_last_sale).sum(),
        is_shifted=build_is_shifted("previous") | build_is_shifted("next"),
    )


def _build_is_outlier() -> pl.Expr:
    """Return whether one unusual period explains the recent error."""
    max_error = pl.col("recent_max_error")
    is_unusual = max_error > UNUSUAL_ERROR_RATIO * pl.col("usual_error")
    return is_unusual & (max_error >= MIN_EXPLAINED_SHARE * pl.col("recent_absolute_error"))


def _build_override_error() -> pl.Expr:
    """Return the recent error that overrides added, had the series' group had no shock.

    An override that was right for the usual demand is not the cause of a shock's error.
    """
    actual = pl.col("latest_actual")
    forecast = actual + pl.col("latest_error")

    def build_latest_override_error(outcome: pl.Expr) -> pl.Expr:
        return (forecast - outcome).abs() - (pl.col("latest_base_forecast") - outcome).abs()

    usual_actual = actual * (1 + pl.col("one_off deviation") * pl.col("is_group_shock"))
    shock_effect = build_latest_override_error(actual) - build_latest_override_error(usual_actual)
    return pl.col("recent_absolute_error") - pl.col("recent_base_error") - shock_effect.fill_null(0)


def _build_rules(window: PeriodWindow, critical_value: pl.Expr) -> list[tuple[str, pl.Expr]]:
    """Return each cause with its condition, in order of precedence. A null condition is false."""
    col = pl.col
    absolute_error, total_error = col("recent_absolute_error"), col("total_error")
    min_explained = MIN_EXPLAINED_SHARE * absolute_error
    min_group_explained = MIN_GROUP_EXPLAINED_SHARE * absolute_error
    unusual_error = UNUSUAL_ERROR_RATIO * col("usual_error")
    override_error = _build_override_error()

    is_regular = col("selling_share") >= MIN_SELLING_SHARE
    is_new = col("first_sale") > window.last_period - MAX_LAUNCH_AGE
    has_new_forecast = col("first_forecast") > window.last_period - MAX_LAUNCH_AGE
    is_launch = is_new & (has_new_forecast | (is_regular & (col("selling_count") >= 2)))
    is_end_planned = (col("unsold_count") >= 1) & (col("unsold_forecast") == 0)
    has_stopped = (col("unsold_count") >= 2) | is_end_planned
    is_phase_out = has_stopped & is_regular & (col("selling_count") >= MIN_HISTORY_LENGTH)

    standard_error = col("error_deviation") * col("point_count").sqrt()
    is_significant = total_error.abs() > critical_value * standard_error
    has_group_bias = col("bias deviation") * total_error > 0
    is_large = total_error.abs() >= MIN_RELATIVE_BIAS * col("volume")
    has_lasting_bias = (is_significant | has_group_bias) & is_large
    recent_bias = col("recent_error") * total_error.sign()
    is_persistent = has_lasting_bias & (recent_bias >= min_explained)
    is_override_bias = col("total_override") / total_error >= MIN_EXPLAINED_SHARE
    is_level_shift = (
        (col("recent_count") >= MIN_HISTORY_LENGTH)
        & col("recent_error").abs().is_close(absolute_error)
        & (col("recent_min_error") > unusual_error)
    )
    is_cancelled = (col("recent_cancelled_error") >= min_explained) & ~col("is_group_shock")
    has_group_overrides = (col("override deviation") > 0) & (col("recent_override") > 0)
    return [
        ("stockout", col("recent_stockout_error") >= min_explained),
        ("launch", is_launch),
        ("phase_out", is_phase_out),
        ("override", override_error >= min_explained),
        ("timing", col("is_shifted") | is_cancelled),
        ("override", is_persistent & is_override_bias & (override_error > 0)),
        ("bias", is_persistent & has_group_bias),
        ("one_off", col("is_group_shock")),
        ("bias", is_persistent | is_level_shift),
        ("override", has_group_overrides & (override_error >= min_group_explained)),
        ("one_off", _build_is_outlier()),
        # The remaining faults explain less of the recent error. They precede "noise", whose action
        # is to change nothing.
        ("override", has_group_overrides),
        ("override", has_lasting_bias & is_override_bias & (recent_bias > 0)),
        ("bias", has_lasting_bias & (recent_bias > 0)),
        ("one_off", col("has_shock_sign")),
    ]
