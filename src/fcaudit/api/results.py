"""The public classes of results.

Methods that display or convert a result belong here: they need `fcaudit.render`, which the data
classes in `fcaudit.report` must not import. A failed result is false, so the rest of the package
gets only the plain data classes.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

lazy import polars as pl

from fcaudit.api.errors import name_keywords_in_errors
from fcaudit.api.execution import Call, copy_fields
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.report import inspection, results, trends
from fcaudit.report.json_values import to_json_value
from fcaudit.settings.options import FilePath
from fcaudit.workflow.atomic_writer import (
    AtomicWriter,
    expand_date_placeholder,
    validate_output_paths,
)
lazy from fcaudit.api.series_plot import plot_series
lazy from fcaudit.read.sources.inputs import list_input_paths
lazy from fcaudit.render import (
    FORMAT_BY_SUFFIX,
    build_output_labels,
    render_bytes,
    render_text,
    validate_output_format,
)
lazy from fcaudit.render.formats.notebook import render_notebook_html, wrap_page
lazy from fcaudit.render.formats.tabular import build_named_table
lazy from fcaudit.report import serialization

# Above this, a notebook shows only tables, because the charts take a second pass over the input.
MAX_DISPLAYED_ROW_COUNT = 2_000_000


class _Result:
    """What every result can do. `_command` names the command whose formats it has."""

    _command: ClassVar[str]
    _data_class: ClassVar[type[Any]]

    def _get_data(self, format_name: str = "json") -> Any:
        """Return this result as its plain data class, with what `format_name` needs."""
        return copy_fields(self, self._data_class)

    def _iter_input_paths(self) -> Iterator[str]:
        yield from ()

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of the command, as a dictionary."""
        return dict(to_json_value(self._get_data()))

    def save(
        self, path: FilePath, format: str | None = None, labels: Mapping[str, str] | None = None
    ) -> None:
        """Write the result to `path`, in `format` or else in the format of its suffix.

        `labels` are added to each Prometheus sample.
        """
        with name_keywords_in_errors():
            name = expand_date_placeholder(os.path.expanduser(path))
            suffix = os.path.splitext(name)[1].lower()
            format_name = format or FORMAT_BY_SUFFIX.get(suffix)
            if format_name is None:
                raise InputError(
                    f"Cannot write {name}: its suffix names no format.",
                    format_choices_hint(suffix, FORMAT_BY_SUFFIX, "suffixes"),
                )
            validate_output_format(self._command, format_name)
            validate_output_paths([name], list(self._iter_input_paths()))
            content = render_bytes(
                self._get_data(format_name), format_name, build_output_labels(name, labels)
            )
            with AtomicWriter() as writer:
                writer.write_file(name, lambda file: file.write(content))

    def _repr_html_(self) -> str:
        return render_notebook_html(self._get_data())

    def __repr__(self) -> str:
        return render_text(self._get_data(), "table")


class _TabularResult(_Result):
    """A result with tables, which is false if a check failed."""

    passed: bool | None

    def to_polars(self, table: str | None = None) -> pl.DataFrame:
        """Return `table`: a list such as "comparisons", "checks" or "findings", or any section.

        The default is "scores" for a report, and "points" for a trend.
        """
        return build_named_table(self._get_data(), table)

    def to_pandas(self, table: str | None = None) -> Any:
        """Return `to_polars(table)` as a pandas DataFrame."""
        return self.to_polars(table).to_pandas()

    def __bool__(self) -> bool:
        return self.passed is not False


@dataclass(frozen=True, repr=False)
class Report(_TabularResult, results.Report):
    """The result of a command that reads forecasts. It is false if a check failed.

    Its attributes are the keys of the JSON report. It prints as the command's terminal output,
    and a notebook displays it with its charts.
    """

    _command: ClassVar[str] = "score"
    _data_class: ClassVar[type[Any]] = results.Report

    @classmethod
    def from_call(cls, call: Call) -> Report:
        """Run `call`, and keep it, so that charts cost nothing unless they are drawn."""
        report = copy_fields(call.run(), cls)
        vars(report)["_call"] = call.without_outputs()
        return report

    def plot_series(self, series: str | Mapping[str, object] | None = None, ax: Any = None) -> Any:
        """Plot the actuals and forecasts of `series`, and return the Matplotlib axes.

        `series` gives enough ids by name to identify one, or the first id. The default is the
        series with most error.
        """
        with name_keywords_in_errors():
            call: Call | None = vars(self).get("_call")
            if call is None or call.command == "screen":
                raise InputError(
                    "This report has no points to plot.", "Plot the report that score() returns."
                )
            if call.command != "review":
                call = replace(call, command="gate" if call.command == "gate" else "score")
            report, points = call.collect_points()
            self._validate_same_input(report)
            return plot_series(report, points, series, ax)

    def _validate_same_input(self, report: results.Report) -> None:
        """Raise InputError unless `report`, from a second run, has the same overall figures."""
        figures = [
            [
                figure or 0
                for score in item.select_scores(self.grains[0].grain)
                for figure in (score.actual_total, score.forecast_total, score.values.get("wape"))
            ]
            for item in (self, report)
        ]
        is_same = self.rows == report.rows and len(figures[0]) == len(figures[1])
        if not is_same or any(map(results.compare_floats, *figures, strict=True)):
            raise InputError("The input has changed since this report.", "Run the audit again.")

    def _get_data(self, format_name: str = "json") -> results.Report:
        report = copy_fields(self, results.Report)
        call: Call | None = vars(self).get("_call")
        if format_name != "html" or call is None:
            return report
        charted_report = call.run(include_chart_data=True)
        self._validate_same_input(charted_report)
        return replace(report, chart_data=charted_report.chart_data)

    def _iter_input_paths(self) -> Iterator[str]:
        if call := vars(self).get("_call"):
            yield from list_input_paths(call.sources, replace(call.settings, against=None))

    def _repr_html_(self) -> str:
        tables = super()._repr_html_()
        if self.rows.read <= MAX_DISPLAYED_ROW_COUNT:
            with suppress(InputError):  # The extra `html` is missing, or the input has changed.
                validate_output_format(self._command, "html")
                return wrap_page(render_text(self._get_data("html"), "html"), tables)
        return tables

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_call"}


@dataclass(frozen=True, repr=False)
class Trend(_TabularResult, trends.Trend):
    """The result of `trend`. It is false if a finding in `fail_on` appeared."""

    _command: ClassVar[str] = "trend"
    _data_class: ClassVar[type[Any]] = trends.Trend


@dataclass(frozen=True, repr=False)
class Inspection(_Result, inspection.Inspection):
    """The result of `inspect`. Undetermined fields are empty, and `problems` has the reasons."""

    _command: ClassVar[str] = "inspect"
    _data_class: ClassVar[type[Any]] = inspection.Inspection


def load(path: FilePath) -> Report:
    """Read the saved JSON report at `path`, a local path or an object store URL.

    Raises `InputError` if the file is unreadable or is not a valid report.
    """
    return copy_fields(serialization.load(os.path.expanduser(path)), Report)
