"""An empty stage takes the previous stage's forecast, in every layout."""

import math
from itertools import accumulate

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from fcaudit.read.normalize.layout import PIVOT_KEY, ValueSource
from fcaudit.read.normalize.stages import fill_unchanged_stages

STAGES = ["first", "second", "third"]
VALUES = st.sampled_from([None, 0.0, 1.0, 2.0])
LATER_VALUES = VALUES | st.just(math.nan)


def fill_forward(values):
    def choose_value(previous, value):
        return previous if value is None or math.isnan(value) else value

    return tuple(accumulate(values, choose_value))


@settings(max_examples=30)
@given(st.lists(st.tuples(VALUES, LATER_VALUES, LATER_VALUES), min_size=1, max_size=6))
def test_wide_split_and_long_rows_are_filled_alike(forecasts):
    expected = list(map(fill_forward, forecasts))
    wide = pl.LazyFrame(forecasts, dict.fromkeys(STAGES, pl.Float64), orient="row")
    sources = list(map(ValueSource, STAGES))
    assert fill_unchanged_stages(wide, sources).collect().rows() == expected

    wide = wide.with_row_index("key")
    split = pl.concat([wide.select("key", stage) for stage in STAGES], how="diagonal")
    sums = (
        fill_unchanged_stages(split, sources, ["key"], is_split=True)
        .group_by("key")
        .agg(pl.when(pl.col(stage).count() > 0).then(pl.sum(stage)) for stage in STAGES)
    )
    assert sums.sort("key").drop("key").collect().rows() == expected

    long = pl.concat(
        wide.select("key", value=stage, **{PIVOT_KEY: pl.lit(code)})
        for code, stage in enumerate(STAGES)
    )
    long_sources = [ValueSource("value", code) for code in range(len(STAGES))]
    filled = fill_unchanged_stages(long, long_sources, ["key"]).sort("key", PIVOT_KEY).collect()
    assert filled["value"].to_list() == [value for values in expected for value in values]
