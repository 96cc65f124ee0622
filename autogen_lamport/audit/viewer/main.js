// Selection, search, keys and the theme.

function select(event, row) {
  Object.assign(state, { event, row, relations: event < 0 ? null : relationsTo(event) });
  // A row that is no tick, such as a refusal, is shown by the tick before it.
  const near = events[event] ?? (row < 0 ? null : events.findLast((each) => each.seq < rows[row].seq));
  if (near) revealEvent(near);
  if (row >= 0) revealRow(row);
  drawDiagram();
  drawTranscript();
  drawDetails();
}

function selectRow(index) {
  if (rows[index]) select(rows[index].event, index);
}

function stepEvent(by) {
  const seq = (events[state.event] ?? rows[state.row])?.seq ?? (by > 0 ? 0 : Infinity);
  const index = by > 0 ? events.findIndex((each) => each.seq > seq) : events.findLastIndex((each) => each.seq < seq);
  if (index >= 0) select(index, events[index].row);
}

function stepRow(by) {
  if (state.row >= 0 || state.event < 0) return selectRow(Math.max(0, state.row + by));
  const seq = events[state.event].seq;
  selectRow(by > 0 ? rows.findIndex((row) => row.seq > seq) : rows.findLastIndex((row) => row.seq < seq));
}

let haystacks = null;

function search() {
  const needle = byId("search").value.toLowerCase();
  haystacks ??= rows.map((row) => (
    [row.sender, rowText(row), ...(row.tools ?? []).map((line) => line.id)].join("\n").toLowerCase()
  ));
  state.matches = new Set(needle ? haystacks.flatMap((text, index) => (text.includes(needle) ? [index] : [])) : []);
  showMatch(0);
}

function showMatch(position) {
  const matches = [...state.matches], at = (position + matches.length) % matches.length;
  byId("matches").textContent = matches.length ? `${at + 1} of ${matches.length}` : byId("search").value && "no match";
  if (matches.length) selectRow(matches[at]);
  else drawTranscript();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
}

const KEYS = {
  ArrowDown: () => stepEvent(1), j: () => stepEvent(1), ArrowUp: () => stepEvent(-1), k: () => stepEvent(-1),
  ArrowRight: () => stepRow(1), ArrowLeft: () => stepRow(-1),
  Home: () => selectRow(0), End: () => selectRow(rows.length - 1),
  Escape: () => select(-1, -1), "/": () => byId("search").select(), t: switchTheme,
};

document.addEventListener("keydown", (key) => {
  if (key.ctrlKey || key.metaKey || key.altKey) return;
  if (key.target === byId("search")) {
    if (key.key === "Enter") showMatch([...state.matches].indexOf(state.row) + (key.shiftKey ? -1 : 1));
    if (key.key === "Escape") key.target.blur();
  } else if (Object.hasOwn(KEYS, key.key)) {
    key.preventDefault();
    KEYS[key.key]();
  }
});

function redraw() {
  layOutDiagram();
  drawDiagram();
  drawTranscript();
}

document.title = byId("title").textContent = data.title;
byId("verdict").textContent = data.summary;
byId("verdict").classList.add(data.summary.startsWith("ok") ? "good" : data.ok ? "warning" : "error");
byId("integrity").textContent = `integrity: ${data.integrity}`;
byId("integrity").classList.add({ broken: "error", anchored: "good", signed: "good" }[data.integrity] ?? "plain");
byId("meaning").textContent = data.meaning;
byId("apart").textContent = apartIsConcurrent ? "concurrent" : "of unknown order";
byId("search").addEventListener("input", search);
byId("theme").addEventListener("click", switchTheme);
diagram.addEventListener("scroll", drawDiagram);
transcript.addEventListener("scroll", drawTranscript);
window.addEventListener("resize", redraw);
redraw();
drawDetails();
drawFindings();
