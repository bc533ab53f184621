"""Applying the option that an error suggests gives the correct result: a WAPE of 10%."""

import shlex

import pytest
from helpers import get_score, write_text_file

MONTHLY_ACTUALS_CSV = "sku,month,actual\na,2026-01,100\na,2026-02,200\n"
TWO_TABLE_ARGUMENTS = "t.csv --actuals-from s.csv"
DAILY_ACTUALS_CSV = "date,actual\n" + "".join(f"2026-01-{day:02},10\n" for day in range(4, 11))
# By case name: the input files, the arguments, and the option that the error must suggest.
CASES = {
    "two actuals": ({"t.csv": "sales,demand,f\n50,100,110\n"}, "t.csv", "--actual demand"),
    "no actual": ({"t.csv": "outcome,other\n100,110\n"}, "t.csv", "--actual outcome"),
    "no forecast": ({"t.csv": "actual,promo lift\n100,110\n"}, "t.csv", "--forecast 'promo lift'"),
    "day or month": (
        {"t.csv": "date,actual,f\n01/02/2026,100,110\n"},
        "t.csv",
        "--date-format day-first",
    ),
    "decimal mark": ({"t.csv": "actual;f\n1,000;1,100\n"}, "t.csv", "--decimal ,"),
    "separator": ({"t.csv": "actual^f\n100^110\n"}, "t.csv", "--separator ^"),
    "exact copies": (
        {"t.csv": "sku,week,actual,f\na,1,100,120\na,1,100,120\nb,1,100,100\n"},
        "t.csv",
        "--duplicates last",
    ),
    "versions": (
        {"t.csv": "sku,week,actual,f\na,1,100,150\na,1,100,110\n"},
        "t.csv",
        "--duplicates last",
    ),
    "parts": ({"t.csv": "sku,week,actual,f\na,1,60,80\na,1,40,30\n"}, "t.csv", "--duplicates sum"),
    "omitted id": (
        {"t.csv": "sku,shop,week,actual,f\na,x,1,60,66\na,y,1,40,36\n"},
        "t.csv --id sku",
        "--id sku --id shop",
    ),
    "a file for each model": (
        {"x.csv": "week,actual,f\n1,100,110\n", "y.csv": "week,actual,f\n1,100,150\n"},
        "x.csv y.csv",
        "--model file",
    ),
    "models in a column": (
        {
            "t.csv": "sku,month,team,f\na,2026-01,x,110\na,2026-01,y,150\n",
            "s.csv": MONTHLY_ACTUALS_CSV,
        },
        TWO_TABLE_ARGUMENTS,
        "--model team",
    ),
    "parts in a column": (
        {
            "t.csv": "sku,month,shop,f\na,2026-01,x,60\na,2026-01,y,50\n",
            "s.csv": MONTHLY_ACTUALS_CSV,
        },
        TWO_TABLE_ARGUMENTS,
        "--id sku --duplicates sum",
    ),
    "a repeated actual": (
        {
            "t.csv": "month,f\n2026-01,110\n",
            "s.csv": "month,basis,actual\n2026-01,x,100\n2026-01,y,100\n",
        },
        TWO_TABLE_ARGUMENTS,
        "--duplicates last",
    ),
    "missing actual row": (
        {"t.csv": "sku,month,f\na,2026-01,100\nb,2026-01,10\n", "s.csv": MONTHLY_ACTUALS_CSV},
        TWO_TABLE_ARGUMENTS,
        "--missing-actual zero",
    ),
    "fiscal labels": (
        {"t.csv": "sku,period,f\na,FY26 P07,110\n", "s.csv": MONTHLY_ACTUALS_CSV},
        TWO_TABLE_ARGUMENTS,
        "--fiscal-year-start july",
    ),
    "Sunday weeks": (
        {"t.csv": "week,f\n2026-01-04,77\n", "s.csv": DAILY_ACTUALS_CSV},
        TWO_TABLE_ARGUMENTS,
        "--week-start sunday",
    ),
    "week numbers": (
        {"t.csv": "week,f\n2026-W02,77\n", "s.csv": DAILY_ACTUALS_CSV},
        TWO_TABLE_ARGUMENTS + " --week-start sunday",
        "--week-numbering us",
    ),
    "negative lag": ({"t.csv": "week,lag,actual,f\n5,-1,100,110\n"}, "t.csv", "--where 'lag<0'"),
    "actuals among the files": (
        {"t.csv": "sku,month,f\na,2026-01,110\n", "s.csv": MONTHLY_ACTUALS_CSV},
        "t.csv s.csv",
        "--actuals-from s.csv",
    ),
    "no shared row": (
        {"t.csv": "sku,actual,a,b\nx,10,,9\ny,90,90,\n"},
        "t.csv --missing-forecast drop",
        "--missing-forecast zero",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_suggested_option_resolves_input_error(cli, case):
    files, arguments, option = CASES[case]
    for name, text in files.items():
        write_text_file(name, text)
    result = cli(f"score {arguments}")
    assert (result.status, shlex.split(option)[0] in result.err) == (2, True), result.err
    assert ("--duplicates sum" in result.err) == ("--duplicates sum" in option)
    if option.startswith("--actuals-from"):
        arguments = arguments.removesuffix(" s.csv")
    report = cli(f"score {arguments} {option} --format json").json
    assert get_score(report)["wape"] == pytest.approx(10)


def test_encoding_option_is_suggested_only_for_text_files(cli):
    write_text_file("t.csv", "sku,actual,f\ncafé,100,110\n", "cp1252")
    assert "--encoding" in cli("score t.csv").err
    assert get_score(cli("score t.csv --encoding cp1252 --format json").json)["wape"] == 10
    with open("t.bin", "wb") as file:
        file.write(bytes(range(256)) * 9)
    error_output = cli("score t.bin").err
    assert "--encoding" not in error_output
    assert "is not text" in error_output
