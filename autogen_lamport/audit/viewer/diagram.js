// The space-time diagram. Only what is in view is drawn.

const NARROWEST_LANE = 76, WIDEST_NAME = 132, HALF_HEIGHT = 8.5, GUTTER = 58, MOST_PASSING = 150;
const diagram = byId("diagram"), drawing = byId("drawing");
let laneWidth = NARROWEST_LANE;

const gutter = () => (state.byTime ? GUTTER : 0);
const xOfColumn = (column) => gutter() + (column + 0.5) * laneWidth;
const xOf = (event) => xOfColumn(layout.columns[events.lane[event]]);
const halfWidthOf = (label) => Math.max(HALF_HEIGHT, 4.5 + label.length * 3.2);
const labelOf = (event) => (["refusal", "cancelled"].includes(kindOf(event)) ? "×" : String(events.clock[event] || ""));

function shape(tag, attributes, parent) {
  const made = document.createElementNS(drawing.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  parent.append(made);
  return made;
}

function sizeDiagram() {
  const extent = byId("diagram-extent"), lanes = layout.lanes.map((lane) => data.lanes[lane]);
  extent.style.height = `${layout.height}px`;
  const longest = lanes.reduce((most, [, , own]) => Math.max(most, own.length), 0);
  const fair = Math.floor((diagram.clientWidth - gutter()) / Math.max(1, lanes.length));
  laneWidth = Math.max(NARROWEST_LANE, fair, Math.min(WIDEST_NAME, longest * 3.6 + 16));  // a name may take two lines
  extent.style.width = `${gutter() + laneWidth * lanes.length}px`;
  byId("lanes").style.paddingLeft = `${gutter()}px`;
  byId("lanes").replaceChildren(...lanes.map(([name, process, own]) => {
    const words = own.slice(0, 200).split(/(?<=[_/@.])/).flatMap((word) => [word, element("wbr")]);
    const small = (className, text) => text && element("small", className, text);
    const label = element("div", "", small("team", name.slice(0, -own.length)), ...words, small("", process));
    label.title = name;
    label.style.width = `${laneWidth}px`;
    return label;
  }));
}

function drawDiagram() {
  const { y, leader } = layout, top = diagram.scrollTop, width = gutter() + laneWidth * layout.lanes.length;
  const height = Math.max(0, diagram.clientHeight - byId("lanes").offsetHeight - 1);
  const from = top - LEVEL, to = top + height + LEVEL;
  const left = diagram.scrollLeft - laneWidth, right = diagram.scrollLeft + diagram.clientWidth + laneWidth;
  const isAcross = (a, b) => Math.max(xOf(a), xOf(b)) > left && Math.min(xOf(a), xOf(b)) < right;
  Object.assign(drawing.style, { top: `${top}px`, width: `${width}px`, height: `${height}px` });
  drawing.replaceChildren();
  layout.lanes.forEach((_, column) => {
    const x = xOfColumn(column);
    if (x > left && x < right) shape("line", { class: "lane", x1: x, x2: x, y1: 0, y2: height }, drawing);
  });
  const moments = state.byTime ? drawTimes(top, height, width) : NONE;
  const shown = new Map();  // each drawn event, with those that are folded into it
  for (let event = 0, passing = 0; event < count; event++) {
    if (y[event] < from || leader[event] < 0) continue;
    if (y[event] < to) (shown.get(leader[event]) ?? shown.set(leader[event], []).get(leader[event])).push(event);
    for (const cause of events.causes[event] === -1 ? NONE : causesOf(event)) {
      if (y[cause] >= to) continue;
      const source = drawnFor(cause), isPassing = y[cause] < from && y[event] >= to;
      if (source < 0 || events.lane[source] < 0 || !isAcross(source, event)) continue;
      if (!isPassing || passing++ < MOST_PASSING) drawArrow(cause, source, event, top);
    }
  }
  for (const [event, folded] of shown) {
    if (events.lane[event] < 0) drawStop(event, top, width);
    else if (isAcross(event, event)) drawEvent(event, folded, top);
  }
  if (state.byTime) shape("rect", { class: "gutter", x: diagram.scrollLeft, width: GUTTER, height }, drawing);
  for (const [at, time] of moments) {
    shape("text", { class: "time", x: diagram.scrollLeft + GUTTER - 4, y: at }, drawing).textContent = asMoment(time);
  }
}

// An event that is not drawn is stood for by the last before it that is.
function drawnFor(event) {
  while (event >= 0 && !is(event, DRAWN)) event = previous[event];
  return event < 0 ? -1 : layout.leader[event];
}

const asMoment = (time) => (time < 1e5 ? `${(time / 1000).toFixed(3)} s` : asLength(time / 1000));

// Gives the grid's lines, whose labels go on top of all else.
function drawTimes(top, height, width) {
  const { order, times, y } = layout, ends = data.lanes.map(() => []), moments = [], bars = [];
  let lastLine = -Infinity;
  for (let at = 0; at < count; at++) {
    const event = order[at], end = is(event, CALL) ? data.calls[event].end : undefined;
    if (y[event] > top + height) continue;
    if (y[event] >= top && y[event] - lastLine > 2 * LEVEL && events.time[event] !== null) {
      lastLine = y[event];
      shape("line", { class: "tick", x1: GUTTER, x2: width, y1: y[event] - top, y2: y[event] - top }, drawing);
      moments.push([y[event] - top, times[event]]);
    }
    const bottom = end ? y[end] : y[event] + LEVEL;
    if (!is(event, CALL) || bottom < top || layout.columns[events.lane[event]] < 0) continue;
    const taken = ends[events.lane[event]], free = taken.findIndex((until) => until <= y[event]);
    const slot = free < 0 ? taken.length : free;  // calls that overlap stand side by side
    taken[slot] = bottom;
    bars.push([event, slot, Math.max(y[event] - top, -LEVEL), Math.min(bottom - top, height + LEVEL)]);
  }
  const labelled = data.lanes.map(() => -Infinity);
  for (const [start, slot, from, to] of bars) {
    const lane = events.lane[start], step = Math.min(11, (laneWidth - 3 * HALF_HEIGHT - 6) / ends[lane].length);
    const label = Math.max(Math.min((from + to) / 2, from + LEVEL), labelled[lane] + LEVEL / 2);
    if (label <= to) labelled[lane] = label;
    drawCall(start, slot * step, step * 0.8, from, to, label <= to ? label - from : null);
  }
  return moments;
}

function drawCall(start, offset, width, from, to, labelAt) {
  const isChosen = callOf(state.event) === start, seconds = secondsOf(start);
  const group = clickable(start, `call ${toneOf(start)} ${isChosen ? "chosen" : ""}`, xOf(start) + HALF_HEIGHT + 6 + offset, from);
  shape("rect", { width, height: Math.max(4, to - from), rx: 2 }, group);
  const length = seconds === null ? "never ended" : asLength(seconds);
  if (labelAt !== null) shape("text", { x: -HALF_HEIGHT - 12 - offset, y: labelAt }, group).textContent = length;
  group.firstChild.textContent += `, ${length}`;
}

function clickable(event, className, x, y) {
  const isOut = state.kinds.size && itemShowing(event) < 0;
  const group = shape("g", { class: `${className}${isOut ? " out" : ""}`, transform: `translate(${x} ${y})`, "data-seq": events.seq[event] }, drawing);
  shape("title", {}, group).textContent = `${numberOf(event)} ${describe(event)}`;
  group.addEventListener("click", () => select(event));
  return group;
}

function drawArrow(cause, source, effect, top) {
  const from = state.relations?.[cause], to = state.relations?.[effect];
  const relation = !state.relations ? "" : to === PAST || to === SELECTED ? "past" : from >= FUTURE ? "future" : "apart";
  const across = xOf(effect) - xOf(source), down = layout.y[effect] - layout.y[source];
  const tip = Math.hypot(across, down) - halfWidthOf(labelOf(effect)) - 2.5;
  const transform = `translate(${xOf(source)} ${layout.y[source] - top}) rotate(${Math.atan2(down, across) * 180 / Math.PI})`;
  const isOut = state.kinds.size && itemShowing(effect) < 0;
  const group = shape("g", { class: `arrow ${toneOf(source)} ${relation}${isOut ? " out" : ""}`, transform }, drawing);
  shape("path", { d: `M0 0H${tip}M${tip} 0l-5.5 -2.6v5.2z` }, group);
}

function drawEvent(event, folded, top) {
  const label = folded[1] ? `${labelOf(event)}–${labelOf(folded.at(-1))}` : labelOf(event), half = halfWidthOf(label);
  const relations = folded.map(relationOf), kind = kindOf(event);
  const relation = ["selected", "past", "future"].find((each) => relations.includes(each)) ?? relations[0];
  const marks = `${toneOf(event)} ${relation}${is(event, DOUBTFUL) ? " doubtful" : ""}${label === "×" ? " cross" : ""}`;
  const isRound = ["send", "receive", "message"].includes(kind);
  const group = clickable(event, `event ${isRound ? kind : "local"} ${marks}`, xOf(event), layout.y[event] - top);
  const box = (grown) => ({
    x: -half - grown, y: -HALF_HEIGHT - grown, width: 2 * (half + grown), height: 2 * (HALF_HEIGHT + grown),
    rx: (isRound ? HALF_HEIGHT : 3) + grown,
  });
  if (relation === "selected") shape("rect", { class: "halo", ...box(3) }, group);
  shape("rect", box(0), group);
  shape("text", {}, group).textContent = label;
  if (folded.some((each) => findingsAt.has(each))) shape("circle", { class: "flag", cx: half, cy: -HALF_HEIGHT + 1, r: 4 }, group);
}

// A stop by no agent, as at a limit, goes across all lanes.
function drawStop(event, top, width) {
  const group = clickable(event, `across stop ${event === state.event ? "selected" : ""}`, 0, layout.y[event] - top);
  shape("rect", { y: -HALF_HEIGHT, width, height: 2 * HALF_HEIGHT }, group);
  shape("line", { x1: gutter(), x2: width }, group);
}

function revealEvent(event) {
  const y = layout.y[event] - diagram.scrollTop, room = diagram.clientHeight - byId("lanes").offsetHeight;
  if (y < LEVEL || y > room - 2 * LEVEL) diagram.scrollTop = layout.y[event] - room / 2;
  const x = layout.columns[events.lane[event]] >= 0 ? xOf(event) - diagram.scrollLeft : LEVEL;
  if (x < LEVEL || x > diagram.clientWidth - LEVEL) diagram.scrollLeft = xOf(event) - diagram.clientWidth / 2;
}
