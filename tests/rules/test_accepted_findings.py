"""The `accept` setting: matching, expiry, validation and display."""

from datetime import date, timedelta

import pytest
from helpers import capture_input_error, run_gate, write_text_file

from fcaudit.report.results import Finding
from fcaudit.rules.accepted_findings import mark_accepted_findings
from fcaudit.settings.acceptances import parse_accept_entries

TABLE = "sku,month,actual,old,new\n" + "".join(
    f"s{sku},2025-{month:02},{80 + sku * month},{105 + sku * month},{99 + sku * month + month}\n"
    for sku in range(8)
    for month in range(1, 7)
)
ENTRY = {"code": "biased", "model": "new", "until": "2999-12-31", "reason": "Launch buffer"}


@pytest.mark.parametrize(("candidate", "is_passed"), [("new", True), ("old", False), (None, False)])
def test_finding_on_several_models_is_accepted_only_for_named_model(candidate, is_passed):
    report = run_gate(TABLE, fail_on="biased", candidate=candidate, accept=[ENTRY])
    assert report["passed"] is is_passed


@pytest.mark.parametrize(("day_offset", "is_accepted"), [(-1, True), (0, True), (1, False)])
def test_until_is_inclusive(day_offset, is_accepted):
    (entry,) = parse_accept_entries(ENTRY | {"until": date(2026, 3, 31)})
    today = date(2026, 3, 31) + timedelta(day_offset)
    assert entry.accepts_finding("biased", "NEW", today=today) is is_accepted


def test_series_entry_matches_only_that_series():
    (entry,) = parse_accept_entries(ENTRY | {"series": {"sku": 17}})
    assert entry.accepts_finding("biased", "new", series={"sku": "17", "store": "a"})
    assert not entry.accepts_finding("biased", "new", series={"sku": "18"})
    assert not entry.accepts_finding("biased", "new")


def test_every_slice_of_finding_must_be_accepted():
    evidence = {"new": [{"slice": {"desk": "north"}}, {"slice": {"desk": "south"}}]}
    finding = Finding("stage-hurts", "warning", None, ["new"], "", evidence)
    entries = parse_accept_entries(
        [ENTRY | {"code": "stage-hurts", "slice": f"desk={desk}"} for desk in ("north", "south")]
    )
    assert not mark_accepted_findings([finding], entries[:1])[0].is_accepted()
    assert mark_accepted_findings([finding], entries)[0].is_accepted()


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"code": "biassed"}, "no finding 'biassed'"),
        ({"until": "soon"}, "takes a date"),
        ({"reason": " "}, "needs 'reason'"),
        ({"modle": "new"}, "unknown key 'modle'"),
        ({"slice": 3}, "table of values"),
    ],
)
def test_invalid_entry_raises_input_error(override, expected):
    assert expected in capture_input_error(TABLE, accept=[ENTRY | override])


@pytest.mark.parametrize(
    "format_name", ["table", "json", "markdown", "html", "junit", "prometheus", "summary"]
)
def test_format_shows_reason(cli, format_name):
    write_text_file("table.csv", TABLE)
    write_text_file(
        "fcaudit.toml", '[[accept]]\ncode = "biased"\nuntil = 2999-12-31\nreason = "Prebuild"\n'
    )
    result = cli(f"gate table.csv --fail-on biased --format {format_name}")
    assert result.status == 0
    assert "Prebuild" in result.out
