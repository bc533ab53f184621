"""Recognition of the columns that give a row's currency, unit of measure or document type."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from fcaudit.base import names
from fcaudit.read.parse import vocabulary
from fcaudit.read.schema.table import PlannedTable
from fcaudit.read.sources.columns import Column

UnitKind = Literal["currencies", "units of measure", "document types"]


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CURRENCY_WORDS = _split_words("currency ccy waers währung waehrung devise moneda moeda valuta")
UNIT_WORDS = _split_words("uom uofm meins vrkme mengeneinheit")
UNIT_NAMES = _split_words("unitofmeasure unitofmeasurement baseunitofmeasure baseunit salesunit")
DOCUMENT_NAMES = _split_words(
    "documenttype doctype billingtype billingdocumenttype invoicetype belegart fkart"
)
CURRENCY_CODES = _split_words(
    "aed ars aud bdt bgn bhd brl cad chf clp cny cop crc czk dkk dop dzd egp eur gbp ghs gtq hkd "
    "huf idr ils inr isk jod jpy kes krw kwd kzt lkr mad mxn myr ngn nok nzd omr pen php pkr pln "
    "qar rmb ron rsd rub sar sek sgd thb tnd try twd tzs uah ugx usd uyu vnd xaf xof zar"
)
# The spellings of each unit of measure. The first is the canonical one.
UNIT_SPELLINGS = (
    "each ea pc pcs pce piece pieces unit units single singles st stk",
    "dozen dozens dz doz dzn",
    "case cases cs",
    "carton cartons ctn",
    "pallet pallets pal plt",
    "box boxes bx",
    "pack packs pk pac",
    "kg kgs kgm kilogram kilograms",
    "g gram grams",
    "t ton tons tonne tonnes",
    "lb lbs",
    "oz",
    "l ltr litre litres liter liters",
    "ml",
    "hl",
    "gal gallon gallons",
    "m metre metres meter meters",
    "kwh",
    "mwh",
)
UNITS_BY_SPELLING = {word: text.split()[0] for text in UNIT_SPELLINGS for word in text.split()}
# Sizes, states and products have these labels too, so they are no evidence of a unit.
AMBIGUOUS_UNITS = _split_words("g t l m st pc cs pal pk ml hl box boxes pack packs single singles")
CREDIT_LABELS = _split_words(
    "creditnote creditnotes creditmemo credit return returns refund refunds gutschrift avoir"
)
INVOICE_LABELS = _split_words("invoice invoices sale sales rechnung facture")
MAX_UNIT_LABELS = 100


def normalize_unit_label(label: str) -> str:
    """Return `label` without case and punctuation, and a unit in its canonical spelling."""
    text = names.normalize_name(label) or label
    return UNITS_BY_SPELLING.get(text, text)


def classify_unit_column(name: str, labels: Iterable[str]) -> UnitKind | None:
    """Return what the column `name` with the non-blank `labels` holds, or None if no kind fits."""
    normalized_name = names.normalize_name(name)
    if names.has_any_token(name, CURRENCY_WORDS):
        return "currencies"
    if names.has_any_token(name, UNIT_WORDS) or normalized_name in UNIT_NAMES:
        return "units of measure"
    if normalized_name in DOCUMENT_NAMES:
        return "document types"
    words = {names.normalize_name(label) for label in labels} - {"total", ""}
    if not words:
        return None
    if words <= CURRENCY_CODES:
        return "currencies"
    if words & CREDIT_LABELS and words & INVOICE_LABELS:
        return "document types"
    unit_words = words & UNITS_BY_SPELLING.keys()
    if normalized_name in ("unit", "units") and unit_words - AMBIGUOUS_UNITS:
        return "units of measure"
    if words == unit_words and words - AMBIGUOUS_UNITS and not vocabulary.is_entity_name(name):
        return "units of measure"
    return None


def can_hold_units(column: Column) -> bool:
    """Return whether the name or the sampled values of `column` suggest one of UnitKind."""
    if classify_unit_column(column.name, []):
        return column.value_type in ("text", "nothing")
    if column.value_type != "text" or len(column.distinct_values) > MAX_UNIT_LABELS:
        return False
    labels = column.distinct_values.to_list()
    # The sample may end before the first credit note.
    words = set(map(names.normalize_name, labels))
    if words & (INVOICE_LABELS | CREDIT_LABELS):
        return True
    return classify_unit_column(column.name, labels) is not None


def include_unit_columns(table: PlannedTable) -> PlannedTable:
    """Return `table` with its unused columns that can hold units among its attributes."""
    roles = table.roles
    assigned = {*roles.dimensions, *roles.measures, *roles.unpivoted_columns}
    columns = [
        column
        for column in table.columns
        if column not in assigned and not column.is_duplicated and can_hold_units(column)
    ]
    if not columns:
        return table
    return replace(table, roles=replace(roles, attributes=[*roles.attributes, *columns]))
