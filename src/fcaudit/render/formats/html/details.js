// The details dialog of one entry.

/** Returns a paragraph of figures for the selected window, and one for all periods. */
function createMetricParagraphs(entry, selection) {
  const { windows, models } = entry.grain;
  return [...new Set([selection.window, windows[0]])].map((window) => {
    const sentences = entry.seriesTable.forecasts.map((_, modelIndex) => {
      const { wape, bias } = computeMetrics(entry, { ...selection, window, modelIndex });
      return `${models[modelIndex].name}: WAPE ${formatPercent(wape)}, bias ${formatBias(bias)}.`;
    });
    const paragraph = createElement("p", ` ${sentences.join(" ")}`);
    paragraph.prepend(createElement("b", `${window.label}.`));
    return paragraph;
  });
}

function formatDetailsNote(entry, { stockouts }) {
  const { grain, description } = entry;
  const sentences = [];
  if (description) sentences.push(`${description}.`);
  sentences.push(`Scored ${grain.scope}.`);
  if (!isSeries(entry)) sentences.push("The chart sums its series, and the figures are pooled.");
  if (grain.chart_note) sentences.push(grain.chart_note);
  if (isSeries(entry) && stockouts.some(Boolean)) sentences.push("A triangle marks a period with a stock-out.");
  return sentences.join(" ");
}

function renderDetailsTable({ grain }, { periodIndices, stockouts, columns }) {
  const tableColumns = [...columns];
  if (stockouts.some(Boolean)) tableColumns.push({ name: "Rows out of stock", values: stockouts });
  const table = getElement("details-values");
  const headers = tableColumns.map((column) => createElement("th", column.name, "number"));
  table.tHead.rows[0].replaceChildren(createElement("th", "Period"), ...headers);
  table.tBodies[0].replaceChildren();
  periodIndices.forEach((periodIndex, pointIndex) => {
    const cells = tableColumns.map((column) => createElement("td", formatExact(column.values[pointIndex]), "number"));
    table.tBodies[0].insertRow().append(createElement("td", grain.periods[periodIndex]), ...cells);
  });
  makeSortable(table);
}

function buildDetailsChart({ grain, seriesTable }, { periodIndices, stockouts, columns }) {
  const labels = grain.periods.slice(periodIndices[0], periodIndices.at(-1) + 1);
  const x = labels.map((_, index) => periodIndices[0] + index);
  const fillMissingPeriods = (values) => {
    const valueByPeriod = new Map(periodIndices.map((periodIndex, pointIndex) => [periodIndex, values[pointIndex]]));
    return x.map((periodIndex) => valueByPeriod.get(periodIndex) ?? null);
  };
  const actuals = columns[0].values;
  const markers = [];
  periodIndices.forEach((periodIndex, pointIndex) => {
    if (seriesTable.kind === "series" && stockouts[pointIndex]) {
      markers.push({ x: periodIndex, y: actuals[pointIndex], colour: "currentColor", shape: STOCKOUT_SHAPE });
    }
  });
  return {
    labels,
    x,
    unit: "",
    ticks: [],
    lines: columns.map(({ name, colour, dashed, values }) => ({ name, colour, dashed, y: fillMissingPeriods(values) })),
    markers,
  };
}

function showDetails(entry, selection) {
  const points = getPoints(entry);
  getElement("details-title").textContent = entry.title;
  getElement("details-metrics").replaceChildren(...createMetricParagraphs(entry, selection));
  getElement("details-note").textContent = formatDetailsNote(entry, points);
  renderDetailsTable(entry, points);
  const container = document.querySelector("#details-chart .line-chart");
  container.hidden = !points.periodIndices.length;
  if (!container.hidden) {
    const chart = buildDetailsChart(entry, points);
    drawLineChart(container, chart, parameters);
    makeInteractive(container, chart);
  }
  if (!getElement("details").open) getElement("details").showModal();
}

