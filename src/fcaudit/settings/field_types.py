"""The types of the fields of `Settings`, each annotated with its pydantic validator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from fcaudit.settings import parsers
from fcaudit.settings.acceptances import AcceptEntry, parse_accept_entries
from fcaudit.settings.durations import Duration
from fcaudit.settings.options import FilePath, OneOrMoreStrings, TableInput
from fcaudit.settings.parsers import BandRule, build_integer_parser, build_number_or_column_parser


@dataclass(frozen=True)
class InputType:
    """Metadata of a field: the type of the values that its validator accepts."""

    annotation: Any


# A validator accepts more types than it returns: `grain="sku-week"` is stored as a tuple. Pydantic
# cannot tell a type checker so.
if TYPE_CHECKING:

    class Coerced[Input, Value]:
        """A field whose constructor keyword has type `Input`, and its attribute type `Value`."""

        def __get__(self, instance: object, owner: type) -> Value: ...

        def __set__(self, instance: object, value: Input | None) -> None: ...

else:

    class Coerced:
        """At run time, `Coerced[Input, Value]` is `Value`, annotated with its `InputType`."""

        def __class_getitem__(cls, type_arguments):
            return Annotated[type_arguments[1], InputType(type_arguments[0])]


def restrict_to(*choices: str) -> BeforeValidator:
    """Return a validator that accepts only `choices`, which help and shell completion also list."""
    return BeforeValidator(parsers.ChoiceParser(choices))


# These two have no validator: annotate the field with one, such as `restrict_to(...)`.
String = Coerced[str, str]
OptionalString = Coerced[str, str | None]

Text = Annotated[OptionalString, BeforeValidator(parsers.parse_text)]
TextOrInteger = Annotated[Coerced[int | str, str | None], BeforeValidator(parsers.parse_text)]
PathText = Annotated[Coerced[FilePath, str | None], BeforeValidator(parsers.parse_text)]
Encoding = Annotated[String, BeforeValidator(parsers.parse_encoding)]
MetricId = Annotated[String, BeforeValidator(parsers.parse_metric_id)]
Separator = Annotated[OptionalString, BeforeValidator(parsers.parse_separator)]
Month = Annotated[OptionalString, BeforeValidator(parsers.parse_month_name)]
Weekday = Annotated[OptionalString, BeforeValidator(parsers.WEEKDAYS)]

UniqueStrings = Annotated[
    Coerced[OneOrMoreStrings, tuple[str, ...]], BeforeValidator(parsers.parse_unique_strings)
]
CommaSeparated = Annotated[
    Coerced[OneOrMoreStrings, tuple[str, ...]], BeforeValidator(parsers.parse_comma_separated)
]
Lags = Annotated[
    Coerced[int | str | Sequence[int], tuple[int, ...]], BeforeValidator(parsers.parse_lag_list)
]
Tables = Annotated[
    Coerced[TableInput, tuple[TableInput, ...]], BeforeValidator(parsers.coerce_to_tuple)
]
AcceptEntries = Annotated[
    Coerced[Sequence[Mapping[str, Any] | AcceptEntry], tuple[AcceptEntry, ...]],
    PlainValidator(parse_accept_entries),
]

Count = Annotated[Coerced[int, int | None], BeforeValidator(build_integer_parser(0))]
PeriodCount = Annotated[Coerced[int, int | None], BeforeValidator(build_integer_parser(1))]
FillRate = Annotated[Coerced[float | str, float], BeforeValidator(parsers.parse_service_level)]
Tolerance = Annotated[Coerced[float | str, float], PlainValidator(parsers.parse_tolerance)]
NonNegative = Annotated[Coerced[float, float], BeforeValidator(parsers.parse_nonnegative_number)]
IntervalWidth = Annotated[
    Coerced[float, float | None], BeforeValidator(parsers.parse_interval_width)
]
ServiceLevel = Annotated[
    Coerced[float | str, float | None], BeforeValidator(parsers.parse_service_level)
]
Bands = Annotated[Coerced[str | BandRule, BandRule], BeforeValidator(parsers.parse_band_rule)]
Targets = Annotated[Any, BeforeValidator(parsers.parse_targets_option)]

# A number, or the name of a column of numbers.
Season = Annotated[
    Coerced[int | str, int | str],
    BeforeValidator(build_number_or_column_parser(build_integer_parser(1))),
]
Cost = Annotated[
    Coerced[float | str, float | str | None],
    BeforeValidator(build_number_or_column_parser(parsers.parse_nonnegative_number)),
]
Factor = Annotated[
    Coerced[float | str, float | str | None],
    BeforeValidator(build_number_or_column_parser(parsers.parse_factor)),
]
LeadTime = Annotated[
    Coerced[float | str | Duration, int | Duration | str | None],
    BeforeValidator(parsers.parse_lead_time),
]
