// Selection, filters, keys, the address and the theme.

function select(event, record = "replaceState") {
  state.event = event;
  state.relations = is(event, CAUSAL) ? relationsTo(event) : null;
  state.tally = tallyRelations();
  byId("apart").textContent = state.tally.apart;
  if (event >= 0) {
    revealEvent(event);
    revealRow(event);
  }
  drawDiagram();
  drawTranscript();
  drawDetails();
  countMatches();
  if (record) writeAddress(record);
}

// For an event that the filters may hide. The browser's back button returns from it.
function show(event) {
  if (itemShowing(event) < 0 && (state.agents.size || state.kinds.size)) {
    state.agents.clear();
    state.kinds.clear();
    arrange();
  }
  select(event, "pushState");
}

function goTo(event) {
  show(event);
  details.focus();
}

function stepEvent(by) {
  const isStop = (event) => layout.itemOf[event] >= 0
    || ((layout.leader[event] === event || (state.byTime && is(event, CALL) && layout.columns[events.lane[event]] >= 0))
      && (!state.kinds.size || itemShowing(event) >= 0));
  let event = (state.event < 0 && by < 0 ? count : state.event) + by;
  while (event >= 0 && event < count && !isStop(event)) event += by;
  if (event >= 0 && event < count) select(event);
}

function stepRow(by) {
  const { items } = layout, here = itemShowing(state.event), after = firstWhere(items.length, (at) => items[at] > state.event);
  selectRow(here >= 0 ? here + by : by > 0 ? after : after - 1);
}

function selectRow(item) {
  if (item in layout.items) select(layout.items[item]);
}

// After a change to the filters, the axis or the folding.
function arrange() {
  layOut();
  byId("rows").style.height = `${layout.tops.at(-1)}px`;
  byId("rows").classList.toggle("none", !layout.items.length && state.agents.size + state.kinds.size > 0);
  byId("time-axis").checked = state.byTime;
  byId("fold").checked = state.folds;
  for (const [filter, name, chosen] of FILTERS) {
    filter.firstChild.textContent = chosen.size ? `${name} (${chosen.size})` : name;
    for (const box of filter.querySelectorAll("input")) box.checked = chosen.has(box.value);
  }
  sizeDiagram();
  findMatches();
}

function change(settings) {
  const first = layout.items[firstWhere(layout.items.length, (at) => layout.tops[at + 1] > transcript.scrollTop)];
  Object.assign(state, settings);
  arrange();
  if (state.event < 0 && first !== undefined) {
    revealEvent(first);
    revealRow(first);
  }
  select(state.event);
}

function allKinds() {
  const kinds = new Set();
  for (let event = 0; event < count; event++) for (const kind of kindsOf(event)) kinds.add(kind);
  return [EVERY_EVENT, ...[...kinds].sort()];
}

const FILTERS = [
  [byId("agent-filter"), "Agents", state.agents, () => data.lanes.map(([name]) => name)],
  [byId("kind-filter"), "Kinds", state.kinds, allKinds],
];

for (const [filter, , chosen, options] of FILTERS) {
  filter.firstChild.addEventListener("click", () => filter.lastChild.append(...options().map((value) => {
    const box = Object.assign(element("input"), { type: "checkbox", value, checked: chosen.has(value) });
    box.addEventListener("change", () => {
      chosen[box.checked ? "add" : "delete"](value);
      change({});
    });
    return element("label", "", box, " ", value);
  })), { once: true });
  for (const type of ["click", "focusin"]) {
    document.addEventListener(type, ({ target }) => { if (!filter.contains(target)) filter.open = false; });
  }
}

let isKeyHeld = false;  // browsers limit how often the address may change

function writeAddress(how) {
  const address = new URLSearchParams([
    ...(state.event < 0 ? NONE : [["event", events.seq[state.event]]]),
    ...(state.byTime ? [["axis", "time"]] : NONE),
    ...(state.folds ? NONE : [["broadcasts", "all"]]),
    ...[...state.agents].map((name) => ["agent", name]),
    ...[...state.kinds].map((kind) => ["kind", kind]),
  ]).toString();
  if (!isKeyHeld && address !== location.hash.slice(1)) history[how](null, "", `#${address}`);
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1)), wanted = address.get("event");
  for (const [chosen, name, known] of [[state.agents, "agent", FILTERS[0][3]], [state.kinds, "kind", allKinds]]) {
    chosen.clear();
    for (const value of address.has(name) ? known() : NONE) if (address.getAll(name).includes(value.toWellFormed())) chosen.add(value);
  }
  Object.assign(state, { byTime: address.get("axis") === "time" && data.start > 0, folds: address.get("broadcasts") !== "all" });
  arrange();
  select(wanted ? events.seq.indexOf(Number(wanted)) : -1, null);
  if (wanted && state.event < 0) notify(`This log has no event ${wanted}`);
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

function escape({ target }) {
  const open = FILTERS.find(([filter]) => filter.open)?.[0];
  if (open) {
    open.open = false;
    return open.firstChild.focus();
  }
  clearSearch();
  if (target === byId("search") || (cameByKey && byId("side").contains(target))) transcript.focus();
  else select(-1);
}

const KEYS = {
  ArrowDown: () => stepEvent(1), j: () => stepEvent(1), ArrowUp: () => stepEvent(-1), k: () => stepEvent(-1),
  ArrowRight: () => stepRow(1), ArrowLeft: () => stepRow(-1),
  Home: () => selectRow(0), End: () => selectRow(layout.items.length - 1),
  "/": () => byId("search").select(), c: copySelected, f: nextFinding, t: switchTheme,
  a: () => byId("time-axis").click(), b: () => byId("fold").click(),
};

// Whoever has come into a pane by the keyboard needs these to scroll it.
const SCROLLING = ["ArrowDown", "ArrowUp", "Home", "End"];
let usesKeys = false, cameByKey = false;
document.addEventListener("keydown", () => { usesKeys = true; }, true);
document.addEventListener("pointerdown", () => { usesKeys = cameByKey = false; }, true);
document.addEventListener("focusin", () => { cameByKey = usesKeys; });

function actionFor({ key, target, shiftKey }) {
  if (SCROLLING.includes(key) && cameByKey && target.closest?.("#side, .filter[open]")) return null;
  if (key === "Escape") return escape;
  if (target === byId("search")) return key === "Enter" && (() => showMatch(shiftKey ? -1 : 1));
  if (key === "Enter") return [transcript, diagram, document.body].includes(target) && (() => details.focus());
  return Object.hasOwn(KEYS, key) && KEYS[key];
}

document.addEventListener("keydown", (press) => {
  const action = !(press.ctrlKey || press.metaKey || press.altKey || press.isComposing) && actionFor(press);
  if (!action) return;
  press.preventDefault();
  isKeyHeld = press.repeat;
  action(press);
});
document.addEventListener("keyup", () => {
  if (!isKeyHeld) return;
  isKeyHeld = false;
  writeAddress("replaceState");
});

byId("time-axis").disabled = !data.start;
byId("time-axis").addEventListener("change", ({ target }) => change({ byTime: target.checked }));
byId("fold").addEventListener("change", ({ target }) => change({ folds: target.checked }));
byId("search").addEventListener("input", () => {
  findMatches();
  showMatch(0);
});
byId("theme").addEventListener("click", switchTheme);
diagram.addEventListener("scroll", drawDiagram);
transcript.addEventListener("scroll", drawTranscript);
window.addEventListener("hashchange", readAddress);
window.addEventListener("resize", () => {
  sizeDiagram();
  drawDiagram();
  drawTranscript();
});
drawReport();
readAddress();
