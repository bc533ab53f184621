"""Render a view as an HTML fragment. It needs no extra, and inherits the notebook's styles."""

from xml.etree.ElementTree import Element, SubElement, tostring

from fcaudit.render.views import build_view
from fcaudit.render.views.view import LabelledText, Table
from fcaudit.report.command_result import CommandResult

FRAME_STYLE = "width:100%;height:720px;border:0"
BOLD_STYLE = "font-weight:bold"


def render_notebook_html(result: CommandResult) -> str:
    """Return the view of `result` as one `<div>` element."""
    view = build_view(result)
    # These classes stop MathJax from parsing "$5 to $10" as a formula.
    root = Element("div", {"class": "tex2jax_ignore mathjax_ignore"})
    _add_element(root, "h4", view.title)
    for sentence in view.verdict:
        _add_element(root, "p", sentence.text, "" if sentence.tone == "plain" else BOLD_STYLE)
    _add_labelled_list(root, view.facts)
    for table in view.tables:
        _add_table(root, table)
    _add_labelled_list(root, view.findings)
    _add_element(root, "small", " ".join(view.method_notes))
    return tostring(root, encoding="unicode", method="html")


def wrap_page(page: str, tables: str) -> str:
    """Return the HTML document `page` in a sandboxed frame, above the fragment `tables`.

    A notebook that is not trusted removes the frame, and still shows the tables.
    """
    attributes = {"srcdoc": page, "sandbox": "allow-scripts", "style": FRAME_STYLE}
    frame = tostring(Element("iframe", attributes), encoding="unicode", method="html")
    return f"<div>{frame}<details><summary>Tables</summary>{tables}</details></div>"


def _add_element(parent: Element, tag: str, text: str, style: str = "") -> Element:
    element = SubElement(parent, tag, {"style": style} if style else {})
    element.text = text
    return element


def _add_labelled_list(parent: Element, items: list[LabelledText]) -> None:
    list_element = SubElement(parent, "ul")
    for item in items:
        _add_element(SubElement(list_element, "li"), "b", item.label).tail = f": {item.text}"


def _add_table(parent: Element, table: Table) -> None:
    _add_element(parent, "h4", table.title)
    table_element = SubElement(parent, "table")
    alignments = [
        "text-align:right" if column.is_numeric else "text-align:left" for column in table.columns
    ]
    header_element = SubElement(table_element, "tr")
    for column, alignment in zip(table.columns, alignments, strict=True):
        _add_element(header_element, "th", column.title, alignment)
    for row in table.rows:
        row_element = SubElement(table_element, "tr")
        for cell, alignment in zip(row, alignments, strict=True):
            style = alignment if cell.tone == "plain" else f"{alignment};{BOLD_STYLE}"
            _add_element(row_element, "td", cell.text, style)
    for note in table.notes:
        _add_element(parent, "p", note)
