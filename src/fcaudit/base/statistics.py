"""Quantiles of the normal and Student's t distributions, and arithmetic that may overflow.

The t distribution comes from mpmath, which imports in 0.05 s. SciPy would add 0.3 s to an audit.
"""

import math
import threading
from collections.abc import Collection
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

lazy import mpmath

ALPHA = 0.05
# Beyond this, t quantiles equal normal quantiles to ten digits.
MAX_DEGREES_OF_FREEDOM = 1e12
# Enough to compute a tail probability of 1e-15 as the complement of a probability near 1.
PRECISION_BITS = 100
# Newton's method stops after a step this small in log t. The remaining error is below its square.
STEP_TOLERANCE = 1e-6

# mpmath changes the precision of a context while it computes.
_CONTEXT_LOCK = threading.Lock()


def replace_non_finite(value: float | None) -> float | None:
    """Return `value`, or None if it is infinite or NaN, as the result of an overflow is."""
    return value if value is not None and math.isfinite(value) else None


def square(value: float) -> float:
    """Return `value` squared. An overflow gives infinity, where `**` raises OverflowError."""
    return value * value


def compute_mean(values: Collection[float]) -> float:
    """Return the mean of `values`. An overflow gives infinity, where `fmean` raises an error."""
    return sum(values) / len(values)


def compute_normal_quantile(level: float) -> float:
    """Return the standard normal quantile at `level`, which must be in (0, 1)."""
    return NormalDist().inv_cdf(level)


@lru_cache(maxsize=1 << 16)
def compute_t_critical_value(degrees_of_freedom: float, comparison_count: int = 1) -> float:
    """Return the two-sided critical value of Student's t at ALPHA / `comparison_count`.

    With this Bonferroni correction, the probability that any of the comparisons exceeds the value
    by chance is at most ALPHA. `degrees_of_freedom` may be fractional. Arguments below 1 count
    as 1.
    """
    if math.isnan(degrees_of_freedom):
        return math.nan
    with _CONTEXT_LOCK:
        return _invert_t_tail_probability(
            ALPHA / max(comparison_count, 1),
            min(max(degrees_of_freedom, 1), MAX_DEGREES_OF_FREEDOM),
        )


@cache
def _get_mpmath_context() -> Any:
    """Return a private context, so that the global `mpmath.mp` is neither read nor changed."""
    context = mpmath.MPContext()
    context.prec = PRECISION_BITS
    return context


def _compute_t_tail_probability(t: float, degrees_of_freedom: float) -> float:
    """Return P(|T| > `t`), which is a regularized incomplete beta function."""
    context = _get_mpmath_context()
    t_squared = context.mpf(t) ** 2
    x = degrees_of_freedom / (degrees_of_freedom + t_squared)
    # The function's series converges quickly only for an argument well below 1.
    if x < 0.5:
        return float(context.betainc(degrees_of_freedom / 2, 0.5, 0, x, regularized=True))
    return float(1 - context.betainc(0.5, degrees_of_freedom / 2, 0, 1 - x, regularized=True))


def _invert_t_tail_probability(probability: float, degrees_of_freedom: float) -> float:
    """Return the t for which P(|T| > t) is `probability`.

    log P is concave and decreasing in log t, so Newton's method converges monotonically from an
    upper bound. The bound is Wallace's (Annals of Mathematical Statistics 30, 1959).
    """
    log_beta = math.log(_get_mpmath_context().beta(degrees_of_freedom / 2, 0.5))

    @cache  # The residual and its derivative are evaluated at the same points.
    def compute_log_tail(log_t: float) -> float:
        return math.log(_compute_t_tail_probability(math.exp(log_t), degrees_of_freedom))

    def compute_log_tail_derivative(log_t: float) -> float:
        log_density = (
            -(degrees_of_freedom + 1) / 2 * math.log1p(math.exp(2 * log_t) / degrees_of_freedom)
            - math.log(degrees_of_freedom) / 2
            - log_beta
        )
        return -2 * math.exp(log_t + log_density - compute_log_tail(log_t))

    z = compute_normal_quantile(probability / 2)
    upper_bound = math.sqrt(degrees_of_freedom * math.expm1(z**2 / (degrees_of_freedom - 0.5)))
    log_root = _get_mpmath_context().findroot(
        lambda log_t: compute_log_tail(float(log_t)) - math.log(probability),
        math.log(upper_bound),
        solver="newton",
        df=lambda log_t: compute_log_tail_derivative(float(log_t)),
        tol=STEP_TOLERANCE,
        verify=False,  # Verification would cost one more evaluation of the tail.
    )
    return math.exp(log_root)
