"""The charts of a workbook. Each plots the cells of a sheet."""

from typing import Any

from fcaudit.render.formats.workbook.sheets import Sheet

CHART_COLOURS = ("#2F6DB5", "#D9822B", "#8A8F98")  # Blue, orange and grey.
DASH_TYPES = ("solid", "dash", "round_dot")
CHART_SIZE = {"width": 640, "height": 340}
GRIDLINES = {"major_gridlines": {"visible": True, "line": {"color": "#E3E3E3"}}}
MAX_BARS = 12


def build_accuracy_chart(workbook: Any, sheet: Sheet) -> Any:
    """Return a line chart of the first overall rows of `sheet`, or None if they have no value.

    `sheet` has a status column for each period.
    """
    columns = [index for index, key in enumerate(sheet.headings) if key in sheet.status_columns]
    indices = [
        index
        for index, record in enumerate(sheet.records)
        if "series_name" in record
        and any(record.get(key) is not None for key in sheet.status_columns)
    ]
    if not indices or len(columns) < 2:
        return None
    chart = workbook.add_chart({"type": "line"})
    for index, colour, dash_type in zip(indices, CHART_COLOURS, DASH_TYPES, strict=False):
        row = sheet.header_row + 1 + index
        chart.add_series(
            {
                "name": sheet.records[index]["series_name"],
                "categories": [
                    sheet.name,
                    sheet.header_row,
                    columns[0],
                    sheet.header_row,
                    columns[-1],
                ],
                "values": [sheet.name, row, columns[0], row, columns[-1]],
                "line": {"color": colour, "dash_type": dash_type, "width": 2},
            }
        )
    chart.set_title({"name": sheet.name, "name_font": {"size": 12}})
    chart.set_legend({"position": "bottom", "none": len(indices) == 1})
    chart.set_y_axis({"num_format": "0%", "max": 1, **GRIDLINES})
    chart.set_size({"width": 720, "height": 280})
    return chart


def build_curve_chart(workbook: Any, sheet: Sheet) -> Any:
    """Return a scatter chart with a line for each of the curves of `sheet`."""
    assert sheet.curves is not None
    curves, keys = sheet.curves, list(sheet.headings)
    x_column, y_column = keys.index(curves.x_column), keys.index(curves.y_column)
    chart = workbook.add_chart({"type": "scatter", "subtype": "straight"})
    for indices in list(curves.record_indices.values())[:MAX_BARS]:
        first_row, last_row = indices[0] + 1, indices[-1] + 1
        chart.add_series(
            {
                "name": [sheet.name, first_row, keys.index("model")],
                "categories": [sheet.name, first_row, x_column, last_row, x_column],
                "values": [sheet.name, first_row, y_column, last_row, y_column],
            }
        )
    chart.set_title({"name": curves.title, "name_font": {"size": 12}})
    chart.set_legend({"position": "bottom"})
    min_percent = min(
        sheet.records[indices[0]][curves.x_column] for indices in curves.record_indices.values()
    )
    chart.set_x_axis(
        {
            "name": sheet.headings[curves.x_column].label,
            "min": max(min(min_percent, 95) // 5 * 5, 0) / 100,
            "max": 1,
            "num_format": "0%",
        }
    )
    chart.set_y_axis({"name": sheet.headings[curves.y_column].label, **GRIDLINES})
    chart.set_size(CHART_SIZE)
    return chart


def build_column_chart(workbook: Any, sheet: Sheet) -> Any:
    """Return a column chart of WAPE for one value column, or a stacked one for several."""
    assert sheet.chart is not None
    spec = sheet.chart
    keys = list(sheet.headings)
    last_row = min(spec.row_count, MAX_BARS)

    def get_cell_range(key: str) -> list[object]:
        return [sheet.name, 1, keys.index(key), last_row, keys.index(key)]

    is_single_series = len(spec.value_columns) == 1
    chart_options = {"type": "column"}
    y_axis: dict[str, object] = dict(GRIDLINES)
    if is_single_series:
        y_axis |= {"min": 0, "num_format": "0%"}
    else:
        chart_options["subtype"] = "stacked"
    chart = workbook.add_chart(chart_options)
    for key, colour in zip(spec.value_columns, CHART_COLOURS, strict=False):
        chart.add_series(
            {
                "name": [sheet.name, 0, keys.index(key)],
                "categories": get_cell_range(spec.category_column),
                "values": get_cell_range(key),
                "fill": {"color": colour},
                "gap": 60,
                "data_labels": {"value": is_single_series},
            }
        )
    chart.set_title({"name": spec.title, "name_font": {"size": 12}})
    chart.set_legend({"position": "bottom", "none": is_single_series})
    chart.set_x_axis({"label_position": "low"})
    chart.set_y_axis(y_axis)
    chart.set_size(CHART_SIZE)
    return chart
