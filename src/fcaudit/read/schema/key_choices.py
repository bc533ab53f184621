"""Every role that a column can have when rows repeat over it. Trial reads drop those that fail."""

from fcaudit.base.errors import OptionChoice
from fcaudit.read.parse.vocabulary import SAMPLE_WORDS, has_word
from fcaudit.read.schema.roles import ColumnRoles
from fcaudit.read.sources.columns import Column

# The order of the options if the repeated rows are forecasts of one actual, and if they are not.
VARIANT_OPTIONS = ("sample", "origin", "lag", "model", "where", "id", "date")
SERIES_OPTIONS = ("date", "id", "where", "sample", "origin", "lag", "model")


def list_key_choices(
    roles: ColumnRoles, columns: list[Column], option_order: tuple[str, ...]
) -> list[OptionChoice]:
    """Return the choices that add `columns` to the key of `roles`, sorted by `option_order`."""
    choices, unlikely_choices = list[OptionChoice](), list[OptionChoice]()
    for column in columns:
        is_year = column.is_integer and column.distinct_values.str.contains(r"^\d{4}$").all()
        if column.value_type == "dates":
            choices += [{"date": column.name}, {"origin": column.name}]
        elif roles.date and (column.date_part or is_year):
            choices.append({"date": "+".join(c.name for c in (column, *roles.date))})
        if not roles.origin and column.is_integer:
            unlikely_choices.append({"origin": column.name})
        if not roles.lag and has_lag_values(column) and not is_year:
            choices.append({"lag": column.name})
        is_sample = has_word(column.name, SAMPLE_WORDS)
        if not roles.quantile and (is_sample or column.is_integer):
            (choices if is_sample else unlikely_choices).append({"sample": column.name})
    # Each split of `columns` names models with one part, and pools the other.
    ids = [column.name for column in roles.ids if column.source_columns and column not in columns]
    for subset in [columns, *([c] for c in columns if len(columns) > 1), []]:
        choice: dict[str, str | list[str]] = {}
        if subset:
            choice["model"] = "+".join(c.name for c in filter(None, [roles.model, *subset]))
        if subset != columns:
            choice["id"] = ids + [column.name for column in columns if column not in subset]
        choices.append(choice)
    choices.append({"where": [f"{c.name}={label}" for c in columns for label in c.labels[:1]]})
    choices.sort(key=lambda choice: option_order.index(next(iter(choice))))
    return choices + unlikely_choices


def has_lag_values(column: Column) -> bool:
    """Return whether `column` has whole numbers, or labels with a number such as "M-2"."""
    has_digits = column.value_type == "text" and column.distinct_values.str.contains(r"\d").all()
    return column.is_integer or has_digits
