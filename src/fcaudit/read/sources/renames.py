"""The --rename option: its syntax, and its effect on headers and partition keys."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fcaudit.base import names
from fcaudit.base.errors import InputError, format_choices_hint
from fcaudit.read.sources.header import normalize_header
from fcaudit.read.sources.source import Source


def parse_renames(values: Sequence[str]) -> dict[str, str]:
    """Return the new name for each old name in `values`, which are OLD=NEW pairs.

    Raises InputError for a malformed value, or for an old name that is given twice.
    """
    renames: dict[str, str] = {}
    for value in values:
        pair = normalize_header(value.split("=", maxsplit=1))
        if len(pair) != 2 or not all(pair):
            raise InputError(
                f"--rename '{value}' is not of the form OLD=NEW.",
                "Give both names, as in --rename 'Plant=Location ID'.",
            )
        old_name, new_name = pair
        if renames.setdefault(old_name, new_name) != new_name:
            raise InputError(f"--rename gives '{old_name}' two new names.", "Keep one of them.")
    return renames


def _match_old_names(renames: Mapping[str, str], column_names: Sequence[str]) -> dict[str, str]:
    """Return the key of `renames` for each of `column_names` that one matches."""
    name_index = names.NameIndex(column_names)
    old_name_by_column: dict[str, str] = {}
    for old_name in renames:
        column_name = name_index.match_name(old_name)
        if column_name is None:
            continue
        if column_name in old_name_by_column:
            raise InputError(f"--rename names '{column_name}' twice.", "Keep one of the values.")
        old_name_by_column[column_name] = old_name
    return old_name_by_column


def rename_columns(column_names: Sequence[str], renames: Mapping[str, str]) -> list[str]:
    """Return `column_names` with all `renames` applied simultaneously, so that names can swap."""
    old_names = _match_old_names(renames, column_names)
    return [renames[old_names[name]] if name in old_names else name for name in column_names]


def apply_renames(source: Source, renames: Mapping[str, str]) -> None:
    """Apply `renames` to the header and the partition keys of `source`, which has one file.

    Raises InputError if a new name is also that of another column.
    """
    file = source.files[0]
    # A partition key can repeat a column of the file, and is then the same column.
    header_keys = set(map(names.normalize_name, source.header))
    partition_keys = [key for key in file.partition if names.normalize_name(key) not in header_keys]
    column_names = [*source.header, *partition_keys]
    new_names = rename_columns(column_names, renames)
    name_counts = Counter(map(names.normalize_name, new_names))
    for column_name, old_name in _match_old_names(renames, column_names).items():
        new_name = renames[old_name]
        if name_counts[names.normalize_name(new_name)] > 1:
            raise InputError(
                f"{file.name}: --rename '{old_name}={new_name}' makes two columns "
                f"named '{new_name}'.",
                "Choose another name, or rename the other column too.",
            )
        file.notes.append(f"column '{column_name}' renamed to '{new_name}'")
        source.applied_renames.add(old_name)
    source.header = new_names[: len(source.header)]
    new_keys = rename_columns(list(file.partition), renames)
    file.partition = dict(zip(new_keys, file.partition.values(), strict=True))


def validate_renames_applied(values: Sequence[str], sources: Iterable[Source]) -> None:
    """Raise InputError if an old name in `values`, those of --rename, is in none of `sources`."""
    if not values:
        return
    applied_renames: set[str] = set()
    column_names: list[str] = []
    for source in sources:
        applied_renames |= source.applied_renames
        column_names += filter(None, [*source.header, *source.files[0].partition])
    for old_name in parse_renames(values):
        if old_name not in applied_renames:
            raise InputError(
                f"--rename names '{old_name}', which is in no input.",
                format_choices_hint(old_name, column_names, "columns"),
            )
