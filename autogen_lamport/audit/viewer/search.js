// Search, among the rows that the filters let through.

const MOST_MARKS = 300;
const found = { pattern: null, events: new Set(), origin: -1 };  // `origin` was selected when the search began

// A text as nodes, with each hit marked.
function marked(text) {
  const nodes = [];
  let end = 0;
  for (const hit of found.pattern ? text.matchAll(new RegExp(found.pattern, "giu")) : NONE) {
    if (nodes.length > 2 * MOST_MARKS) break;
    nodes.push(text.slice(end, hit.index), element("mark", "", hit[0]));
    end = hit.index + hit[0].length;
  }
  return [...nodes, text.slice(end)];
}

function findMatches() {
  const needle = byId("search").value, known = new Int8Array(texts.length);
  if (!found.pattern) found.origin = state.event;
  const pattern = found.pattern = needle ? new RegExp(needle.replace(/[$()*+./?[\\\]^{|}]/g, "\\$&"), "iu") : null;
  const holds = (text) => pattern.test(text);
  const hits = (text = 0) => (known[text] ||= holds(texts[text]) ? 1 : -1) > 0;
  const isMatch = (event) => {
    const row = ownRowOf(event);
    if (hits(events.content[event]) || findingsAt.get(event)?.some((each) => holds(each.code) || holds(each.message))) return true;
    if (needle === numberOf(event)) return true;
    if (is(event, CALL) && (hits(events.content[data.calls[event].end]) || hits(data.setups[data.calls[event].setup ?? 0][0]))) return true;
    if (!row) return holds(describe(event));
    return hits(row.text) || hits(row.sender) || row.tags?.some(holds)
      || row.tools?.some((line) => hits(line.text) || holds(line.tool) || holds(line.id));
  };
  found.events = new Set(pattern ? layout.items.filter(isMatch) : NONE);
  countMatches();
}

function countMatches() {
  const { size } = found.events, at = size ? [...found.events].indexOf(layout.items[itemShowing(state.event)]) : -1;
  byId("matches").textContent = !found.pattern ? "" : !size ? "no match" : at < 0 ? `${size} found` : `${at + 1} of ${size}`;
}

// From the selected row on, which itself counts unless `by` says to move.
function showMatch(by) {
  const matches = [...found.events], here = layout.items[itemShowing(state.event)] ?? state.event;
  const next = by < 0 ? matches.findLast((event) => event < here) ?? matches.at(-1) : matches.find((event) => event >= here + by) ?? matches[0];
  if (next === undefined) return !by && found.pattern && state.event !== found.origin ? select(found.origin) : unmark();
  select(next);
  details.querySelector("mark")?.scrollIntoView({ block: "center" });
}

// In place, so that the reader keeps theirs.
function unmark() {
  for (const mark of document.querySelectorAll("#side mark")) mark.replaceWith(mark.textContent);
  drawTranscript();
}

function clearSearch() {
  byId("search").value = "";
  findMatches();
  unmark();
}
