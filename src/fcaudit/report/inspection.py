"""The result type of the `inspect` command."""

from dataclasses import dataclass

from fcaudit.report.results import Columns, Input, Span


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`. Undetermined fields are empty, and `problems` has the reasons."""

    schema_version: int
    tool_version: str
    inputs: list[Input]
    header: list[dict[str, str]]  # One record for each column. Keys: column, holds, example.
    columns: Columns | None
    span: Span | None
    counts: dict[str, int]
    grains: list[str]
    command: str
    problems: list[str]
