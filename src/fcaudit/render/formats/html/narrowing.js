// Narrows the page to a grain, group, window and model. One state, which is stored in the session
// history, sets both the controls and the figures, so that they agree after Back and Forward.
// Each of its fields is an index, and `details` is the id of the entry in the dialog, or null.

const FILTER_IDS = ["grain", "group", "window", "model"];
const FLOAT_TOLERANCE = 1e-9;
let state = null;
let showEntries = null;

function getDefaultState(grainIndex) {
  const { windows, default_window: defaultWindow } = grains[grainIndex];
  const window = windows.findIndex(({ name }) => name === defaultWindow);
  return { grain: grainIndex, group: 0, window, model: 0, details: null };
}

function navigate(changes) {
  history.pushState({ ...state, ...changes }, "");
  applyState(history.state);
}

/** Narrows the page to `entry` if it is a group, and otherwise opens its dialog. */
function openEntry(entry) {
  const grainIndex = grains.indexOf(entry.grain);
  const base = grainIndex === state.grain ? state : getDefaultState(grainIndex);
  if (isSeries(entry) || isTotal(entry)) {
    navigate({ ...base, details: entry.id });
  } else {
    navigate({ ...base, group: entry.id });
    scrollTo(0, 0);
  }
}

function fillFilters(grain) {
  setSelectOptions("window", grain.windows.map(({ label }) => label));
  setSelectOptions("model", grain.models.map(({ name }) => name));
  const optionGroups = [];
  const groups = grain.entries.filter((entry) => !isSeries(entry) && !isTotal(entry));
  for (const [{ title }, entries] of Map.groupBy(groups, (entry) => entry.seriesTable)) {
    const optionGroup = Object.assign(createElement("optgroup"), { label: title });
    entries.sort((left, right) => collator.compare(left.title, right.title));
    optionGroup.append(...entries.map((entry) => new Option(entry.title, entry.id)));
    optionGroups.push(optionGroup);
  }
  getElement("group").replaceChildren(new Option("Everything", 0), ...optionGroups);
  getElement("group").parentNode.hidden = !groups.length;
}

function createTile(label, value, description, tone = "") {
  const tile = createElement("div", "", tone);
  const definition = createElement("dd");
  definition.append(createElement("b", value), " ", createElement("span", description, "note"));
  tile.append(createElement("dt", label), definition);
  return tile;
}

function createAccuracyTile(accuracy, target) {
  if (target == null || accuracy == null) return createTile("Accuracy", formatPercent(accuracy), "100 minus WAPE.");
  const isMet = accuracy >= target - FLOAT_TOLERANCE;
  const description = `${isMet ? "✓ Meets" : "✗ Below"} the target of ${formatPercent(target)}.`;
  return createTile("Accuracy", formatPercent(accuracy), description, isMet ? "good" : "bad");
}

function buildTrendChart({ grain, group, modelIndex }, target) {
  const { seriesTable, pointStart, pointEnd } = group;
  const accuracies = grain.periods.map(() => null);
  for (let index = pointStart; index < pointEnd; index++) {
    accuracies[seriesTable.period_indices[index]] = computeAccuracy(seriesTable.wapes[modelIndex][index]);
  }
  const lines = [{ ...grain.models[modelIndex], y: accuracies }];
  if (target != null) lines.push({ name: "Target", colour: NEUTRAL_COLOUR, dashed: true, y: accuracies.map(() => target) });
  return { labels: grain.periods, x: [...grain.periods.keys()], unit: "%", ticks: [], lines, markers: [] };
}

function renderNarrowedFigures(selection) {
  const { grain, group, window, modelIndex } = selection;
  const section = getElement("narrowed");
  const { volume, wape, bias } = computeMetrics(group, selection);
  const target = group.seriesTable.targets[group.index];
  const groupTitle = isTotal(group) ? "Everything" : group.title;
  getElement("narrowed-title").textContent = `${groupTitle}: ${grain.models[modelIndex].name}, ${grain.scope}. ${window.label}`;
  let note = "The verdict, the findings and the other sections cover the whole report, so they are hidden.";
  let tiles = [];
  const hasConflict = hasFilterConflict(selection);
  if (hasConflict) {
    note =
      "This page has no figures for this choice. Its forecasts or actuals have other gaps than those of the whole " +
      "report, so it must be scored on other rows. Run the command with --where for these figures.";
  } else if (!grain.is_pooled) {
    note = `This page cannot recompute --average series. Run the command with --where for these figures. ${note}`;
  } else if (volume == null) {
    note = `Nothing was scored in this window. ${note}`;
  } else {
    tiles = [
      createAccuracyTile(computeAccuracy(wape), target),
      createTile("WAPE", formatPercent(wape), "All misses, as a share of the actuals."),
      createTile("Bias", formatBias(bias), grain.bias_description),
      createTile("Volume", formatRounded(volume), "The sum of the actuals that were scored."),
    ];
  }
  getElement("narrowed-note").textContent = note;
  section.querySelector(".tiles").replaceChildren(...tiles);
  section.querySelector("figure").hidden = hasConflict || !grain.is_pooled || grain.periods.length < 2;
  getElement("show-history").hidden = hasConflict;
  const chart = buildTrendChart(selection, target);
  const container = section.querySelector(".line-chart");
  container.querySelector(".axes").ariaLabel = "Its accuracy in every period";
  drawLineChart(container, chart, parameters);
  makeInteractive(container, chart);
}

function applyState(newState) {
  const grain = grains[newState.grain];
  if (newState.grain !== state?.grain) fillFilters(grain);
  const hasNewFilters = FILTER_IDS.some((id) => newState[id] !== state?.[id]);
  state = newState;
  const selection = { grain, group: grain.entries[state.group], window: grain.windows[state.window], modelIndex: state.model };
  const defaultState = getDefaultState(0);
  const isNarrowed = FILTER_IDS.some((id) => state[id] !== defaultState[id]);
  for (const id of FILTER_IDS) getElement(id).value = state[id];
  document.body.classList.toggle("narrowed", isNarrowed);
  getElement("series").hidden = getElement("explorer").hidden = hasFilterConflict(selection);
  getElement("narrowed").hidden = getElement("reset").hidden = !isNarrowed;
  if (hasNewFilters) {
    if (isNarrowed) renderNarrowedFigures(selection);
    showEntries(selection);
  }
  if (state.details === null) getElement("details").close();
  else showDetails(grain.entries[state.details], selection);
}

/** Returns whether `saved` is a state of this page. The file may have been rewritten since. */
function isValidState(saved) {
  const grain = grains[saved?.grain];
  const group = grain?.entries[saved.group];
  if (!group || isSeries(group)) return false;
  return saved.window in grain.windows && saved.model in grain.models && (saved.details ?? 0) in grain.entries;
}

function restoreState() {
  // A link to a section adds a history entry that has no state.
  if (!isValidState(history.state)) history.replaceState(state ?? getDefaultState(0), "");
  applyState(history.state);
}

async function initializeNarrowing() {
  await Promise.all(grains.map(loadGrain));
  document.querySelectorAll("table.sortable").forEach(linkRowsToEntries);
  showEntries = initializeExplorer();
  setSelectOptions("grain", grains.map((grain) => grain.title));
  for (const id of FILTER_IDS) {
    getElement(id).onchange = ({ target }) => {
      const index = Number(target.value);
      navigate(id === "grain" ? getDefaultState(index) : { [id]: index });
    };
  }
  getElement("reset").onclick = () => navigate(getDefaultState(0));
  getElement("show-history").onclick = () => navigate({ details: state.group });
  getElement("details").onclose = () => {
    if (state.details !== null && !getElement("details").open) history.back();
  };
  addEventListener("popstate", restoreState);
  restoreState();
  getElement("filters").hidden = false;
}

if (grains.length) initializeNarrowing();
