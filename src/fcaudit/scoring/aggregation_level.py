"""The terms of one aggregation level, and the subexpressions that they share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from fcaudit.engine import Aggregate, get_root_columns


class FrozenPlanError(RuntimeError):
    """A sum was registered after the pass that would have computed it."""


class _Subexpression(NamedTuple):
    """An aliased `expression`, which reads the columns `inputs`."""

    expression: pl.Expr
    inputs: set[str]
    depth: int  # It reads only subexpressions of a smaller depth.


class AggregationLevel:
    """The terms to sum at one level. Each gets a unique column name that starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.terms: dict[str, pl.Expr] = {}
        self.aggregates: dict[str, Aggregate] = {}  # The engine's aggregate for each term.
        self.is_frozen = False
        self._prefix = prefix
        self._term_names: dict[bytes, str] = {}
        self._subexpression_names: dict[bytes, str] = {}
        self._subexpressions: dict[str, _Subexpression] = {}

    def register_sum(self, term: pl.Expr) -> pl.Expr:
        """Register `term` to be summed for each series, and return the column of its sum."""
        name = self._register_term(term)
        self.aggregates[name] = "sum"
        return pl.col(name)

    def register_total(self, term: pl.Expr) -> pl.Expr:
        """Do `register_sum` for a `term` that is read only as a grand total, which is cheaper."""
        name = self._register_term(term)
        self.aggregates.setdefault(name, "total")
        return pl.col(name)

    def register_subexpression(self, expression: pl.Expr) -> pl.Expr:
        """Return a column that holds `expression`, for several terms to read.

        Polars would evaluate a nested subexpression again for each term.
        """
        names, subexpressions = self._subexpression_names, self._subexpressions
        key = self._compute_registration_key(expression)
        name = names.setdefault(key, f"{self._prefix}part {len(names)}")
        if name not in subexpressions:
            inputs = get_root_columns([expression])
            depths = (subexpressions[root].depth for root in inputs if root in subexpressions)
            depth = max(depths, default=0) + 1
            subexpressions[name] = _Subexpression(expression.alias(name), inputs, depth)
        return pl.col(name)

    def add_subexpression_columns(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Return `frame` with a column for each subexpression."""
        return self._add_subexpressions(frame, self._subexpressions)

    def add_term_columns(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Return `frame` with a column for each subexpression and each term."""
        return self.add_subexpression_columns(frame).with_columns(**self.terms)

    def select_columns(self, frame: pl.LazyFrame, columns: Mapping[str, pl.Expr]) -> pl.LazyFrame:
        """Return only `columns` of `frame`, computing only the subexpressions that they read.

        The size of the plan then depends on `columns`, and not on the number of models.
        """
        required_names: set[str] = set()
        pending_names = list(get_root_columns(columns.values()))
        while pending_names:
            name = pending_names.pop()
            if name not in required_names and name in self._subexpressions:
                pending_names += self._subexpressions[name].inputs
            required_names.add(name)
        source_names = {name for name in required_names if name not in self._subexpressions}
        inputs = frame.select(sorted(source_names))
        terms = self._add_subexpressions(inputs, sorted(required_names - source_names))
        return terms.select(**columns)

    def _add_subexpressions(self, frame: pl.LazyFrame, names: Iterable[str]) -> pl.LazyFrame:
        expressions_by_depth = defaultdict(list)
        for name in names:
            subexpression = self._subexpressions[name]
            expressions_by_depth[subexpression.depth].append(subexpression.expression)
        for depth in sorted(expressions_by_depth):
            frame = frame.with_columns(expressions_by_depth[depth])
        return frame

    def _register_term(self, term: pl.Expr) -> str:
        key = self._compute_registration_key(term)
        name = self._term_names.setdefault(key, f"{self._prefix}{len(self._term_names)}")
        self.terms.setdefault(name, term)
        return name

    def _compute_registration_key(self, expression: pl.Expr) -> bytes:
        """Return a key that is equal for equal expressions. Raise FrozenPlanError if frozen."""
        if self.is_frozen:
            raise FrozenPlanError(
                f"Cannot register {expression} after the plan is frozen. Register it while "
                "planning, and keep the returned column."
            )
        return expression.meta.serialize()
