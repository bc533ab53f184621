"""Lengths of time with a unit, such as `14d`, and the words that name each unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from fcaudit.base import names
from fcaudit.base.errors import InputError
from fcaudit.base.formatting import format_list

DAYS_PER_YEAR = 365.25
DAYS_BY_UNIT = {
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1.0,
    "working day": 7 / 5,
    "week": 7.0,
    "month": DAYS_PER_YEAR / 12,
    "quarter": DAYS_PER_YEAR / 4,
    "year": DAYS_PER_YEAR,
}
WORDS_BY_UNIT = {
    "minute": "mins minute minutes minuten minutos",
    "hour": "h hr hrs hour hours stunde stunden heure heures hora horas ora uur godzina час 小时",
    "day": "d day days tag tage tagen kalendertage jour jours dia dias día días giorno giorni dag "
    "dagen dzień день 日 일",
    "working day": "wd workday workdays workingday workingdays businessday businessdays weekdays "
    "arbeitstage werktage werkdagen",
    "week": "w wk wks week weeks kw woche wochen semaine semaines semana semanas settimana "
    "settimane weken tydzień minggu hafta неделя 周 週",
    "month": "m mo mos mth mths month months monat monate monaten mois mes meses mese mesi maand "
    "maanden miesiąc bulan месяц 月份 月 월",
    "quarter": "q qtr qtrs quarter quarters quartal trimestre trimestres kwartaal kwartał квартал "
    "季度 四半期 분기",
    "year": "y yr yrs year years jahr jahre année années año años anno jaar rok tahun год 年 년",
}
UNIT_BY_WORD = {word: unit for unit, words in WORDS_BY_UNIT.items() for word in words.split()}
WORKING_DAY_QUALIFIERS = frozenset({"work", "working", "business", "ouvrés", "hábiles", "úteis"})
# A number, and then an optional unit. Both Python and Polars can compile it.
DURATION_PATTERN = r"^\s*([-+]?[0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?)\s*([^0-9]*?)\s*$"


@dataclass(frozen=True)
class Duration:
    """A length of time: `amount` times `unit`, which is a key of DAYS_BY_UNIT."""

    amount: float
    unit: str

    def __str__(self) -> str:
        suffix = "" if self.amount == 1 else "s"
        return f"{self.amount:g} {self.unit}{suffix}"


def try_parse_duration(text: str) -> Duration | None:
    """Return the Duration that `text` states, as in "14d" or "2 weeks", or else None."""
    match = re.match(DURATION_PATTERN, text.lower())
    if match is None:
        return None
    unit = UNIT_BY_WORD.get(match[2].replace(" ", ""))
    if unit is None:
        return None
    return Duration(float(match[1].replace(",", ".")), unit)


def list_column_units(column_name: str, suffixes: Mapping[str, str] = UNIT_BY_WORD) -> list[str]:
    """Return the sorted units that `column_name` gives, such as "week" for "LT (weeks)".

    `suffixes` maps abbreviations, such as single letters, that are units only as its last word.
    """
    tokens = names.tokenize_name(column_name)
    words = [token for token in tokens if len(token) > 1 or not token.isascii()]
    units = {UNIT_BY_WORD[word] for word in words if word in UNIT_BY_WORD}
    if not units and len(tokens) > 1 and tokens[-1] in suffixes:
        units = {suffixes[tokens[-1]]}
    if not units:
        # The words may have no separator, as in LEADTIMEDAYS.
        normalized_name = names.normalize_name(column_name)
        units = {unit for unit in DAYS_BY_UNIT if normalized_name.endswith(f"{unit}s")}
    if units == {"day"} and names.has_any_token(column_name, WORKING_DAY_QUALIFIERS):
        return ["working day"]
    return sorted(units)


def infer_column_unit(column_name: str) -> str | None:
    """Return the only unit that `column_name` gives, or None. Raises InputError for several."""
    units = list_column_units(column_name)
    if len(units) > 1:
        raise InputError(
            f"The name '{column_name}' gives several units: {format_list(units)}.",
            "Give the column a name with one unit, such as lead_time_days, with --rename.",
        )
    return next(iter(units), None)
