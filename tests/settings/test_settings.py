"""Validation of `Settings`."""

from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest

from fcaudit.base.errors import InputError
from fcaudit.settings.parsers import BandRule
from fcaudit.settings.settings import Settings


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("grain", "sku-week", ("sku-week",)),
        ("grain", None, ()),
        ("rank_by", None, "wape"),
        ("lag", 2, "2"),
        ("lags", "1,3", (1, 3)),
        ("season", "52", 52),
        ("season", "cycle", "cycle"),
        ("lead_time", 1.5, 2),
        ("week_start", "SUN", "sunday"),
        ("bands", "units:1,10", BandRule((1.0, 10.0), is_in_units=True)),
        ("details", Path("d.csv"), "d.csv"),
    ],
)
def test_value_is_coerced_by_constructor_and_replace(name, value, expected):
    settings = Settings(**{name: value})
    assert getattr(settings, name) == expected
    assert replace(Settings(), **{name: value}) == settings == replace(settings)


@pytest.mark.parametrize(
    ("keywords", "problem", "hint"),
    [
        ({"top": "-1"}, "--top cannot be '-1'.", "It takes a whole number, 0 or more."),
        ({"season": True}, "--season cannot be True.", "It takes one word or number."),
        ({"from_": ["a"]}, "--from cannot be ['a'].", "It takes one word or number."),
        ({"average": "serie"}, "--average cannot be 'serie'.", "Did you mean 'series'?"),
        ({"allow": "leak"}, "--allow cannot be 'leak'.", "Did you mean 'leakage'?"),
        ({"grian": None}, "Unknown option 'grian'.", "Did you mean 'grain'?"),
        ({"stages": "a,A"}, "--stages needs two or more different stages.", "List them in order"),
        ({"stages": "a"}, "--stages needs two or more different stages.", "List them in order"),
        ({"service_level": 95}, "--service-level needs a lead time.", "Give --lead-time"),
    ],
)
def test_invalid_keyword_raises_input_error(keywords, problem, hint):
    with pytest.raises(InputError) as error_info:
        Settings(**keywords)
    assert error_info.value.problem == problem
    assert error_info.value.hint.startswith(hint)


def test_us_week_numbering_starts_week_on_sunday():
    assert Settings(week_numbering="us").week_start == "sunday"


def test_assignment_raises_frozen_instance_error():
    with pytest.raises(FrozenInstanceError):
        Settings().top = 1
