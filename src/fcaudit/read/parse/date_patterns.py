"""Regular expressions for the supported period formats. They match lowercase text."""

from fcaudit.data.timeline import NUMBERED_PERIOD

MONTH_NAME_PATTERNS = (
    "jan(uary|uar|vier|v)?|ene(ro)?",
    "feb(ruary|ruar|rero)?|f[eé]v(rier|r)?",
    "mar(ch|s|zo)?|m[aä]rz|mär|mrz|mrt",
    "apr(il)?|avr(il)?|abr(il)?",
    "may(o)?|mai|mei",
    "jun(e|i|io)?|juin",
    "jul(y|i|io)?|juil(let)?",
    "aug(ust)?|ao[uû]t|ago(sto)?",
    "sep(t|tember|tembre|tiembre)?",
    "oct(ober|obre|ubre)?|okt(ober)?",
    "nov(ember|embre|iembre)?",
    "d[eé]c(ember|embre)?|dez(ember)?|dic(iembre)?",
)
MONTH_PATTERN = "|".join(MONTH_NAME_PATTERNS)
TIME_OF_DAY_PATTERN = (
    r"(?:[ t_]|, )\s*"
    r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<meridiem>[ap]m)?"
    r"\s*(?:(?<utc>z|utc|gmt)?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)$"
)
RANGE_END_PATTERN = r"( (-|\u2013|to) .*\d{4}.*|/\d{4}-\d\d-\d\d.*)$"
WEEKDAY_PATTERN = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_YEAR = r"(?<year>\d{4})"
_SHORT_YEAR = r"'?(?<year>\d{4}|\d\d)"  # Two digits or four.
_SEP = r"[-/. _,]*"
_MONTH_NAME = rf"(?<month_name>{MONTH_PATTERN})\.?"
_ORDINAL = r"(?:st|nd|rd|th)?"
_WEEK_PREFIX = r"(?:w|wk|week|cw|kw)"
_FISCAL_YEAR = rf"fy ?{_SHORT_YEAR}"
# Either of `first` and `second` may be the day.
AMBIGUOUS_DATE_PATTERN = (
    rf"(?<first>\d\d?)(?<separator>[-/.]) ?(?<second>\d\d?)[-/.] ?{_SHORT_YEAR}"
)
COMPACT_DATE_PATTERN = r"(?<year>(?:19|20)\d\d)(?<month>[01]\d)(?<day>[0-3]\d)"
# Pairs of period kind and pattern, in order of precedence.
PERIOD_PATTERNS = (
    ("day", rf"{_YEAR}[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)"),
    ("day", COMPACT_DATE_PATTERN),
    ("day", rf"(?<day>\d\d?){_ORDINAL}{_SEP}{_MONTH_NAME}{_SEP}{_SHORT_YEAR}"),
    ("day", rf"{_MONTH_NAME}{_SEP}(?<day>\d\d?){_ORDINAL}[-/. ,]+{_SHORT_YEAR}"),
    ("day", rf"{_YEAR}{_SEP}{_MONTH_NAME}{_SEP}(?<day>\d\d?)"),
    ("week", rf"{_YEAR}{_SEP}{_WEEK_PREFIX}{_SEP}(?<week>\d\d?)"),
    ("week", rf"{_WEEK_PREFIX}{_SEP}(?<week>\d\d?)[-/. _,]+{_SHORT_YEAR}"),
    # "S" is for semaine or semana. With one digit, it is a semester.
    ("week", rf"{_YEAR}{_SEP}s(?<week>\d\d)"),
    ("quarter", rf"{_SHORT_YEAR}{_SEP}q(?<quarter>\d)"),
    ("quarter", rf"q(?<quarter>\d){_SEP}{_SHORT_YEAR}"),
    # "T" is for trimestre.
    ("quarter", rf"{_YEAR}{_SEP}t(?<quarter>[1-4])"),
    ("quarter", rf"t(?<quarter>[1-4])[-/. _,]+{_YEAR}"),
    ("month", rf"{_MONTH_NAME}{_SEP}{_SHORT_YEAR}"),
    ("month", rf"{_YEAR}{_SEP}{_MONTH_NAME}"),
    ("month", rf"{_YEAR}{_SEP}m(?<month>\d\d?)"),
    ("month", rf"(?:m ?|0)(?<month>\d\d)[-/.]{_YEAR}"),
    ("month or week", rf"{_YEAR}[-/._ ](?<month_or_week>\d\d?)"),
    ("month or week", rf"(?<month_or_week>\d\d?)[-/.]{_YEAR}"),
    ("year", rf"cy ?{_SHORT_YEAR}"),
    ("fiscal year", _FISCAL_YEAR),
    ("fiscal month", rf"{_FISCAL_YEAR}{_SEP}(?:p|m|per|period)?{_SEP}(?<month>\d\d?)"),
    ("fiscal month", rf"{_YEAR}{_SEP}(?:p|per|period){_SEP}(?<month>\d\d?)"),
    ("fiscal month", rf"(?:p|per|period){_SEP}(?<month>\d\d?)[-/. _,]+(?:fy ?)?{_SHORT_YEAR}"),
    ("fiscal quarter", rf"{_FISCAL_YEAR}{_SEP}q(?<quarter>\d)"),
    ("fiscal quarter", rf"q(?<quarter>\d){_SEP}{_FISCAL_YEAR}"),
    ("fiscal week", rf"{_FISCAL_YEAR}{_SEP}{_WEEK_PREFIX}{_SEP}(?<week>\d\d?)"),
    (NUMBERED_PERIOD, r"(?:d|day|w|wk|week|cw|kw|p|period|t|m|month|q|f)[-_ ]?(?<number>\d+)"),
    (NUMBERED_PERIOD, _MONTH_NAME),
)
# A fiscal label is encoded as 100 × year + period number, until a calendar maps it to dates.
FISCAL_PREFIX = "fiscal "
MAX_PERIODS_PER_YEAR = {
    "fiscal year": 1,
    "fiscal quarter": 4,
    "fiscal month": 13,
    "fiscal week": 53,
}
