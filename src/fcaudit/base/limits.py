"""The largest input that fcaudit accepts. Each limit is far above real use."""

from fcaudit.base.errors import InputError

MAX_COLUMNS = 20_000
MAX_MODELS = 500
MAX_FORECAST_COLUMNS = 5_000
MAX_FIELD_LENGTH = 1 << 24
MAX_CALENDAR_DAYS = 365_250
MAX_SLICES = 50_000
MAX_WORKBOOK_BYTES = 2 * 1024**3
MAX_SHEET_CELLS = 200_000_000
MAX_REPORT_BYTES = 1024**3

# A lag is at most 100 years, so an Excel date serial from 2000 on is too long even in days.
MAX_LAG_DAYS = 36_525
# The bounds of that limit in periods. The lower applies to quarters and years.
MIN_LAG_LIMIT_PERIODS = 1_000
MAX_LAG_PERIODS = 1_000_000

# A range of periods may expand to the larger of these. The grid is series × periods that occur.
MAX_SPARSE_VALUES = 5_000_000
MAX_VALUES_PER_GRID_CELL = 10
# --missing-actual zero is also limited to the larger of these.
MAX_FILLED_VALUES = 200_000_000
MAX_FILLED_VALUES_PER_ROW = 100


def validate_limit(limit: int, count: int, plural_noun: str, hint: str) -> None:
    """Raise InputError with `hint` if `count`, a number of `plural_noun`, exceeds `limit`."""
    if count > limit:
        raise InputError(f"Too many {plural_noun}: {count:,}, and the limit is {limit:,}.", hint)
