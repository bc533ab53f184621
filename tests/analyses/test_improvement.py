"""`improve`: the replay against a plain loop, the absence of look-ahead, and the diagnoses."""

import random
import runpy

import numpy as np
import polars as pl
import pytest
from helpers import (
    REPOSITORY_ROOT,
    capture_input_error,
    get_finding_codes,
    make_weekly_series,
    run_score,
    validate_report,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import fcaudit
from fcaudit.analyses.improvement import points
from fcaudit.analyses.improvement.points import Batch
from fcaudit.analyses.improvement.replay import Replay

SIMULATION = runpy.run_path(REPOSITORY_ROOT / "benchmarks" / "remedies.py")
ORIGIN_COUNT = 9


def make_snapshots(seed, sku_count=5):
    """Return two stages at two lags. The second raises half of the forecasts by 40%."""
    rng, rows = random.Random(seed), []
    for sku in range(sku_count):
        level, bias = rng.randint(20, 200), rng.choice([0.7, 1, 1.3])
        actuals = [round(level * rng.uniform(0.7, 1.3)) for _ in range(ORIGIN_COUNT + 2)]
        for origin in range(ORIGIN_COUNT):
            for period in (origin + 1, origin + 2):
                system = level * bias * rng.uniform(0.9, 1.1)
                final = system * rng.choice([1, 1.4])
                rows.append((f"p{sku}", origin, period, actuals[period], system, final))
    return pl.DataFrame(
        rows, ["sku", "cutoff", "period", "actual", "system", "final"], orient="row"
    )


def make_desk_snapshots(seed):
    """Return 60 products at 2 sites. Desk d0 raises forecasts at random, and d1 for promotions.

    The system's forecast of products 1, 3 and 5, all on desk d1, is 50% too high.
    """
    rng = np.random.default_rng(seed)
    medians = rng.lognormal(4, 0.4, (60, 2))
    is_promoted = (rng.random((60, 20)) < 0.3) & (np.arange(60) % 2 == 1)[:, None]
    actuals = (
        medians[..., None] * (1 + 0.3 * is_promoted[:, None]) * rng.normal(1, 0.1, (60, 2, 20))
    )
    product, site, origin, lag = np.indices((60, 2, 16, 2)).reshape(4, -1)
    period = origin + lag + 1
    system = medians[product, site] * np.where(np.isin(product, [1, 3, 5]), 1.5, 1)
    is_raised = np.where(product % 2, is_promoted[product, period], rng.random(len(lag)) < 0.2)
    table = pl.DataFrame(
        {
            "product": product,
            "site": site,
            "cutoff": origin,
            "period": period,
            "actual": actuals[product, site, period],
            "system": system,
            "final": system * (1 + 0.3 * is_raised),
        }
    )
    return table.with_columns(desk=pl.format("d{}", pl.col("product") % 2))


def run_improve(table, **options):
    return validate_report(fcaudit.improve(table, **options).to_dict())


def get_remedies(report, **slice_key):
    records = report["sections"]["remedies"]
    return {record["remedy"]: record for record in records if record["slice"] == slice_key}


def adjust_in_loop(rows, row):
    """Return the forecast of `row` under four remedies, from the `rows` known at its origin."""
    known = [other for other in rows if other["period"] <= row["cutoff"]]
    own = [other for other in known if other["sku"] == row["sku"]]

    def compute_ratio(group):
        return sum(item["actual"] for item in group) / sum(item["final"] for item in group)

    best_model = min(
        ("system", "final"),
        key=lambda model: sum(abs(item[model] - item["actual"]) for item in own),
    )
    return {
        "scale_total": row["final"] * compute_ratio(known),
        "scale_series": row["final"] * compute_ratio(own),
        "select_series": row[best_model],
        "mean": (row["system"] + row["final"]) / 2,
    }


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_replay_agrees_with_a_plain_loop_overall_and_by_lag(seed):
    table = make_snapshots(seed)
    rows = table.to_dicts()
    report = run_improve(
        table.sample(fraction=1, shuffle=True, seed=seed), stages="system,final", by="lag"
    )
    for slice_key, lags in (({}, (1, 2)), ({"lag": "2"}, (2,))):
        tested = [
            row for row in rows if row["cutoff"] >= 3 and row["period"] - row["cutoff"] in lags
        ]
        adjusted = [adjust_in_loop(rows, row) for row in tested]
        for remedy in adjusted[0]:
            error = sum(
                abs(item[remedy] - row["actual"])
                for item, row in zip(adjusted, tested, strict=True)
            )
            expected = 100 * error / sum(row["actual"] for row in tested)
            assert get_remedies(report, **slice_key)[remedy]["after"] == pytest.approx(expected)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(0, ORIGIN_COUNT - 1))
def test_later_actuals_change_no_adjusted_forecast_of_an_origin(seed, origin):
    table = make_snapshots(seed)
    is_later = pl.col("period") > origin
    changed = table.with_columns(
        actual=pl.when(is_later).then(300 - pl.col("actual")).otherwise("actual")
    )
    original_iter_records, forecasts = Replay.iter_records, []

    def record_forecasts(replay, remedy):
        batch = Batch(replay.points, np.flatnonzero(replay.points.origins == origin))
        for partition in replay.slicings:
            adjusted = replay.apply_remedy(remedy, partition, batch)
            forecasts.append((remedy, sorted(adjusted.round(6))))
        return original_iter_records(replay, remedy) if remedy == "mean" else iter(())

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Replay, "iter_records", record_forecasts)
        for variant in (table, changed):
            run_improve(variant, stages="system,final", by=["sku", "lag", "band"])
    assert len(forecasts) == 2 * 28
    assert forecasts[:28] == forecasts[28:]


def test_harmful_overrides_are_dropped_from_the_newest_forecast_in_units():
    table = make_snapshots(1, 40).with_columns(
        actual=pl.when(pl.col("period") < ORIGIN_COUNT).then(
            pl.col("system").mean().over("sku", "period") + 3
        ),
        price=2.5,
    )
    report = run_improve(table, stages="system,final", weight="price", adjusted="next.csv")
    remedies = get_remedies(report)
    assert remedies["drop_overrides"]["low"] > 0
    adjusted = pl.read_csv("next.csv")
    newest = table.filter(cutoff=ORIGIN_COUNT - 1).sort("sku", "period")
    assert adjusted["forecast"].to_list() == pytest.approx(newest["final"].to_list())
    assert adjusted["adjusted"].to_list() == pytest.approx(newest["system"].to_list())


DESK_OPTIONS = {"stages": "system,final", "id": ["product", "site"], "by": "desk"}


@pytest.mark.parametrize("seed", range(3))
def test_desk_whose_overrides_lose_is_told_to_drop_them(seed):
    table = make_desk_snapshots(seed)
    report = run_improve(table, **DESK_OPTIONS, adjusted="next.csv")
    (advice,) = (text for text in report["verdict"] if "desk d0" in text)
    assert "override" in advice
    assert "large upward ones in final" in advice
    tested = table.filter(pl.col("cutoff") >= 3, desk="d0")
    expected = 100 * (tested["system"] - tested["actual"]).abs().sum() / tested["actual"].sum()
    assert get_remedies(report, desk="d0")["drop_overrides"]["after"] == pytest.approx(expected)
    assert get_remedies(report, desk="d1")["drop_overrides"]["gain"] == 0
    adjusted = pl.read_csv("next.csv").filter(pl.col("product") % 2 == 0)
    newest = table.filter(cutoff=15, desk="d0").sort("product", "site", "period")
    adjusted = adjusted.sort("product", "site", "period")
    assert adjusted["adjusted"].to_list() == pytest.approx(newest["system"].to_list())


def test_overall_figures_depend_on_neither_slices_nor_batch_size(monkeypatch):
    table = make_snapshots(3, 12)
    expected = get_remedies(run_improve(table, stages="system,final"))
    monkeypatch.setattr(points, "BATCH_SIZE", 17)
    remedies = get_remedies(run_improve(table, stages="system,final", by="sku"))
    for key in ("after", "low", "hindsight"):
        values = [record[key] for record in remedies.values()]
        assert values == pytest.approx([record[key] for record in expected.values()])


def test_hindsight_is_fitted_on_the_tested_points():
    table = make_snapshots(2)
    tested = table.filter(pl.col("cutoff") >= 3)
    adjusted = pl.col("final") * (pl.sum("actual") / pl.sum("final")).over("sku")
    expected = tested.select(100 * (adjusted - pl.col("actual")).abs().sum() / pl.sum("actual"))
    record = get_remedies(run_improve(table, stages="system,final"))["scale_series"]
    assert record["hindsight"] == pytest.approx(expected.item())


@pytest.mark.parametrize("seed", range(3))
def test_products_that_are_always_high_are_ranked_with_their_stage(seed):
    table = make_desk_snapshots(seed)
    is_raised = (pl.col("product") == 7) & (pl.col("site") == 0)
    is_lowered = (pl.col("product") == 7) & (pl.col("site") == 1)
    # The two sites of product 7 cancel out, so only its series have a bias.
    offset = 0.4 * pl.col("actual").mean().over("product")
    table = table.with_columns(pl.col("final") + offset * is_raised - offset * is_lowered)
    report = run_improve(table, **DESK_OPTIONS)
    records = report["sections"]["corrections"]
    sums = table.filter(pl.col("product").is_in([1, 3, 5]))
    sums = sums.group_by("product").agg(pl.sum("final", "actual"))
    sums = sums.with_columns(error=pl.col("final") - pl.col("actual")).sort(-pl.col("error"))
    expected = [({"product": str(product)}, "system") for product in sums["product"]]
    assert [(record["series"], record["stage"]) for record in records[:3]] == expected
    expected_biases = (100 * sums["error"] / sums["actual"]).to_list()
    assert [record["bias"] for record in records[:3]] == pytest.approx(expected_biases)
    later_series = [record["series"] for record in records[3:] if record["stage"] == "final"]
    assert {"product": "7", "site": "0"} in later_series
    assert {"product": "7", "site": "1"} in later_series
    assert f"mainly in system: product {sums['product'][0]} ran " in report["verdict"][-1]


def test_bias_that_is_noise_or_has_ended_is_not_lasting():
    table = SIMULATION["simulate_snapshots"](0, 0, 0)
    has_ended = (pl.col("sku") < 10) & (pl.col("period") < 8)
    table = table.with_columns(pl.col("forecast") * (1 + 2 * has_ended))
    assert run_improve(table)["sections"]["corrections"] == []


@pytest.mark.parametrize(
    ("slice_key", "is_exact"),
    [({"period": "9"}, pl.col("period") == 9), ({"band": "C"}, pl.col("forecast") < 40)],
)
def test_slice_that_was_not_known_in_advance_gets_no_advice(slice_key, is_exact):
    table = SIMULATION["simulate_snapshots"](0, 0, 0)
    table = table.with_columns(other=pl.when(is_exact).then("actual").otherwise(1000))
    report = run_improve(
        table, forecast=["forecast", "other"], candidate="forecast", by=list(slice_key)
    )
    assert get_remedies(report, **slice_key)["mean"]["low"] > 0
    assert not any(text.startswith("In ") for text in report["verdict"])
    assert any("not known in advance" in text for text in report["verdict"])


def test_remedies_are_shown_in_words_and_keep_their_identifiers_in_json():
    report = fcaudit.improve(make_snapshots(0), stages="system,final")
    assert "drop_overrides" in get_remedies(report.to_dict())
    assert "Drop overrides" in str(report)
    assert "drop_overrides" not in str(report)


def test_remedy_is_advised_only_where_a_bias_lasts():
    assert SIMULATION["measure_advice_percent"](0, 0.15, 12) <= 100 / 12
    assert SIMULATION["measure_advice_percent"](0.25, 0, 5) == 100


def test_score_advises_a_correction_only_if_the_replay_supports_it():
    table = SIMULATION["simulate_snapshots"](0, 0, 0)
    for factor, is_advised in ((1.4, True), (1 + 1.5 * (pl.col("cutoff") < 4), False)):
        findings = run_score(table.with_columns(pl.col("forecast") * factor))["findings"]
        (message,) = (finding["message"] for finding in findings if finding["code"] == "biased")
        assert ("Correct the level" in message) == is_advised


def test_remedy_that_wins_by_bias_says_so():
    table = SIMULATION["simulate_snapshots"](0, 0, 0)
    is_sale = (pl.col("period") + pl.col("sku")) % 4 == 0
    table = table.with_columns(actual=4 * pl.col("actual") * is_sale, zero=0.0)
    assert "by biasing the forecast" in run_improve(table, candidate="forecast")["verdict"][0]


def test_error_of_two_crossed_attributes_is_found():
    parts = [SIMULATION["simulate_snapshots"](seed, 0, 0) for seed in range(3)]
    table = pl.concat(
        part.with_columns(pl.col("sku") + 60 * index) for index, part in enumerate(parts)
    ).with_columns(
        desk=pl.format("d{}", pl.col("sku") % 2), category=pl.format("c{}", pl.col("sku") % 3)
    )
    assert run_improve(table)["sections"]["error_slices"] == []
    is_planted = pl.col("sku") % 6 == 0
    noise = 0.9 * (2 * (pl.col("cutoff") % 2) - 1) * is_planted
    report = run_improve(table.with_columns(pl.col("forecast") * (1 + noise)))
    assert [item["slice"] for item in report["sections"]["error_slices"]] == [
        {"desk": "d0", "category": "c0"}
    ]
    assert "error-concentrated" in get_finding_codes(report)


@pytest.mark.parametrize(
    ("offset", "noise", "is_found"), [(1, 1, True), (-1, 1, True), (1, 0, False), (0, 9, False)]
)
def test_timing_shift_is_found_unless_the_forecast_is_naive(offset, noise, is_found):
    actuals = [100 + 37 * week % 61 for week in range(30)]
    forecast = [actuals[(week - offset) % 30] + noise for week in range(30)]
    codes = get_finding_codes(run_score(make_weekly_series(actuals, forecast=forecast)))
    assert ("timing-shift" in codes) == is_found


def test_too_few_origins_are_refused_with_the_number_needed():
    table = make_snapshots(0).filter(pl.col("cutoff") < 3)
    assert "at least 4 origins" in capture_input_error(table, run_improve)
    assert "--lag 1" in capture_input_error(table.filter(cutoff=0).drop("cutoff"), run_improve)
