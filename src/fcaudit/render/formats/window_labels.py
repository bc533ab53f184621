"""The labels of a review's windows, on the page and in the workbook."""

WINDOW_LABELS = {
    "latest": "Latest period",
    "last_3": "Last 3 periods",
    "year_to_date": "Year to date",
}
