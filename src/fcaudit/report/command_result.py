"""The union of the result types of all commands."""

from fcaudit.report.results import Report
lazy from fcaudit.report.inspection import Inspection
lazy from fcaudit.report.trends import Trend

type CommandResult = Report | Trend | Inspection
