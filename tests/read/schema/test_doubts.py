"""Weak evidence for a role gives a question with a working choice, and never a guess."""

import random

import polars as pl
import pytest
from helpers import get_score, run_score, write_text_file

import fcaudit
from fcaudit.workflow.option_trials import search_option_choices

ROW_COUNT = 60
MARKED_NAMES = ["predicted", "y_pred", "y_hat", "pronostico_arima", "Prévision", "预测值"]
METHOD_NAMES = ["arima", "ets", "lightgbm", "naive"]
UNKNOWN_NAMES = ["trm", "spot_rate", "Kestrel", "x1", "rolling_7", "rendimento_a1"]


def build_frame(seed):
    """Return weekly actuals as a random walk, and the generator that drew them."""
    generator = random.Random(seed)
    actuals = [1000.0]
    for _ in range(ROW_COUNT - 1):
        actuals.append(round(actuals[-1] + generator.uniform(-40, 40), 2))
    return pl.DataFrame({"week": range(1, ROW_COUNT + 1), "actual": actuals}), generator


def list_choices(table, **options):
    """Return the option choices of the error that `table` raises with `options`."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table, **options)
    return [dict(choice) for choice in exception_info.value.option_choices]


def list_verified_choices(table):
    """Return the options of each trial that resolves the error of `table`, the likeliest first."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table)
    results = search_option_choices(exception_info.value, "score", [table], {})
    return [trial.overrides for trial in results.successes]


@pytest.mark.parametrize("seed", range(12))
def test_unnamed_column_beside_a_marked_forecast_is_asked_about(seed):
    frame, generator = build_frame(seed)
    forecast_name, other_name = generator.choice(MARKED_NAMES), generator.choice(UNKNOWN_NAMES)
    columns = {
        forecast_name: 1.1 * pl.col("actual"),
        other_name: pl.col("actual").rolling_mean(3, min_samples=1) * generator.uniform(0.9, 1.1),
    }
    frame = frame.with_columns(**dict(generator.sample(list(columns.items()), 2)))
    first_choice, second_choice = list_choices(frame)
    assert first_choice == {"forecast": [forecast_name]}
    assert set(second_choice["forecast"]) == {forecast_name, other_name}


@pytest.mark.parametrize("seed", range(8))
def test_earlier_actuals_beside_a_method_are_asked_about(seed):
    frame, generator = build_frame(seed)
    method_name, other_name = generator.choice(METHOD_NAMES), generator.choice(UNKNOWN_NAMES)
    earlier_actuals = pl.col("actual").shift(generator.randint(1, 7))
    frame = frame.with_columns(**{other_name: earlier_actuals, method_name: 1.1 * pl.col("actual")})
    assert list_choices(frame)[0] == {"forecast": [method_name]}


@pytest.mark.parametrize(
    "model_names",
    [
        ["forecast", "Marketing"],
        ["forecast", "v2"],
        ["arima", "Kestrel"],
        ["consensus", "Kestrel"],
        ["oak", "elm"],
        ["ForecastPro", "naive", "holt", "ets", "ARARMA"],
    ],
)
def test_level_suffices_where_nothing_suggests_other_data(model_names):
    frame, _ = build_frame(0)
    forecasts = {name: pl.col("actual") + 3.337 * n for n, name in enumerate(model_names, 1)}
    assert run_score(frame.with_columns(**forecasts))["columns"]["models"] == model_names


def test_unnamed_column_does_not_become_the_point_forecast_of_quantiles():
    frame, _ = build_frame(0)
    actual = pl.col("actual")
    frame = frame.with_columns(
        spot=actual + 7, q10=0.8 * actual, q50=1.1 * actual, q90=1.3 * actual
    )
    report = run_score(frame, **list_choices(frame)[0])
    assert get_score(report)["wape"] == pytest.approx(10)
    assert list(report["columns"]["quantiles"].values()) == [[0.1, 0.9]]


def test_parameter_with_the_name_of_a_method_is_asked_about():
    frame, _ = build_frame(0)
    frame = frame.with_columns(forecast=1.1 * pl.col("actual"), theta=0.5)
    assert list_choices(frame) == [{"forecast": ["forecast"]}, {"forecast": ["forecast", "theta"]}]


def test_target_precedes_its_earlier_value_among_the_choices_of_actual():
    frame, _ = build_frame(0)
    earlier_actuals = pl.col("actual").shift(1)
    frame = frame.select("week", now=earlier_actuals, alvo="actual", pred=earlier_actuals + 1)
    assert list_choices(frame) == [{"actual": "alvo"}, {"actual": "now"}]


def test_counts_with_an_unbiased_partner_precede_probabilities():
    generator = random.Random(0)
    rates = [generator.uniform(1, 6) for _ in range(200)]
    chances = [generator.uniform(0.2, 0.4) for _ in rates]
    frame = pl.DataFrame(
        {
            "goals": [round(rate + generator.uniform(-1, 1)) for rate in rates],
            "naive_draw": [0.3] * len(rates),
            "market_draw": chances,
            "elo_draw": [chance + 0.01 for chance in chances],
            "rate": rates,
        }
    )
    assert list_verified_choices(frame)[0] == {"actual": "goals", "forecast": ["rate"]}


def build_variants_table(variant_name="deep"):
    """Return two models with two variants each, whose errors are 10%, 20%, 30% and 40%."""
    frame, _ = build_frame(0)
    labels = [("oak", "0.1"), ("oak", variant_name), ("elm", "0.1"), ("elm", None)]
    return pl.concat(
        frame.with_columns(
            model=pl.lit(model),
            variant=pl.lit(variant, pl.String),
            forecast=(1 + index / 10) * pl.col("actual"),
        )
        for index, (model, variant) in enumerate(labels, 1)
    )


@pytest.mark.parametrize("variant_name", ["deep", "0.5"])
def test_two_columns_name_a_model(variant_name):
    table = build_variants_table(variant_name)
    assert list_choices(table)[0] == {"model": "model+variant"}
    report = run_score(table, model="model+variant")
    wapes = {name: get_score(report, name)["wape"] for name in report["columns"]["models"]}
    expected_wapes = {"oak (0.1)": 10, f"oak ({variant_name})": 20, "elm (0.1)": 30, "elm": 40}
    assert wapes == pytest.approx(expected_wapes)


def test_init_saves_a_model_of_two_columns(cli):
    build_variants_table().write_csv("t.csv")
    assert cli("init t.csv --model model+variant").status == 0
    assert len(cli("score t.csv --format json").json["columns"]["models"]) == 4


def test_one_restated_actual_does_not_turn_models_into_series():
    table = build_variants_table().filter(pl.col("variant") == "0.1").drop("variant")
    is_restated = (pl.col("week") == 5) & (pl.col("model") == "elm")
    table = table.with_columns(pl.col("actual") + 50 * is_restated).rename({"model": "approach"})
    with pytest.raises(fcaudit.InputError, match="two actuals"):
        run_score(table)


def test_origin_and_lag_without_a_period_give_a_working_choice():
    table = (
        "origin,horizon,actual,forecast\n2026-01,1,100,110\n2026-01,2,200,220\n2026-02,1,200,220"
    )
    score = get_score(run_score(table, **list_choices(table)[0]))
    assert (score["points"], score["wape"]) == (3, pytest.approx(10))


def test_row_index_of_the_origin_yields_to_its_date():
    table = """
        origin,origin_week,target_week,actual,forecast
        208,2026-01-04,2026-01-11,1000,1100
        209,2026-01-11,2026-01-18,2000,2200
    """
    assert run_score(table)["columns"]["other_roles"] == {"origin": "origin_week"}


@pytest.mark.parametrize("bounds", [("pred_05", "pred_95"), ("pred_l80", "pred_u80")])
def test_named_columns_that_enclose_a_forecast_are_its_bounds(bounds):
    frame, _ = build_frame(0)
    factors = {"pred": 1.1, bounds[0]: 0.9, bounds[1]: 1.2}
    frame = frame.with_columns(**{name: f * pl.col("actual") for name, f in factors.items()})
    assert run_score(frame)["columns"]["models"] == ["pred"]


def test_forecast_of_another_column_than_the_named_actual_is_asked_about():
    frame, _ = build_frame(0)
    price = pl.col("actual")
    frame = frame.select("week", actual_change=price.diff(), price=price, pred_price=1.1 * price)
    assert list_verified_choices(frame)[0] == {"actual": "price"}
    assert get_score(run_score(frame, actual="price"))["wape"] == pytest.approx(10)


def test_counter_with_a_forecast_word_at_the_level_of_the_actual_is_asked_about():
    frame, _ = build_frame(0)
    actual = pl.col("actual") / 250
    frame = frame.with_columns(actual, pred=1.1 * actual, forecast_step=pl.col("week") % 7 + 1)
    assert list_choices(frame)[0] == {"forecast": ["pred"]}


def test_forecasts_that_share_no_row_are_each_a_choice():
    table = "week,actual,pred_train,pred_test\n1,100,110,\n2,100,,120\n"
    assert list_choices(table) == [{"forecast": ["pred_train"]}, {"forecast": ["pred_test"]}]


def test_one_of_two_variant_columns_may_name_models_and_the_other_be_pooled():
    variants = build_variants_table().with_columns(pl.col("variant").replace("0.1", "flat"))
    table = pl.concat(variants.with_columns(run=pl.lit(run)) for run in ("early", "late"))
    choice = {"model": "model+variant", "id": ["run"]}
    assert choice in list_choices(table)
    assert get_score(run_score(table, **choice), "elm")["points"] == 2 * ROW_COUNT


def test_one_hot_columns_stored_as_text_add_no_series():
    frame, _ = build_frame(0)
    codes = [f"k{index}" for index in range(12)]
    table = frame.join(pl.DataFrame({"kind": codes}), how="cross").with_columns(
        *((pl.col("kind") == code).cast(pl.Int8).cast(pl.String).alias(code) for code in codes),
        actual=pl.col("actual") + pl.int_range(pl.len()),
        forecast=1000.5,
    )
    assert get_score(run_score(table))["series"] == len(codes)


def test_unnamed_columns_at_two_levels_with_external_actuals_are_asked_about():
    actuals = write_text_file("a.csv", "month,actual\n2026-01,100\n2026-02,200\n2026-03,150\n")
    table = "month,k,Kestrel\n2026-01,1,110\n2026-02,2,220\n2026-03,1,165\n"
    assert list_choices(table, actuals_from=actuals)[0] == {"forecast": ["Kestrel"]}


def test_load_time_does_not_displace_numbered_periods():
    table = """
        period,loaded_at,actual,forecast
        1,2026-01-05 02:00:01,100,110
        2,2026-01-05 02:00:02,200,220
    """
    assert run_score(table)["columns"]["date"] == "period"


@pytest.mark.parametrize(
    ("actual_name", "other_name"),
    [("actual", "lgbm_residual"), ("actual", "ets_price"), ("temp_actual", "temp_gfs")],
)
def test_close_column_that_only_a_word_rules_out_is_asked_about(actual_name, other_name):
    frame, _ = build_frame(0)
    columns = {"naive": 1.1 * pl.col("actual"), other_name: 1.05 * pl.col("actual")}
    frame = frame.with_columns(**columns).rename({"actual": actual_name})
    assert list_choices(frame) == [{"forecast": ["naive"]}, {"forecast": ["naive", other_name]}]


def test_residual_of_a_method_raises_no_question():
    frame, _ = build_frame(0)
    frame = frame.with_columns(lgbm=1.1 * pl.col("actual"), lgbm_residual=0.1 * pl.col("actual"))
    assert run_score(frame)["columns"]["models"] == ["lgbm"]


def test_uncorrelated_column_at_the_level_of_the_forecast_is_not_taken_for_the_actual():
    frame, generator = build_frame(0)
    noise = pl.Series([generator.uniform(900, 1100) for _ in range(ROW_COUNT)])
    frame = frame.select("week", x=noise, z=5 * pl.col("actual"), forecast=pl.col("actual"))
    assert {"actual": "z"} in list_choices(frame)


def test_sparse_text_column_with_a_model_word_is_neither_forecast_nor_id():
    rows = [
        f"{day},{model},{100 + day % 7},{110 + day % 7},{'ets' if model == 'best' else ''}"
        for model in ("naive", "best")
        for day in range(1500)
    ]
    report = run_score("\n".join(["day,model,actual,prediction,selected_model", *rows]))
    assert (report["columns"]["ids"], get_score(report, "best")["points"]) == ([], 1500)


def test_method_column_with_blanks_only_labels_rows():
    table = "week,method,actual,forecast\n1,,100,110\n2,ets,200,220\n"
    score = get_score(run_score(table))
    assert (score["points"], score["wape"]) == (2, pytest.approx(10))


@pytest.mark.parametrize("seed", range(4))
def test_bounds_that_seldom_cross_the_forecast_are_no_models(seed):
    frame, generator = build_frame(seed)
    crossing_week = generator.randint(1, ROW_COUNT)
    margin = pl.when(pl.col("week") == crossing_week).then(-5).otherwise(50)
    forecast = pl.col("actual") * 1.02
    frame = frame.with_columns(
        model_forecast=forecast,
        model_low_10pct=forecast - margin,
        model_high_90pct=forecast + margin,
    )
    assert run_score(frame)["columns"]["models"] == ["model_forecast"]


@pytest.mark.parametrize("seed", range(4))
def test_forecast_of_a_value_beside_a_pair_of_flags_gets_its_own_actual(seed):
    frame, generator = build_frame(seed)
    flags = {
        name: pl.Series([generator.randint(0, 1) for _ in range(ROW_COUNT)])
        for name in ("True Label", "Predicted Label")
    }
    frame = frame.rename({"actual": "Close"}).with_columns(
        (pl.col("Close") * 1.01).alias("Predicted Value"), **flags
    )
    assert {"actual": "Close", "forecast": ["Predicted Value"]} in list_verified_choices(frame)


def test_benchmark_near_zero_is_scored_beside_a_forecast_of_returns():
    frame, generator = build_frame(0)
    returns = pl.col("actual").diff().fill_null(1)
    noise = pl.Series([generator.uniform(-4, 4) for _ in range(ROW_COUNT)])
    frame = frame.with_columns(actual=returns, forecast=noise, benchmark=0.01)
    assert run_score(frame)["columns"]["models"] == ["forecast", "benchmark"]


def test_guessed_actual_of_a_joined_table_must_give_a_plausible_result():
    frame, _ = build_frame(0)
    forecasts = frame.select("week", arima=pl.col("actual") * 1.1)
    actuals = frame.select("week", (30 * pl.col("actual")).alias("销售额"), Orion="actual")
    with pytest.raises(fcaudit.InputError, match="differ tenfold"):
        run_score(forecasts, actuals_from=actuals)
    report = run_score(forecasts, actuals_from=actuals, actual="Orion")
    assert get_score(report, "arima")["wape"] == pytest.approx(10)
