"""Command lines that produce the HTML pages under test, and readers of their embedded data."""

import base64
import gzip
import json
import random
import re
from pathlib import Path

import polars as pl
from helpers import EXAMPLE_PATH, make_sales_table

from fcaudit.render.formats.html.line_chart import Line, LineChart, Marker

INJECTION_STRINGS = [
    "</script><script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "$5 & {{ 7*7 }} datum.x " + "w" * 90,
]
NUMBERED_MODELS = [f"model {index}" for index in range(22)]
REVIEW_DIRECTORY = Path(EXAMPLE_PATH).parent / "review"
REVIEW_ARGUMENTS = f"{REVIEW_DIRECTORY}/forecasts.csv --config {REVIEW_DIRECTORY}/fcaudit.toml"


def prepare_multi_model_arguments(extra_models):
    """Write t.parquet with quantiles, two lags and `extra_models`, and return its arguments."""
    table = make_sales_table(1, sku_count=8).with_columns(
        pl.col("sku").replace("S0", INJECTION_STRINGS[0])
    )
    table = table.with_columns(
        (pl.col("a") * multiplier).alias(f"a_q{level}")
        for level, multiplier in {10: 0.3, 25: 0.7, 75: 1.4, 90: 2}.items()
    )
    table = table.with_columns(
        (pl.col("b") + index / 9).alias(model) for index, model in enumerate(extra_models)
    )
    lag_tables = [table.with_columns(lag=lag) for lag in (1, 2)]
    pl.concat(lag_tables).write_parquet("t.parquet")
    return "t.parquet --grain sku-store-day --grain category-week --by sku"


def render_page(cli, command):
    """Run `command`, and return the markup of its page and the embedded JSON data."""
    outcome = cli(f"{command} --format html")
    assert outcome.status in (0, 1), outcome.err
    markup, data = re.match(
        r'(.*)<script type="application/json" id="data">(.*?)</script>', outcome.out, re.S
    ).groups()
    return markup, json.loads(data)


def decode_series_table(data, kind):
    """Return the first grain's series table of `kind` in `data`, with its points decompressed."""
    table = next(table for table in data["grains"][0]["series_tables"] if table["kind"] == kind)
    return table | json.loads(gzip.decompress(base64.b64decode(table["points"])))


def write_table_with_partial_group():
    """Write t.csv, in which elm covers enough of the whole, but too little of the desk south."""
    rows = ["sku,desk,month,actual,oak,elm"]
    for month in range(1, 5):
        rows += [
            f"n{index},north,2026-0{month},{100 + index},{110 + month},95" for index in range(8)
        ]
        elm = 90 if month > 2 else ""
        rows += [f"s{index},south,2026-0{month},100,{100 + 20 * month},{elm}" for index in range(2)]
    Path("t.csv").write_text("\n".join(rows))


def write_monthly_reports(cli):
    """Save the reports of three unevenly spaced months with `cli`, and return their directory."""
    for month in (1, 2, 6):
        cli(
            f"score {EXAMPLE_PATH} --where week=2026-0{month} --stockout stockout -o r/{month}.json"
        )
    return "r"


def generate_line_chart(seed):
    """Return a chart whose size, magnitude, gaps, x spacing and labels are random for `seed`."""
    generator = random.Random(seed)
    point_count = generator.choice([1, 2, 5, 13, 30, 31, 52, 201])
    x = sorted(generator.sample(range(point_count * generator.choice([1, 9])), point_count))
    magnitude = generator.choice([0, 1e-14, 1e-5, 0.1, 1, 100, 1e6, 1e12, 1e20])
    low, high = generator.choice([(0, 7), (-7, 0), (-3, 60), (1, 1)])
    gap_probability = generator.choice([0, 0, 0.4, 0.4, 1])

    def generate_value():
        value = round(generator.uniform(low, high), 1) * magnitude
        return None if generator.random() < gap_probability else value

    lines = [
        Line(name, "#1f83c4", [generate_value() for _ in x], dashed=generator.random() < 0.3)
        for name in INJECTION_STRINGS
    ]
    label_prefix = generator.choice(["", "", "2026-01-", "WWW", "📦", *INJECTION_STRINGS])
    return LineChart(
        title=f"Seed {seed}",
        caption="",
        labels=[f"{label_prefix}{position}" for position in x],
        lines=lines,
        unit=generator.choice(["", "%"]),
        x=x,
        ticks=generator.choice([[], x[::-2]]),
        markers=[Marker(x=x[-1], y=lines[0].y[-1], colour="currentColor", shape="circle")],
    )


# Each builder takes the `cli` fixture, writes any input files, and returns a command line.
PAGE_COMMAND_BUILDERS = {
    "example": lambda cli: f"score {EXAMPLE_PATH} --grain sku-week --stockout stockout",
    "injection strings": lambda cli: f"score {prepare_multi_model_arguments(INJECTION_STRINGS)}",
    "24 models": lambda cli: f"score {prepare_multi_model_arguments(NUMBERED_MODELS)} --metric all",
    "gate": lambda cli: f"gate {EXAMPLE_PATH} --check wape<=30%",
    "incentive": lambda cli: f"incentive {EXAMPLE_PATH} --under-cost 4 --over-cost 1",
    "trend": lambda cli: f"trend {write_monthly_reports(cli)}",
    "review": lambda cli: f"review {REVIEW_ARGUMENTS}",
}
