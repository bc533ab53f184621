"""Student's t critical values, compared with SciPy."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import mpmath
import pytest
from scipy import stats

from fcaudit.base.statistics import ALPHA, compute_t_critical_value

compute_uncached_value = compute_t_critical_value.__wrapped__


def make_random_cases(count):
    """Return pairs of degrees of freedom and comparison count, each log-uniform."""
    rng = random.Random(26)
    return [
        (10 ** rng.uniform(0, rng.choice([2, 9])), round(10 ** rng.uniform(0, 6)))
        for _ in range(count)
    ]


def assert_agrees_with_scipy(cases):
    for degrees_of_freedom, comparison_count in cases:
        expected = -stats.t.ppf(ALPHA / comparison_count / 2, degrees_of_freedom)
        value = compute_uncached_value(degrees_of_freedom, comparison_count)
        assert value == pytest.approx(expected, rel=1e-9), (degrees_of_freedom, comparison_count)


def test_random_arguments_agree_with_scipy():
    assert_agrees_with_scipy(make_random_cases(600))


def test_extreme_arguments_agree_with_scipy():
    degrees_of_freedom = [1, 1 + 1e-12, 1.5, 2, 3, 4, 30, 1000, 1e9, 1e300, math.inf]
    assert_agrees_with_scipy(product(degrees_of_freedom, [1, 2, 10**6, 10**12]))


def test_arguments_below_one_count_as_one():
    assert compute_t_critical_value(0.2, 0) == compute_t_critical_value(1, 1)


def test_nan_degrees_of_freedom_give_nan():
    assert math.isnan(compute_t_critical_value(math.nan))


def test_global_mpmath_precision_is_neither_used_nor_changed():
    with mpmath.workprec(10):
        assert_agrees_with_scipy([(7.5, 3)])
        assert mpmath.mp.prec == 10


def test_concurrent_calls_give_sequential_results():
    cases = make_random_cases(100)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda case: compute_uncached_value(*case), cases))
    assert values == [compute_uncached_value(*case) for case in cases]
