"""The choice of words that depends on what a report's data measures."""

from dataclasses import replace

from fcaudit.base.names import has_any_token
from fcaudit.report.results import MetricInfo, Report

# A name of the actual or of an id that contains one of these tokens marks the data as sales.
SALES_TOKENS = frozenset(
    """
    sales sale sold demand shipped shipments orders units qty quantity revenue sku skus product
    products item items article material store customer absatz umsatz menge artikel produkt ventes
    produit ventas demanda producto vendas produto vendite prodotto verkoop afzet
    """.split()  # noqa: SIM905
)
STOCK_SETTINGS = ("stockout", "lead_time", "service_level", "on_hand", "successor")


def is_sales_data(report: Report) -> bool:
    """Return whether the column names or the settings of `report` show that it is about sales."""
    if any(report.settings.get(name) for name in STOCK_SETTINGS):
        return True
    column_names = [report.columns.actual or "", *report.columns.ids]
    return any(has_any_token(name, SALES_TOKENS) for name in column_names)


def select_wording(report: Report, sales_text: str, neutral_text: str) -> str:
    """Return `sales_text` if `report` is about sales, and otherwise `neutral_text`."""
    return sales_text if is_sales_data(report) else neutral_text


def describe_metric(info: MetricInfo, *, is_weighted: bool) -> MetricInfo:
    """Return `info`, with a label that names value and not units if `is_weighted`."""
    if is_weighted and info.label.startswith("Units "):
        return replace(info, label=info.label.replace("Units", "Value", 1))
    return info
