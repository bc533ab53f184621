"""Parsing of gate checks."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcaudit.base.errors import InputError
from fcaudit.rules.checks import parse_checks

VALID_CHECKS = [
    "wape<=25%",
    "abs(bias)<5.5%",
    "mae[band=A]<=3",
    "change(wape)<=-0.5pp",
    "coverage>=99%",
]
TOKENS = [
    *("wape", "mae", "abs(", "change(", ")", "(", "[", "]", "band=A", ",", "<=", ">", "=", "=="),
    *("%", "pp", "25", "nan", "inf", "1e999", "-", ".", " ", " or ", "\n", "\0", "٣"),
    "__import__('os')",
]
# The grammar of a check without whitespace and selectors, written independently of the parser.
GRAMMAR_PATTERN = re.compile(
    r"([a-z_]+|(abs|change)\([a-z_]+\)|(abs\(change|change\(abs)\([a-z_]+\)\))"
    r"[<>]=?[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?(%|pp)?"
)


@st.composite
def generate_mutated_check(draw):
    text = draw(st.sampled_from(VALID_CHECKS))
    start = draw(st.integers(0, len(text)))
    end = min(start + draw(st.integers(0, 3)), len(text))
    return text[:start] + draw(st.sampled_from(["", *TOKENS])) + text[end:]


@settings(max_examples=1500)
@given(st.text() | st.lists(st.sampled_from(TOKENS)).map("".join) | generate_mutated_check())
def test_arbitrary_text_raises_input_error_or_matches_grammar(text):
    try:
        (check,) = parse_checks([text])
    except InputError as error:
        assert error.hint
        return
    assert GRAMMAR_PATTERN.fullmatch(re.sub(r"(?s)\[.+=.+\]|\s", "", text.lower()))
    assert math.isfinite(check.limit)
    assert (check.unit in ("percent", "points")) == text.rstrip().lower().endswith(("%", "pp"))


def test_nested_check_is_parsed_into_functions_grain_and_slice():
    (check,) = parse_checks(["change(abs(bias[grain=a,b-week, store='x, y=z']))<0.5pp"])
    assert (check.functions, check.metric_id, check.limit) == (("change", "abs"), "bias", 0.5)
    assert (check.grain, check.slice) == ("a,b-week", ("store", "x, y=z"))


def test_text_after_a_long_run_of_spaces_is_not_ignored():
    with pytest.raises(InputError):
        parse_checks(["beats(wape)" + " " * 1000 + "junk"])
