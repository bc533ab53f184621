// Entries. An entry is one row of a series table: a series, a group of series, or the total.
// A `selection` has a `grain`, a `group` (an entry, or the total), a `window` and a `modelIndex`.

function normalizeSearchText(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
}

function buildEntries(grain, seriesTable) {
  let pointEnd = 0;
  return seriesTable.names.map((name, index) => {
    const pointStart = pointEnd;
    pointEnd += seriesTable.point_counts[index];
    const title = seriesTable.titles[index] ?? name;
    const description = seriesTable.descriptions[index];
    const normalizedNames = [name, title].map(normalizeSearchText);
    const searchText = normalizeSearchText(`${title} ${description}`);
    return { grain, seriesTable, index, name, title, description, pointStart, pointEnd, normalizedNames, searchText };
  });
}

function decodeNumbers(base64Text) {
  const bytes = Uint8Array.from(atob(base64Text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Decompresses the series tables of `grain` in place, and sets its `entries`. The total is first. */
async function loadGrain(grain) {
  for (const seriesTable of grain.series_tables) Object.assign(seriesTable, await decodeNumbers(seriesTable.points));
  grain.entries = grain.series_tables.flatMap((seriesTable) => buildEntries(grain, seriesTable));
  grain.entries.forEach((entry, id) => (entry.id = id));
}

const isSeries = (entry) => entry.seriesTable.kind === "series";
const isTotal = (entry) => entry.id === 0;

/** Returns whether `entry` is one of the series of `group`. */
function isMember(entry, group) {
  return entry.seriesTable.group_names[group.seriesTable.kind]?.[entry.index] === group.name;
}

/** Returns whether --where would score other rows for a selection than the whole report did. */
function hasFilterConflict({ group, window }) {
  return group.seriesTable.filter_conflicts[window.name]?.includes(group.index) ?? false;
}

function computePercent(numerator, denominator) {
  return denominator && numerator != null ? (100 * numerator) / denominator : null;
}

function computeAccuracy(wape) {
  return wape == null ? null : Math.max(100 - wape, 0);
}

/** Returns the figures of `entry` in a selection. A figure is null if its sums are not embedded. */
function computeMetrics({ seriesTable, index }, { group, window, modelIndex }) {
  const sums = seriesTable.window_sums[window.name];
  const volume = sums.volumes[index];
  const absoluteError = sums.absolute_errors[modelIndex]?.[index];
  const groupAbsoluteError = group.seriesTable.window_sums[window.name].absolute_errors[modelIndex][group.index];
  return {
    volume,
    wape: computePercent(absoluteError, volume),
    bias: computePercent(sums.errors[modelIndex]?.[index], volume),
    errorShare: computePercent(absoluteError, groupAbsoluteError),
  };
}

/** Returns the period indices, the stock-outs, and the columns of values of `entry`. */
function getPoints({ grain, seriesTable, pointStart, pointEnd }) {
  const sliceValues = (values) => values.slice(pointStart, pointEnd);
  return {
    periodIndices: sliceValues(seriesTable.period_indices),
    stockouts: sliceValues(seriesTable.stockouts),
    columns: [
      { name: "Actual", colour: "currentColor", values: sliceValues(seriesTable.actuals) },
      ...seriesTable.forecasts.map((values, modelIndex) => ({ ...grain.models[modelIndex], values: sliceValues(values) })),
      ...Object.entries(seriesTable.quantiles).map(([name, values]) => ({
        name,
        colour: NEUTRAL_COLOUR,
        dashed: true,
        values: sliceValues(values),
      })),
    ],
  };
}
