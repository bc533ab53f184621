"""The fixed column names of the canonical table."""

ACTUAL = "y"
# In a table without periods, this is 0, or the row index if the table has no ids either.
PERIOD_INDEX = "t"
ORIGIN = "origin"
LAG = "lag"
WEIGHT = "weight"
ON_HAND = "on_hand"
OPENING_STOCK = "opening_stock"
IN_TRANSIT = "in_transit"  # Followed by the number of periods until it arrives.
UNDER_COST = "under_cost"
OVER_COST = "over_cost"
STOCKOUT = "stockout"

# Flags on rows that are not scored. History, benchmarks and window columns still use these rows.
FILTERED = "filtered"
LATE_FORECAST = "hindsight"  # The forecast was made after its period ended.
ZERO_SALES_PERIOD = "unsold_period"

# Flags that the join with --actuals-from adds.
MISSING_ACTUAL_ROW = "no_sale"  # The row is within the actuals' date range, but has no match.
PARTIAL_PERIOD = "partial"  # The actuals cover only part of the period.
OUTSIDE_ACTUALS = "outside_actuals"  # The period is outside the actuals' date range.
AFTER_FORECASTS = "after_forecasts"  # The actual is later than every forecast.

SUPERSEDED = "superseded"  # The exclusion reason for a forecast that its cycle later replaced.
UPPER_LEVEL = "upper_level"  # The exclusion reason for the parent rows of a stacked hierarchy.


def get_unweighted_column(column: str) -> str:
    """Return the name of the column that keeps the values of `column` before --weight applies."""
    return f"{column}_units"
