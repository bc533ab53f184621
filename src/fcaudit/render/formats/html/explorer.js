// The series explorer, and the links from table rows to entries.

const INITIAL_ROW_LIMIT = 15;
// The columns of the #entries table: the entry's title, then keys of computeMetrics.
const EXPLORER_COLUMNS = ["title", "volume", "wape", "bias", "errorShare"];

/** Fills the <select> with `id`, using indices as values. It is hidden if there is no choice. */
function setSelectOptions(id, labels) {
  const select = getElement(id);
  select.replaceChildren(...labels.map((label, index) => new Option(label, index)));
  select.parentNode.hidden = labels.length < 2;
}

function createEntryButton(entry, text) {
  return Object.assign(createElement("button", text, "link"), { onclick: () => openEntry(entry) });
}

/** Makes each row label of `table` open the entry of that name, if there is one. */
function linkRowsToEntries(table) {
  const grain = grains.find((candidate) => candidate.grain === table.dataset.grain);
  if (!grain) return;
  const entryByLabel = new Map();
  for (const entry of grain.entries) {
    if (entry.seriesTable.kind === table.dataset.rowDimension) entryByLabel.set(entry.name, entry).set(entry.title, entry);
    if (table.dataset.topic === "scorecard" && entry.seriesTable.titles.length) entryByLabel.set(entry.title, entry);
  }
  for (const { cells } of table.tBodies[0].rows) {
    const entry = entryByLabel.get(cells[0].textContent);
    if (entry) cells[0].replaceChildren(createEntryButton(entry, cells[0].textContent));
  }
}

function createExplorerRow(entry, selection, headers) {
  const { volume, wape, bias, errorShare } = computeMetrics(entry, selection);
  const texts = ["", formatRounded(volume), formatPercent(wape), formatBias(bias), formatPercent(errorShare)];
  const row = createElement("tr");
  texts.forEach((text, columnIndex) => {
    const cell = row.appendChild(createElement("td", text, headers[columnIndex].className));
    cell.dataset.label = headers[columnIndex].textContent;
  });
  row.cells[0].append(createEntryButton(entry, entry.title), " ", createElement("span", entry.description, "note"));
  return row;
}

/**
 * Returns the `entries` of `grain` that match `searchText`, with exact names first. The name of a
 * group matches exactly its series. Other text matches as a phrase, or else term by term.
 */
function searchEntries(grain, entries, searchText) {
  const terms = normalizeSearchText(searchText.trim()).split(/\s+/);
  const query = terms.join(" ");
  if (!query) return entries;
  const isExactMatch = (entry) => entry.normalizedNames.includes(query);
  const groups = grain.entries.filter((entry) => !isSeries(entry) && !isTotal(entry) && isExactMatch(entry));
  const predicates = [
    (entry) => entry.searchText.includes(query),
    (entry) => terms.every((term) => entry.searchText.includes(term)),
  ];
  let isMatch = predicates.find((predicate) => grain.entries.some(predicate)) ?? predicates[0];
  if (groups.length) isMatch = (entry) => groups.some((group) => isMember(entry, group));
  return [...entries.filter(isExactMatch), ...entries.filter((entry) => !isExactMatch(entry) && isMatch(entry))];
}

function describeExplorerScope({ grain, group, window, modelIndex }) {
  const sentences = [`${grain.models[modelIndex].name}, ${grain.scope}. ${window.label}.`];
  const series = grain.entries.find(isSeries);
  if (!series) {
    sentences.push("This page has no list of series.");
  } else if (!isTotal(group) && !series.seriesTable.group_names[group.seriesTable.kind]) {
    sentences.push(`This page has no series by ${group.seriesTable.title}. Run the command with --where to list them.`);
  } else if (modelIndex >= series.seriesTable.forecasts.length) {
    sentences.push("This page has no figures of this model for single series.");
  }
  return sentences.join(" ");
}

/** Sets up the explorer, and returns a function that shows the entries of a selection. */
function initializeExplorer() {
  const table = getElement("entries");
  const headers = table.tHead.rows[0].cells;
  let selection = null;
  let sortColumn = "errorShare";
  let sortDirection = DESCENDING;
  let rowLimit = INITIAL_ROW_LIMIT;
  let sortedEntries = [];

  function renderRows() {
    // Option 0 is "everything", which selects no series table.
    const seriesTable = selection.grain.series_tables[getElement("kind").value - 1];
    const entries = seriesTable ? sortedEntries.filter((entry) => entry.seriesTable === seriesTable) : sortedEntries;
    const matches = searchEntries(selection.grain, entries, getElement("search").value);
    const visibleEntries = matches.slice(0, rowLimit);
    table.tBodies[0].replaceChildren();
    for (const entry of visibleEntries) table.tBodies[0].append(createExplorerRow(entry, selection, headers));
    getElement("count").textContent = matches.length
      ? `${formatRounded(visibleEntries.length)} of ${formatRounded(matches.length)}.`
      : "Nothing matches.";
    getElement("show-more").hidden = visibleEntries.length === matches.length;
  }

  function sortAndRenderRows() {
    const { grain, group } = selection;
    const getSortKey = (entry) => (sortColumn === "title" ? entry.title : computeMetrics(entry, selection)[sortColumn]);
    sortedEntries = grain.entries
      .filter((entry) => isTotal(group) || isMember(entry, group))
      .map((entry) => ({ entry, key: getSortKey(entry) }))
      .sort((left, right) => compareValues(left.key, right.key, sortDirection))
      .map(({ entry }) => entry);
    renderRows();
  }

  addSortButtons(table, (columnIndex, direction) => {
    sortColumn = EXPLORER_COLUMNS[columnIndex];
    sortDirection = direction;
    sortAndRenderRows();
  });
  headers[EXPLORER_COLUMNS.indexOf(sortColumn)].setAttribute("aria-sort", "descending");
  getElement("search").oninput = getElement("kind").onchange = () => {
    rowLimit = INITIAL_ROW_LIMIT;
    renderRows();
  };
  getElement("show-more").onclick = () => {
    rowLimit *= 4;
    renderRows();
  };
  getElement("explorer-fallback").classList.add("print-only");

  return (newSelection) => {
    const { grain, group } = newSelection;
    if (group !== selection?.group) {
      const kinds = isTotal(group) ? grain.series_tables.map((seriesTable) => seriesTable.title) : [];
      setSelectOptions("kind", ["everything", ...kinds]);
      getElement("search").value = "";
      rowLimit = INITIAL_ROW_LIMIT;
    }
    selection = newSelection;
    getElement("explorer-scope").textContent = describeExplorerScope(selection);
    getElement("explorer-note").textContent = grain.explorer_note;
    sortAndRenderRows();
  };
}
