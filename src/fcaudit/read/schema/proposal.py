"""The roles that options and column names propose, before any is verified on the rows."""

import re

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.titles import split_measure_and_period
from fcaudit.read.parse.vocabulary import has_name, has_word
from fcaudit.read.schema.period_choice import list_period_candidates
from fcaudit.read.schema.period_columns import MEASURE, PERIOD, WideColumns, detect_period_columns
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.schema.series_columns import SERIES_LABEL, detect_series_columns
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.source_table import SourceTable
from fcaudit.settings.requested_columns import get_explicit_role_names, get_measure_options

DATE_PART_ORDER = (None, "year", "quarter", "month", "week", "day", "hour", "clock")
COUNTER_PATTERN = r"^(1[0-8]\d\d|\d{1,3})$"  # Too small for a year or a serial date.
# A column with one of these names is a measure even if its values are text.
MEASURE_NAMES = (
    vocabulary.ACTUAL_NAMES | vocabulary.FORECAST_WORDS | vocabulary.GENERIC_VALUE_NAMES
) - {"target", "units", "model", "plan"}


def is_measure(column: Column) -> bool:
    """Return whether `column` could be an actual, a forecast, a price or a cost."""
    if column.value_type in ("numbers", "nothing"):
        return bool(column.name) and not column.date_part
    if column.value_type != "text":
        return False
    # Text under a measure's name is invalid data to report, not an id.
    is_forecast = vocabulary.is_forecast_like(column.name) and column.has_matching_value(r"^\W*\d")
    return is_forecast or has_name(column.name, MEASURE_NAMES)


class RoleProposer:
    """Proposes roles for the columns of `table`, which will be joined to `partner_columns`.

    Each `_take*` method removes the columns that it returns from the unassigned columns, so the
    order of the calls is the precedence of the roles: options first, then names.
    """

    def __init__(self, table: SourceTable, partner_columns: list[Column]) -> None:
        self._table, self._settings, self._partner_columns = table, table.settings, partner_columns
        self._header = [column.name for column in table.columns]
        requested_names = table.requested_key_names | get_explicit_role_names(table.settings)
        self._unassigned = [
            column
            for column in table.columns
            if not column.is_hidden or names.normalize_name(column.name) in requested_names
        ]

    def propose_roles(self) -> tuple[ColumnRoles, list[list[Column]], list[Column]]:
        """Return the roles, the candidates for the period, and the columns without a role.

        Raises InputError for an ambiguous name or an invalid option.
        """
        settings, purpose = self._settings, self._table.purpose
        measures = self._take_by_names(*get_measure_options(settings).values())
        value_columns = []
        if purpose != "attributes":
            value_columns = self._take_by_names(settings.actual, *settings.forecast)
        has_series = names.match_name(SERIES_LABEL, self._header)
        id_names = [name for name in settings.id if name != SERIES_LABEL or has_series]
        ids = [column for name in id_names if (column := self._take_explicit(name, "--id"))]
        if purpose == "attributes":
            attributes = [c for c in self._unassigned if c.name and c.value_type != "other"]
            return ColumnRoles(ids=ids, attributes=attributes, measures=measures), [], []

        # Taken early, because a name such as "lead" would otherwise be inferred as the lag.
        attributes = self._take_by_names(
            settings.dimension_options.get("lead_time"), settings.successor
        )
        date = self._take_explicit_parts(settings.date, "--date")
        date.sort(key=lambda column: DATE_PART_ORDER.index(column.date_part))
        origin = self._take_explicit(settings.origin, "--origin")
        lag = self._take_explicit(settings.lag, "--lag")
        model_parts = self._take_explicit_parts(settings.model, "--model")
        model = next(iter(model_parts), None)
        if len(model_parts) > 1:  # A virtual column, whose labels are combined on loading.
            model = Column(str(settings.model), "model", samples=[pl.Series(dtype=pl.String)])
        quantile = self._take_explicit(settings.quantile, "--quantile")
        quantile = quantile or self._take_explicit(settings.sample, "--sample")
        if self._table.is_inferred:
            origin = origin or self._take_origin()
            lag = lag or self._take_numeric_key(vocabulary.LAG_NAMES, "lag")
            quantile = quantile or self._take_numeric_key(vocabulary.QUANTILE_NAMES, "quantile")

        wide_columns, period_candidates = None, []
        if not date and not value_columns:
            columns = self._take(detect_period_columns(self._unassigned))
            headers = [split_measure_and_period(column.name) for column in columns]
            wide_columns = WideColumns.from_headers(columns, PERIOD, headers)
        if not date and not wide_columns and self._table.is_inferred:
            period_candidates = list_period_candidates(self._unassigned, self._partner_columns)
            self._take([column for candidate in period_candidates for column in candidate])
        if not wide_columns and not value_columns:
            wide_columns = detect_series_columns(self._unassigned, self._partner_columns, purpose)
            self._take(wide_columns.columns if wide_columns else [])
        if not wide_columns and len(id_names) < len(settings.id):
            self._take_explicit(SERIES_LABEL, "--id")  # Raises, since no column has that name.
        output_types = self._take_output_type_columns(quantile)
        if output_types and purpose != "forecasts":
            # A forecast hub's actuals are repeated for each output type, and have no level.
            quantile = None
        if wide_columns and not model:
            model = wide_columns.build_label_column(MEASURE)
        if not model and self._table.is_inferred:
            model = self._take_model(value_columns)
        measures += value_columns
        if not wide_columns:
            measures += self._take(list(filter(self._is_free_measure, self._unassigned)))
        roles = ColumnRoles(
            ids=ids,
            attributes=attributes + output_types,
            date=date,
            wide_columns=wide_columns,
            origin=origin,
            lag=lag,
            model=model,
            model_parts=model_parts if len(model_parts) > 1 else [],
            quantile=quantile,
            measures=sorted(measures, key=self._table.column_indices.__getitem__),
            output_type=output_types[0] if output_types else None,
        )
        return roles, period_candidates, self._unassigned

    def _take(self, columns: list[Column]) -> list[Column]:
        assigned = set(columns)
        self._unassigned = [column for column in self._unassigned if column not in assigned]
        return columns

    def _take_by_names(self, *requested_names: str | None) -> list[Column]:
        name_index = names.NameIndex(self._header)
        matched_names = {name_index.match_name(name) for name in requested_names if name}
        return self._take([column for column in self._unassigned if column.name in matched_names])

    def _take_unique(self, candidates: list[Column], role: str) -> Column | None:
        """Take the only one of `candidates`, if any. Raises InputError if there are several."""
        names.get_unique_candidate([column.name for column in candidates], role, self._table.name)
        return self._take(candidates)[0] if candidates else None

    def _take_explicit(self, name: str | None, option: str) -> Column | None:
        """Take the column `name` given by `option`. Only the forecasts table must have it."""
        columns = self._take_by_names(name)
        if name is not None and not columns and self._table.purpose == "forecasts":
            matched_name = names.resolve_name(name, self._header, f"{self._table.name}: {option}")
            raise InputError(f"The column '{matched_name}' is given two roles.", f"Check {option}.")
        return columns[0] if columns else None

    def _take_explicit_parts(self, name: str | None, option: str) -> list[Column]:
        """Take the column `name` given by `option`, or the columns in a `name` like "a+b"."""
        if name is None:
            return []
        parts = [name] if names.match_name(name, self._header) else re.split("[+,]", name)
        return [column for part in parts if (column := self._take_explicit(part, option))]

    def _find_named(self, role_names: frozenset[str]) -> list[Column]:
        return [column for column in self._unassigned if has_name(column.name, role_names)]

    def _take_numeric_key(self, role_names: frozenset[str], role: str) -> Column | None:
        """Take the column that has one of `role_names`, and is numeric or text with digits."""
        candidates = [c for c in self._find_named(role_names) if c.has_matching_value(r"\d")]
        return self._take_unique([c for c in candidates if c.value_type != "dates"], role)

    def _take_origin(self) -> Column | None:
        candidates = self._find_named(vocabulary.ORIGIN_NAMES)
        candidates = [c for c in candidates if c.value_type in ("dates", "numbers", "nothing")]
        if candidates and any(column.value_type == "dates" for column in self._table.columns):
            candidates = [c for c in candidates if not c.has_matching_value(COUNTER_PATTERN)]
        # A "forecast_date" in a table with no other date is the period.
        if len(candidates) == 1 and vocabulary.is_forecast_like(candidates[0].name):
            other_columns = [column for column in self._unassigned if column not in candidates]
            if not self._settings.date and not list_period_candidates(other_columns, []):
                return None
        return self._take_unique(candidates, "origin")

    def _take_output_type_columns(self, quantile: Column | None) -> list[Column]:
        """Take a forecast hub's output type column, then its level column if it has no numbers."""
        level_columns = self._find_named(frozenset({"outputtypeid"}))
        type_columns = self._find_named(vocabulary.OUTPUT_TYPE_NAMES)
        is_hub = type_columns and (quantile or level_columns)
        return self._take(type_columns + level_columns) if is_hub else []

    def _is_free_measure(self, column: Column) -> bool:
        """Return whether `column` could be an actual or a forecast, and no option groups by it."""
        name = names.normalize_name(column.name)
        if not is_measure(column) or name in self._table.grouping_names:
            return False
        if name in self._table.requested_key_names and vocabulary.is_non_forecast_name(column.name):
            return False
        return not vocabulary.is_id_like(column.name)

    def _take_model(self, value_columns: list[Column]) -> Column | None:
        """Take the column whose labels tell actuals from forecasts, or else name the models."""
        columns = [column for column in self._unassigned if column.value_type == "text"]
        columns = [column for column in columns if not has_word(column.name, vocabulary.NOTE_WORDS)]
        value_names = [c.name for c in self._unassigned + value_columns if is_measure(c)]
        candidates = self._find_key_figure_columns(columns, value_names)
        stages = self._settings.stages
        if stages and not candidates and not any(names.match_name(s, value_names) for s in stages):
            candidates = [c for c in columns if all(names.match_name(s, c.labels) for s in stages)]
        if candidates:
            return self._take_unique(candidates, "model")
        # A column that the joined table also has identifies series, unless it marks actuals.
        partner_names = {names.normalize_name(column.name) for column in self._partner_columns}
        for column in columns:
            is_shared = names.normalize_name(column.name) in partner_names
            is_named = has_name(column.name, vocabulary.MODEL_COLUMN_NAMES)
            if is_named and (not is_shared or vocabulary.find_actual_candidates(column.labels)):
                candidates.append(column)
        # Beside a column of models, a version needs evidence from the rows.
        models = [c for c in candidates if not has_word(c.name, vocabulary.VERSION_WORDS)]
        return self._take_unique(models or candidates, "model")

    def _find_key_figure_columns(
        self, columns: list[Column], value_names: list[str]
    ) -> list[Column]:
        if actual_name := self._settings.actual:
            is_label = not names.match_name(actual_name, value_names)
            return [c for c in columns if is_label and names.match_name(actual_name, c.labels)]
        actual_names = vocabulary.find_actual_candidates(value_names)
        forecast_names = [name for name in value_names if not vocabulary.is_non_forecast_name(name)]
        # A sole "Quantity" holds every key figure if a column has labels like Actual and Budget.
        is_plain = any(has_word(name, vocabulary.ACTUAL_WORDS) for name in actual_names[:1])
        if is_plain or (actual_names and len(forecast_names) > 1):
            return []
        return [column for column in columns if _has_key_figure_labels(column, actual_names)]


def _has_key_figure_labels(column: Column, actual_names: list[str]) -> bool:
    """Return whether a label names the actual plainly, or does so beside one of a forecast."""
    labels = column.labels
    has_forecast = any(map(vocabulary.is_unambiguous_forecast_name, labels))
    if has_forecast and vocabulary.find_actual_candidates(labels):
        return True
    if any(has_name(label, vocabulary.ACTUAL_WORDS) for label in labels):
        return len(labels) > 1 or not actual_names
    return not actual_names and any(has_word(n, vocabulary.PLAIN_ACTUAL_WORDS) for n in labels)
