"""The scope of a figure, and the wording of the part that differs from the headline's scope."""

from dataclasses import dataclass

from fcaudit.base.lag_labels import format_lags


@dataclass(frozen=True)
class Scope:
    """The model, the inclusive range of periods and the lags that a figure covers.

    `model` is null for a figure about the data, and `lags` is empty if none were selected.
    """

    model: str | None
    first_period: str
    last_period: str
    lags: tuple[int, ...] = ()


@dataclass(frozen=True)
class Statement:
    """One or more sentences whose figures share `scope`."""

    text: str
    scope: Scope


def format_statement(statement: Statement, headline: Scope) -> str:
    """Return the text of `statement`, after the parts of its scope that differ from `headline`.

    A model or a range of periods that the text names is not repeated.
    """
    text, scope = statement.text, statement.scope
    parts = []
    if scope.model not in (None, headline.model) and str(scope.model) not in text:
        parts.append(f"for {scope.model}")
    periods = (scope.first_period, scope.last_period)
    are_periods_named = all(f"in {period}" in text for period in periods)
    if periods != (headline.first_period, headline.last_period) and not are_periods_named:
        if scope.first_period == scope.last_period:
            parts.append(f"in {scope.first_period}")
        else:
            parts.append(f"from {scope.first_period} to {scope.last_period}")
    if scope.lags and scope.lags != headline.lags:
        parts.append(f"at {format_lags(scope.lags)}")
    if not parts:
        return text
    prefix = " ".join(parts)
    return f"{prefix[0].upper()}{prefix[1:]}: {text}"
