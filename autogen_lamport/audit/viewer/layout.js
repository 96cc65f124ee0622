// What the filters let through, and where each of those is in the diagram and in the transcript.

const LEVEL = 21, MARGIN = 24, USUAL_CALL = 120, LONGEST_PAUSE = 720, TALLEST = 15e6;
const TALL_ROW = 76, SHORT_ROW = 58, BRIEF_ROW = 29;
const EVERY_EVENT = "every event";
const layout = {
  lanes: [], columns: [], height: 0, y: new Float64Array(count),
  leader: new Int32Array(count),  // the drawn event that stands for it, or -1
  items: [], tops: [0], itemOf: new Int32Array(count),
};

// A row goes by its kind and its origin, and any other event by its own kind.
function kindsOf(event) {
  const row = ownRowOf(event), call = callOf(event);
  const kinds = row ? [row.kind, row.origin && `from ${row.origin}`] : [call === undefined && kindOf(event).replaceAll("_", " ")];
  if (call === event) kinds.push(CALL_NAMES[kindOf(event)]);
  if (row && kindOf(event) === "refusal") kinds.push("refusal");
  if (findingsAt.has(event)) kinds.push("finding");
  return kinds.filter(Boolean);
}

function isOfTheKinds(event) {
  if (state.kinds.size) return state.kinds.has(EVERY_EVENT) || kindsOf(event).some((kind) => state.kinds.has(kind));
  const row = rowOf(event);
  // What led to no row, such as a lone agent's answer, would otherwise be missed.
  return row ? row.event === event : is(event, CALL) || events.content[event] !== 0 || findingsAt.has(event);
}

function layOutRows() {
  const involved = new Set();  // rows
  const isChosen = (event) => layout.columns[events.lane[event]] >= 0;
  for (let event = 0; state.agents.size && event < count; event++) {
    if (isChosen(event) && is(event, DRAWN) && kindOf(event) !== "local") involved.add(events.row[event]);
  }
  Object.assign(layout, { items: [], tops: [0] }).itemOf.fill(-1);
  for (let event = 0, top = 0; event < count; event++) {
    const row = ownRowOf(event);
    if (!isOfTheKinds(event) || (state.agents.size && !isChosen(event) && !(row && involved.has(events.row[event])))) continue;
    layout.itemOf[event] = layout.items.push(event) - 1;
    top += !isMessage(row) ? BRIEF_ROW : texts[row.text ?? 0].length > 40 || row.tools ? TALL_ROW : SHORT_ROW;
    layout.tops.push(top);
  }
}

// The row that shows an event: its own, or the one that it is folded into.
const itemShowing = (event) => (layout.itemOf[event] >= 0 ? layout.itemOf[event] : layout.itemOf[rowOf(event)?.event] ?? -1);

function findLeaders() {
  const last = data.lanes.map(() => -1), said = (event) => rowOf(event)?.text;
  for (let event = 0; event < count; event++) {
    const lane = events.lane[event], before = last[lane] ?? -1;
    const isShown = is(event, DRAWN) && (lane < 0 ? kindOf(event) === "stop" : layout.columns[lane] >= 0);
    const folds = isShown && state.folds && is(event, BROADCAST) && is(before, BROADCAST)
      && said(event) === said(before) && events.peer[event] !== events.peer[before];
    layout.leader[event] = !isShown ? -1 : folds ? before : event;
    if (isShown && !folds && lane >= 0) last[lane] = event;
  }
}

// Calls `place` with each event, and the least height at which it is below all that it follows.
function stack(order, place) {
  const { y, leader } = layout, bottoms = data.lanes.map(() => MARGIN - LEVEL);
  let floor = MARGIN - LEVEL, lowest = floor;
  for (const event of order) {
    const lane = events.lane[event];
    // A history does not show all that its agents heard, so there only the file's order can be trusted.
    const isLast = lane < 0 || (!data.complete && kindOf(event) !== "receive") || kindOf(event) === "message";
    let above = isLast ? lowest : Math.max(floor, bottoms[lane]);
    for (const cause of causesOf(event)) above = Math.max(above, y[cause]);
    const isFolded = leader[event] >= 0 && leader[event] !== event;
    y[event] = isFolded ? y[leader[event]] : place(event, above + (leader[event] === event ? LEVEL : 0));
    lowest = Math.max(lowest, y[event]);
    if (lane >= 0) bottoms[lane] = Math.max(bottoms[lane], y[event]);
    else if (leader[event] === event) floor = y[event];
  }
  layout.height = lowest + 2 * MARGIN;
}

// Height follows time, but for the room that events take, and for long pauses, which are shortened.
function stackByTime() {
  const times = new Float64Array(count), latest = data.lanes.map(() => 0);
  for (let event = 0; event < count; event++) {
    const lane = events.lane[event], own = events.time[event] ?? times[event - 1] ?? 0;
    times[event] = Math.max(own, latest[lane] ?? 0, ...causesOf(event).map((cause) => times[cause]));
    if (lane >= 0) latest[lane] = times[event];
  }
  const order = Int32Array.from(times.keys()).sort((a, b) => times[a] - times[b] || a - b);
  const lengths = Float64Array.from(starts, ([end, start]) => times[end] - times[start]).sort();
  const usual = lengths[Math.floor(lengths.length * 0.75)] ?? times[order.at(-1)] / 8;
  const scale = USUAL_CALL / Math.max(usual, 10), pause = Math.min(LONGEST_PAUSE, Math.max(0, TALLEST / count - LEVEL));
  let now = 0, cursor = MARGIN / 2;
  stack(order, (event, least) => {
    const start = starts.get(event);
    cursor = Math.max(least, cursor + Math.min((times[event] - now) * scale, pause), start === undefined ? 0 : layout.y[start] + LEVEL);
    if (is(event, CALL)) cursor = Math.max(cursor, least + LEVEL / 2);
    now = times[event];
    return cursor;
  });
  Object.assign(layout, { order, times });
}

function layOut() {
  layout.lanes = [...data.lanes.keys()].filter((lane) => !state.agents.size || state.agents.has(data.lanes[lane][0]));
  layout.columns = data.lanes.map(() => -1);
  layout.lanes.forEach((lane, column) => { layout.columns[lane] = column; });
  layOutRows();
  findLeaders();
  if (state.byTime) stackByTime();
  else stack(layout.leader.keys(), (event, least) => least);
}

// The first position at which a test that stays true from there on holds.
function firstWhere(length, holds) {
  let low = 0, high = length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
