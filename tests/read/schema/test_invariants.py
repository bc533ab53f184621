"""Each invariant of schema inference, on a small table with a known reading."""

import pytest
from helpers import capture_input_error, get_score, run_score, write_text_file

import fcaudit
from fcaudit.read.schema.profile import TableProfile
from fcaudit.workflow.option_trials import search_option_choices

ACTUALS = [100, 140, 90, 160, 120, 180, 110, 150, 95, 170]


def build_table(header, format_rows):
    """Return CSV text with the rows `format_rows(month, actual)` for each of ACTUALS."""
    rows = [
        row
        for month, actual in enumerate(ACTUALS, 1)
        for row in format_rows(f"2026-{month:02}", actual)
    ]
    return "\n".join([header, *rows]) + "\n"


def test_label_that_first_changes_after_the_sample_is_no_id():
    rows = [
        f"{day},s{shop},{100 + shop},110,{'fit' if day < 90 else 'test'}"
        for day in range(100)
        for shop in range(30)
    ]
    report = run_score("\n".join(["day,shop,actual,forecast,stage", *rows]))
    assert (report["columns"]["ids"], get_score(report)["series"]) == (["shop"], 30)


def test_integer_code_that_first_changes_after_the_sample_is_an_id():
    rows = [
        f"{meter},{day},{meter + day % 7},{meter + 3}" for meter in (40, 70) for day in range(1500)
    ]
    report = run_score("\n".join(["lcl,day,actual,forecast", *rows]))
    assert report["columns"]["ids"] == ["lcl"]


def test_version_that_changes_over_time_is_neither_id_nor_model():
    table = build_table(
        "month,version,actual,forecast",
        lambda month, actual: [f"{month},v{int(month > '2026-05')},{actual},{1.1 * actual}"],
    )
    for options in ({}, {"forecast": "forecast"}):
        score = get_score(run_score(table, **options))
        assert (score["points"], score["wape"]) == (10, pytest.approx(10))


def test_scenario_beside_models_is_refused_with_working_choices():
    table = build_table(
        "month,model,case,actual,forecast",
        lambda month, actual: [
            f"{month},{model},{case},{actual},{factor * actual}"
            for model in "ab"
            for case, factor in (("low", 0.9), ("high", 1.3))
        ],
    )
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table)
    wapes = [
        get_score(run_score(table, **choice))["wape"]
        for choice in exception_info.value.option_choices
    ]
    assert wapes == pytest.approx([30, 10, 20])


def test_end_of_interval_and_load_time_are_ignored():
    table = build_table(
        "loaded_at,period_end,period_start,actual,forecast",
        lambda month, actual: [f"2027-01-01 00:{month[5:]},{month}-28,{month}-01,{actual},100"],
    )
    columns = run_score(table)["columns"]
    assert (columns["date"], columns["other_roles"]) == ("period_start", {})


@pytest.mark.parametrize(
    "header",
    ["Monat,Istmenge,Absatzprognose", "mois,RÉALISÉ,prevision", "年月,実績数量,需要予測"],
)
def test_names_are_known_in_compounds_and_without_accents(header):
    columns = run_score(build_table(header, lambda month, y: [f"{month},{y},{y + 9}"]))["columns"]
    assert [columns["date"], columns["actual"], *columns["models"]] == header.split(",")


def test_forecasts_of_other_columns_are_set_aside():
    table = build_table(
        "month,tea,jam,tea_pred,jam_pred", lambda m, y: [f"{m},{y},{y + 20},{1.1 * y},{y + 25}"]
    )
    assert "--actual" in capture_input_error(table)
    assert run_score(table, actual="tea")["columns"]["models"] == ["tea_pred"]


def test_absurd_guessed_forecast_is_refused_unless_named():
    table = build_table("month,actual,x", lambda month, y: [f"{month},{y},{y % 3 + 1}"])
    assert "tenfold" in capture_input_error(table)
    assert get_score(run_score(table, forecast="x"))["wape"] > 90


def test_saved_reading_ignores_new_columns():
    table = build_table(
        "month,sku,run,actual,old,new", lambda m, y: [f"{m},a,r1,{y},{y + 5},{y - 5}"]
    )
    roles = {"actual": "actual", "forecast": "old", "date": "month", "id": "sku"}
    columns = run_score(write_text_file("t.csv", table), inference="off", **roles)["columns"]
    assert (columns["ids"], columns["models"]) == (["sku"], ["old"])


def test_clean_table_with_unselected_integer_columns_is_not_scanned(monkeypatch):
    rows = [
        f"s{sku},{day},{sku + day},{day + 3},{sku + 2 * day},{7 * sku + day}"
        for sku in range(20)
        for day in range(100)
    ]
    path = write_text_file("t.csv", "\n".join(["sku,day,actual,stat,consensus,x", *rows]))
    monkeypatch.setattr(TableProfile, "load_rows", lambda *_: pytest.fail("The table was scanned"))
    assert run_score(path, forecast="stat")["columns"]["ids"] == ["sku"]


def test_description_that_first_changes_after_the_sample_is_no_id():
    rows = [
        f"s{sku},{day},{100 + day},110,kind {sku % 3},{'late' if (sku, day) == (19, 99) else 'due'}"
        for sku in range(20)
        for day in range(100)
    ]
    report = run_score("\n".join(["sku,day,actual,forecast,kind,status", *rows]))
    assert report["columns"]["ids"] == ["sku", "kind"]


def compute_first_choice_wape(table):
    """Return the WAPE of `table` with the first option choice of the error that it raises."""
    with pytest.raises(fcaudit.InputError) as exception_info:
        run_score(table)
    path = write_text_file("first_choice.csv", table)
    results = search_option_choices(exception_info.value, "score", [path], {})
    return get_score(run_score(table, **results.successes[0].overrides))["wape"]


def test_code_at_the_level_of_the_actual_is_asked_about():
    table = build_table(
        "month,line,description,actual,forecast",
        lambda month, y: [
            f"{month},{line},{name},{y + line},{1.1 * (y + line)}"
            for line, name in ((120, "Standard"), (260, "Premium"))
        ],
    )
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_actual_that_depends_on_the_lag_is_refused_with_a_working_choice():
    table = build_table(
        "month,horizon,actual,forecast",
        lambda month, y: [f"{month},{lag},{lag * y},{1.1 * lag * y}" for lag in (1, 2)],
    )
    assert "differs from lag to lag" in capture_input_error(table)
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_variable_with_its_own_actuals_is_an_id():
    table = build_table(
        "month,variable,actual,forecast",
        lambda month, y: [f"{month},gdp,{y},{1.1 * y}", f"{month},cpi,{y + 7},{1.1 * (y + 7)}"],
    )
    report = run_score(table)
    assert (report["columns"]["ids"], get_score(report)["wape"]) == (
        ["variable"],
        pytest.approx(10),
    )


@pytest.mark.parametrize("bounds", ["y_low,y_high", "limite_inferior,limite_superior", "min,max"])
def test_bounds_that_enclose_a_forecast_are_no_models(bounds):
    table = build_table(
        f"month,actual,y_pred,{bounds}", lambda m, y: [f"{m},{y},{y + 5},{y - 10},{y + 20}"]
    )
    assert run_score(table)["columns"]["models"] == ["y_pred"]


def test_first_choice_of_actual_is_the_column_closest_to_a_forecast():
    table = build_table(
        "month,rain,wind,cases,pred_a,pred_b,pred_c",
        lambda m, y: [f"{m},{y % 7},{9 * y},{y},{1.1 * y},{y / 900},{y / 800}"],
    )
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_first_choice_of_actual_is_the_key_figure_that_is_no_forecast():
    table = build_table(
        "month,kind,value", lambda m, y: [f"{m},admissions,{y}", f"{m},prophet,{1.1 * y}"]
    )
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_unnamed_column_among_many_features_is_asked_about():
    table = build_table(
        "month,actual,forecast,smooth,x1,x2,x3,x4",
        lambda m, y: [f"{m},{y},{1.1 * y},{y + y % 7}" + f",{9000.5 - y}" * 4],
    )
    assert "could be a forecast" in capture_input_error(table)
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_percentiles_are_no_period_columns():
    table = "site,calls,predicted_calls,p10,p90\na,100,110,90,130\nb,200,220,150,260\n"
    assert get_score(run_score(table))["wape"] == pytest.approx(10)


def test_weeks_with_the_prefix_s_are_read():
    report = run_score("periodo,real,previsto\n2026-S01,100,110\n2026-S02,100,110\n")
    assert report["span"]["first"] == "2026-W01"


def test_constant_is_a_model_only_if_named_as_one():
    table = build_table("month,gamma,ets,actual,forecast", lambda m, y: [f"{m},2,2,{y},{1.1 * y}"])
    columns = run_score(table)["columns"]
    assert columns["models"] == ["ets", "forecast"]
    assert columns["reasons"]["gamma"] == "it does not follow the actual"


def test_method_is_a_model_despite_other_words_in_its_name():
    table = build_table(
        "month,summer,actual,no_change,price_only_ridge,ets_summer",
        lambda m, y: [f"{m},{int(y > 150)},{y},0,{y + 4},{y - 6}"],
    )
    assert run_score(table)["columns"]["models"] == ["no_change", "price_only_ridge", "ets_summer"]


def test_start_of_the_target_interval_is_the_period():
    table = build_table(
        "target_end,target_start,actual,forecast", lambda m, y: [f"{m}-28,{m}-01,{y},{y + 5}"]
    )
    assert run_score(table)["columns"]["date"] == "target_start"


def test_time_of_day_without_a_date_is_suggested_as_an_id():
    table = "site,hora,actual,forecast\na,12:15,100,110\na,12:30,200,220\n"
    assert compute_first_choice_wape(table) == pytest.approx(10)


@pytest.mark.parametrize("label_format", ["T{}-2026", "2026-T{}"])
def test_quarters_with_the_prefix_t_are_read(label_format):
    rows = [f"{label_format.format(quarter)},100,110" for quarter in (1, 2)]
    report = run_score("\n".join(["trimestre,reel,prevision", *rows]))
    assert (report["span"]["first"], report["span"]["last"]) == ("2026-Q1", "2026-Q2")


def test_named_forecast_at_another_scale_is_asked_about():
    table = build_table(
        "month,actual,fc_tmax,ridge", lambda m, y: [f"{m},{50 * y},{y % 30},{55 * y}"]
    )
    assert compute_first_choice_wape(table) == pytest.approx(10)


def test_smoothing_parameters_are_no_quantiles():
    table = build_table("month,actual,ses_0.2,ses_0.8", lambda m, y: [f"{m},{y},{y + 9},{y - 4}"])
    assert run_score(table)["columns"]["models"] == ["ses_0.2", "ses_0.8"]


def test_weak_baseline_with_a_date_word_is_a_model():
    actuals = [100 + 37 * day % 101 for day in range(200)]
    rows = [
        f"{day},{y},{y + 3},{round(0.3 * y) + 55 + 53 * day * day % 103}"
        for day, y in enumerate(actuals)
    ]
    report = run_score("\n".join(["day,actual,ets,same_time_before", *rows]))
    assert report["columns"]["models"] == ["ets", "same_time_before"]
