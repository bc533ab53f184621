"""Inference of planning cycles from file names, sheet names or sheet titles."""

import os

import polars as pl

from fcaudit.base.errors import InputError
from fcaudit.read.parse.titles import find_period_in_name
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column
from fcaudit.read.sources.raw_table import FILE_COLUMN
from fcaudit.read.sources.source import SourceFile

# The values of --origin-from in order of precedence, and the name of the column each creates.
CYCLE_COLUMN_NAMES = {"file": "file name", "sheet": "sheet name", "title": "title"}


def infer_planning_cycles(
    profile: TableProfile, roles: ColumnRoles, labels: list[Column]
) -> ColumnRoles:
    """Return `roles` with a column of planning cycles, if the table's files are cycles.

    They are if --origin-from is set, or if their names contain different periods and they repeat
    a key, together with `labels`. Raises InputError if --origin-from is set and a name contains no
    period.
    """
    table, origin_from = profile.table, profile.table.settings.origin_from
    files = [file for _, file in table.files]
    if not origin_from and (roles.origin or roles.lag):
        return roles
    for label_kind in [origin_from] if origin_from else CYCLE_COLUMN_NAMES:
        periods = [find_period_in_name(_get_label(file, label_kind)) for file in files]
        if origin_from and None in periods:
            file = files[periods.index(None)]
            raise InputError(
                f"--origin-from {origin_from}: {file.name} has no period in "
                f"'{_get_label(file, label_kind)[:80]}'.",
                "Write one there, such as 2026-03.",
            )
        has_periods = None not in periods and len(set(periods)) > 1
        if origin_from or (has_periods and _has_duplicates_across_files(profile, roles, labels)):
            break
    else:
        return roles
    name = CYCLE_COLUMN_NAMES[label_kind]
    for file, period in zip(files, periods, strict=True):
        file.partition[name] = period
    column = Column(name, "cycle", samples=[pl.Series(periods, dtype=pl.String)])
    column.source_columns = dict.fromkeys(range(len(table.sources)))
    if not roles.date and not roles.period_columns and not origin_from:
        return roles.assign_role(column, "the rows have no other period", date=[column])
    return roles.assign_role(column, "each names another planning cycle", origin=column)


def _get_label(file: SourceFile, label_kind: str) -> str:
    """Return the sheet name, title or name of `file`; its path if the name has no period."""
    if label_kind == "sheet":
        return file.sheet
    if label_kind == "title":
        return file.title
    basename = os.path.basename(file.name)
    if find_period_in_name(basename):
        return basename
    return os.path.relpath(file.name, os.path.dirname(file.argument) or ".")


def _has_duplicates_across_files(
    profile: TableProfile, roles: ColumnRoles, labels: list[Column]
) -> bool:
    if not roles.date and not roles.period_columns:
        return True
    # Sources whose period columns all differ cannot repeat a key.
    source_indices = [index for column in roles.period_columns for index in column.source_columns]
    if len(set(source_indices)) > 1 and len(source_indices) == len(roles.period_columns):
        return False
    keys = [*roles.keys, *labels]
    return profile.count_distinct([*keys, FILE_COLUMN]) > profile.count_distinct(keys)
