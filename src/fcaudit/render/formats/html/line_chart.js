"use strict";
// Draws a chart into the markup of line_chart.html, and adds the pointer readout.
// A `chart` has the fields of LineChart.to_dict, and `parameters` is CHART_PARAMETERS.
// The geometry must match line_chart.py, which documents it.

function scaleToPercent(value, start, end) {
  const fraction = start === end ? 0.5 : (value - start) / (end - start);
  return Math.round(fraction * 100_000) / 1000;
}

function createXScale(chart) {
  const [start, end] = [Math.min(...chart.x), Math.max(...chart.x)];
  return (x) => scaleToPercent(x, start, end);
}

function chooseXTicks(chart, scaleX, spacing) {
  const labelByX = new Map(chart.x.map((x, index) => [x, chart.labels[index]]));
  const ticks = [];
  for (const x of chart.ticks.length ? chart.ticks : chart.x) {
    const tick = { position: scaleX(x), label: labelByX.get(x) };
    if (tick.label && ticks.every((other) => Math.abs(tick.position - other.position) >= spacing)) ticks.push(tick);
  }
  return ticks;
}

function chooseYTicks(values, parameters) {
  let low = values.reduce((left, right) => Math.min(left, right), 0);
  let high = values.reduce((left, right) => Math.max(left, right), 0);
  if (high - low < 1e-300) [low, high] = [0, 1];
  const minStep = (high - low) / parameters.max_y_intervals;
  const magnitude = Math.floor(Math.log10(minStep));
  const { digit, exponent, step } = [magnitude, magnitude + 1]
    .flatMap((exponent) => [1, 2, 5].map((digit) => ({ digit, exponent, step: Number(`${digit}e${exponent}`) })))
    .find((candidate) => candidate.step >= minStep);
  const ticks = [];
  for (let index = Math.floor(low / step); index <= Math.ceil(high / step); index++) {
    let label = index ? `${index * digit}e${exponent}` : "0";
    const value = Number(label);
    if (Math.abs(exponent) <= parameters.max_fixed_point_exponent) {
      label = value.toLocaleString("en", { minimumFractionDigits: Math.max(-exponent, 0) });
    }
    ticks.push({ value, label: label.replaceAll("-", "−") });
  }
  return ticks;
}

function buildPaths(points, isDashed, parameters) {
  const hasAllDots = points.length <= parameters.max_points_with_dots && !isDashed;
  const paths = { stroke: "", dots: "" };
  points.forEach((point, index) => {
    if (!point) return;
    paths.stroke += `${points[index - 1] ? "L" : "M"}${point}`;
    if (hasAllDots || !(points[index - 1] || points[index + 1])) paths.dots += `M${point}h.01`;
  });
  return paths;
}

/** Sets each of `variables` as a CSS custom property of `element`, and returns `element`. */
function setStyleVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
  return element;
}

/** Replaces the contents of `container`, a ".line-chart" element, with those of `chart`. */
function drawLineChart(container, chart, parameters) {
  const appendItem = (selector, tag, properties, variables = {}) => {
    const item = Object.assign(document.createElement(tag), properties);
    container.querySelector(selector).append(setStyleVariables(item, variables));
  };
  const yTicks = chooseYTicks(chart.lines.flatMap((line) => line.y.filter((y) => y !== null)), parameters);
  const scaleX = createXScale(chart);
  const scaleY = (y) => scaleToPercent(y, yTicks.at(-1).value, yTicks[0].value);
  const labelWidth = Math.max(0, ...chart.labels.map((label) => [...label].length)) + 1;

  for (const parent of container.querySelectorAll(".legend, .x-axis, .y-axis, svg, .markers")) parent.replaceChildren();
  setStyleVariables(container, { "label-width": labelWidth });
  container.classList.toggle("dense", chart.x.length > parameters.max_points_with_thick_lines);
  for (const { label } of yTicks.toReversed()) appendItem(".y-axis", "span", { textContent: label + chart.unit });
  for (const [widthClass, capacity] of Object.entries(parameters.axis_capacities)) {
    const spacing = Math.min((100 * labelWidth) / capacity, 50);
    setStyleVariables(container.querySelector(`.${widthClass}`), { spacing });
    for (const { position, label } of chooseXTicks(chart, scaleX, spacing)) {
      appendItem(`.${widthClass}`, "span", { textContent: label }, { x: position });
    }
  }
  const svg = container.querySelector("svg");
  for (const { name, colour, y: values, dashed } of chart.lines) {
    appendItem(".legend", "li", { textContent: name }, { colour });
    const points = values.map((y, index) => (y === null ? null : `${scaleX(chart.x[index])},${scaleY(y)}`));
    const paths = Object.entries(buildPaths(points, dashed, parameters)).map(([kind, pathData]) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", dashed ? `${kind} dashed` : kind);
      path.setAttribute("d", pathData);
      return setStyleVariables(path, { colour });
    });
    svg.prepend(...paths);
  }
  for (const { x, y, colour, shape } of chart.markers) {
    if (y !== null) appendItem(".markers", "i", { className: shape }, { colour, x: scaleX(x), y: scaleY(y) });
  }
}

function findNearestIndex(values, target) {
  let nearestIndex = 0;
  values.forEach((value, index) => {
    if (Math.abs(value - target) < Math.abs(values[nearestIndex] - target)) nearestIndex = index;
  });
  return nearestIndex;
}

/** Makes `container` show `formatText(chart, index)` for the x position nearest to the pointer. */
function addReadout(container, chart, formatText) {
  const [axes, plot, cursor, readout] = [".axes", ".plot", ".cursor", ".readout"].map((selector) =>
    container.querySelector(selector),
  );
  const positions = chart.x.map(createXScale(chart));
  axes.onpointermove = axes.onpointerdown = (event) => {
    const { left, right } = plot.getBoundingClientRect();
    const index = findNearestIndex(positions, scaleToPercent(event.clientX, left, right));
    readout.textContent = formatText(chart, index);
    setStyleVariables(cursor, { x: positions[index] }).hidden = false;
  };
  readout.textContent = "Point at the chart for its values.";
  readout.hidden = false;
  cursor.hidden = true;
}
