"""The columns of a --calendar table, and week numbers that ISO numbering lacks."""

from datetime import date, timedelta
from itertools import permutations

import pytest
from helpers import get_score, run_score, write_text_file

import fcaudit

CALENDAR_COLUMNS = [
    ["FY26 P01", "FY26 P02"],
    ["2025-07-05", "2025-08-02"],
    ["2025-08-01", "2025-09-05"],
]


@pytest.mark.parametrize("header", [("fiscal_period", "start", "end"), ("period", "von", "bis")])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_calendar_columns_are_read_in_any_order(header, order):
    columns = [[header[index], *CALENDAR_COLUMNS[index]] for index in order]
    calendar = write_text_file("c.csv", "\n".join(map(",".join, zip(*columns, strict=True))))
    days = (date(2025, 7, 5) + timedelta(index) for index in range(63))
    actuals = write_text_file("a.csv", "sku,date,units\n" + "".join(f"a,{d},1\n" for d in days))
    forecasts = "sku,fiscal_period,forecast\na,FY26 P01,30\na,FY26 P02,31\n"
    report = run_score(forecasts, actuals_from=actuals, calendar=calendar)
    assert get_score(report)["mae"] == pytest.approx(3)


@pytest.mark.parametrize(("year", "numberings"), [(2025, ["us", "mmwr"]), (2023, ["us"])])
def test_week_53_offers_the_numberings_that_have_it(year, numberings):
    table = f"week,actual,forecast\n{year}-W52,10,11\n{year}-W53,20,22\n"
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table)
    choices = exception_info.value.option_choices
    assert [choice["week_numbering"] for choice in choices] == numberings
    for choice in choices:
        assert get_score(run_score(table, **choice))["points"] == 2
