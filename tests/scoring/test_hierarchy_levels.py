"""Hierarchies whose levels are stacked in one id column, as paths such as Total/a/x."""

import polars as pl
from helpers import get_finding_codes, get_score, run_score


def make_hierarchy_table(**actuals):
    """Return one row for each of `actuals`. An underscore in a name becomes a slash in its id."""
    ids = [name.replace("_", "/") for name in actuals]
    return pl.DataFrame({"unique_id": ids, "actual": list(actuals.values()), "f": 12})


def test_missing_parent_and_short_branch_count_each_actual_once():
    report = run_score(make_hierarchy_table(Total=30, Total_a_x=10, Total_a_y=5, Total_b=15))
    assert (get_score(report)["volume"], get_score(report, level="1")["wape"]) == (30, 60)
    assert report["rows"]["excluded"] == {"upper_level": 1}


def test_missing_child_gives_finding_that_names_parent():
    findings = run_score(make_hierarchy_table(Total=30, Total_a=10, Total_b=15))["findings"]
    assert any("actuals of Total are not the sum" in finding["message"] for finding in findings)


def test_product_id_with_slash_is_not_a_hierarchy():
    report = run_score(make_hierarchy_table(Soap=3, Soap_refill=10, Tea=15))
    assert get_score(report)["series"] == 3
    assert "incoherent" not in get_finding_codes(report)
