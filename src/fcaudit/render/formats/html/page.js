"use strict";
// Adds table sorting and chart readouts to page.html. The other PAGE_SCRIPTS follow it in one scope.
// User-supplied text enters the DOM only through textContent.

const getElement = (id) => document.getElementById(id);

// `charts` comes from LineChart.to_dict, and `grains` from explorer.py.
const { parameters, charts, trend, grains } = JSON.parse(getElement("data").textContent);

const COLLAPSED_ROW_COUNT = 10;
const NEUTRAL_COLOUR = "#8d97a5";
const STOCKOUT_SHAPE = "triangle-down";

function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Number formatting

function createNumberFormatter(options) {
  const numberFormat = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : numberFormat.format(value));
}

const formatExact = createNumberFormatter({ maximumSignificantDigits: 15 });
const formatRounded = createNumberFormatter({
  maximumFractionDigits: 0,
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
});

/** Returns a formatter that rounds to `decimalCount` decimals as `format_number` does in Python. */
function createFixedFormatter(decimalCount) {
  const format = createNumberFormatter({
    minimumFractionDigits: decimalCount,
    maximumFractionDigits: decimalCount,
    roundingMode: "halfEven",
  });
  // The string is the binary value's decimal expansion, so only an exact tie rounds to even.
  return (value) => format(Number(value.toPrecision(12)).toFixed(30));
}

const formatInteger = createFixedFormatter(0);
const formatOneDecimal = createFixedFormatter(1);

function formatPercent(value) {
  return value == null ? "–" : `${formatOneDecimal(value)}%`;
}

function formatBias(value) {
  if (value == null) return "–";
  if (Math.abs(value) < 0.05) return "level";
  const magnitude = Math.abs(value) < 9.95 ? formatPercent(Math.abs(value)) : `${formatInteger(Math.abs(value))}%`;
  return `${magnitude} ${value < 0 ? "under" : "over"}`;
}

// Table sorting

const ASCENDING = 1;
const DESCENDING = -1;
const collator = new Intl.Collator("en", { numeric: true });

/** Compares two numbers or strings in `direction`. Nulls sort last in both directions. */
function compareValues(left, right, direction) {
  if (left == null) return right == null ? 0 : 1;
  if (right == null) return -1;
  if (typeof left === "number" && typeof right === "number") return direction * (left - right);
  return direction * collator.compare(left, right);
}

/**
 * Makes each header of `table` a button that calls `onSort(columnIndex, direction)`.
 * The first click sorts a numeric column in descending order, and a text column in ascending order.
 */
function addSortButtons(table, onSort) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, columnIndex) => {
    header.replaceChildren(createElement("button", header.textContent));
    header.onclick = () => {
      const previousOrder = header.getAttribute("aria-sort");
      const isDescending = previousOrder ? previousOrder === "ascending" : header.classList.contains("number");
      headers.forEach((otherHeader) => otherHeader.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
      onSort(columnIndex, isDescending ? DESCENDING : ASCENDING);
    };
  });
}

function getSortValue(cell) {
  if (!cell.classList.contains("number")) return cell.textContent;
  const number = parseFloat(cell.dataset.value ?? cell.textContent.replaceAll(",", ""));
  return Number.isNaN(number) ? null : number;
}

function makeSortable(table) {
  addSortButtons(table, (columnIndex, direction) => {
    const getRowValue = (row) => getSortValue(row.cells[columnIndex]);
    const rows = [...table.tBodies[0].rows];
    rows.sort((left, right) => compareValues(getRowValue(left), getRowValue(right), direction));
    table.tBodies[0].append(...rows);
    updateCollapsedRows(table);
  });
}

/** Shows only the first rows of a collapsible `table`, taken from each of its groups in turn. */
function updateCollapsedRows(table) {
  const groups = Map.groupBy(table.tBodies[0].rows, (row) => row.cells[table.dataset.groupColumn]?.textContent);
  const rankedRows = [...groups.values()].flatMap((rows) => rows.map((row, rank) => ({ row, rank })));
  rankedRows.sort((left, right) => left.rank - right.rank);
  rankedRows.forEach(({ row }, index) => {
    row.classList.toggle("collapsed", table.classList.contains("collapsible") && index >= COLLAPSED_ROW_COUNT);
  });
}

/** Hides the rows of `table` after COLLAPSED_ROW_COUNT, and adds a button that shows them. */
function collapseRows(table) {
  const rowCount = table.tBodies[0].rows.length;
  if (rowCount <= COLLAPSED_ROW_COUNT) return;
  const button = createElement("button", `Show all ${formatRounded(rowCount)}`, "link expand");
  button.onclick = () => {
    table.classList.remove("collapsible");
    updateCollapsedRows(table);
    button.remove();
  };
  table.classList.add("collapsible");
  updateCollapsedRows(table);
  table.after(button);
}

// Chart readouts

function formatReadout(chart, index) {
  const formatValue = chart.unit ? formatPercent : formatExact;
  const parts = [chart.labels[index], ...chart.lines.map((line) => `${line.name} ${formatValue(line.y[index])}`)];
  if (chart.markers.some((marker) => marker.x === chart.x[index] && marker.shape === STOCKOUT_SHAPE)) {
    parts.push("stock-out");
  }
  return parts.filter(Boolean).join(" · ");
}

/** Adds the readout of `chart` to `container`, and makes each legend item isolate its line. */
function makeInteractive(container, chart) {
  addReadout(container, chart, formatReadout);
  const items = [...container.querySelectorAll(".legend li")];
  // Each line has two paths, and the first line is drawn last.
  const paths = [...container.querySelectorAll("path")].reverse();
  if (items.length < 2) return;
  items.forEach((item, lineIndex) => {
    Object.assign(item, { role: "button", tabIndex: 0, ariaPressed: "false", title: "Isolate this line" });
    item.onclick = () => {
      const isIsolated = item.ariaPressed === "false";
      items.forEach((other) => {
        other.ariaPressed = String(isIsolated && other === item);
        other.classList.toggle("dimmed", isIsolated && other !== item);
      });
      paths.forEach((path, index) => path.classList.toggle("dimmed", isIsolated && Math.floor(index / 2) !== lineIndex));
    };
    item.onkeydown = ({ key }) => {
      if (key === "Enter") item.click();
    };
  });
}

// Initialization

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("table[data-topic=chase]").forEach(collapseRows);
document.querySelectorAll("main .line-chart").forEach((container, index) => makeInteractive(container, charts[index]));
if (trend) makeInteractive(document.querySelector("#trend .line-chart"), trend);
