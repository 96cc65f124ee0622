// The space-time diagram. Only what is in view is drawn.

const LEVEL = 21, MARGIN = 24, NARROWEST_LANE = 76, HALF_HEIGHT = 8.5;
const diagram = byId("diagram"), drawing = byId("drawing");
let laneWidth = NARROWEST_LANE;

const xOf = (event) => (event.lane + 0.5) * laneWidth;
const yOf = (event) => MARGIN + event.level * LEVEL;
const labelOf = (event) => String(event.clock ?? "");
const halfWidthOf = (event) => Math.max(HALF_HEIGHT, 4.5 + labelOf(event).length * 3.2);

function shape(tag, attributes, parent) {
  const made = document.createElementNS(drawing.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  parent.append(made);
  return made;
}

function layOutDiagram() {
  byId("diagram-extent").style.height = `${2 * MARGIN + levels * LEVEL}px`;
  laneWidth = Math.max(NARROWEST_LANE, Math.floor(diagram.clientWidth / Math.max(1, data.lanes.length)));
  byId("diagram-extent").style.width = `${laneWidth * data.lanes.length}px`;
  byId("lanes").replaceChildren(...data.lanes.map((name) => {
    const label = element("div", "", name);
    label.title = name;
    label.style.width = `${laneWidth}px`;
    return label;
  }));
}

function drawDiagram() {
  const top = diagram.scrollTop, width = laneWidth * data.lanes.length;
  const height = Math.max(0, diagram.clientHeight - byId("lanes").offsetHeight - 1);
  const left = diagram.scrollLeft - laneWidth, right = diagram.scrollLeft + diagram.clientWidth + laneWidth;
  const inView = (from, to) => yOf(to) > top - LEVEL && yOf(from) < top + height + LEVEL
    && Math.max(xOf(from), xOf(to)) > left && Math.min(xOf(from), xOf(to)) < right;
  drawing.style.top = `${top}px`;
  drawing.setAttribute("width", width);
  drawing.setAttribute("height", height);
  drawing.replaceChildren();
  data.lanes.forEach((_, lane) => {
    const x = xOf({ lane });
    if (x > left && x < right) shape("line", { class: "lane", x1: x, x2: x, y1: 0, y2: height }, drawing);
  });
  events.forEach((event, index) => {
    for (const cause of event.causes) if (inView(events[cause], event)) drawArrow(cause, event, index, top);
  });
  events.forEach((event, index) => {
    if (inView(event, event)) drawEvent(event, index, top);
  });
}

const toneOf = (event) => (event.kind === "local" ? "" : event.kind === "stop" ? "stop" : rows[event.row]?.origin ?? "");

function drawArrow(cause, receive, index, top) {
  const send = events[cause], from = state.relations?.[cause], to = state.relations?.[index];
  const isPast = to === "past" || to === "selected", isFuture = from === "future" || from === "selected";
  const relation = !to ? "" : isPast ? "past" : isFuture ? "future" : "apart";
  const length = Math.hypot(xOf(receive) - xOf(send), yOf(receive) - yOf(send));
  const degrees = Math.atan2(yOf(receive) - yOf(send), xOf(receive) - xOf(send)) * 180 / Math.PI;
  const tip = length - halfWidthOf(receive) - 2.5;
  const transform = `translate(${xOf(send)} ${yOf(send) - top}) rotate(${degrees})`;
  const group = shape("g", { class: `arrow ${toneOf(send)} ${relation}`, transform }, drawing);
  shape("path", { d: `M0 0H${tip}M${tip} 0l-5.5 -2.6v5.2z` }, group);
}

function drawEvent(event, index, top) {
  const half = halfWidthOf(event), relation = state.relations?.[index] ?? "";
  const group = shape("g", {
    class: `event ${event.kind} ${toneOf(event)} ${relation}`,
    transform: `translate(${xOf(event)} ${yOf(event) - top})`,
    "data-seq": event.seq,
  }, drawing);
  const box = (grown) => ({
    x: -half - grown, y: -HALF_HEIGHT - grown, width: 2 * (half + grown), height: 2 * (HALF_HEIGHT + grown),
    rx: (["send", "receive", "message"].includes(event.kind) ? HALF_HEIGHT : 3) + grown,
  });
  if (relation === "selected") shape("rect", { class: "halo", ...box(3) }, group);
  shape("rect", box(0), group);
  shape("text", {}, group).textContent = labelOf(event);
  shape("title", {}, group).textContent = describeEvent(event);
  if (event.flagged) shape("circle", { class: "flag", cx: half, cy: -HALF_HEIGHT + 1, r: 4 }, group);
  group.addEventListener("click", () => select(index, event.row));
}

function describeEvent(event) {
  const agent = data.lanes[event.lane];
  if (event.kind === "send") return `${agent} sends${event.peer === null ? "" : ` to ${event.peer}`}`;
  if (event.kind === "receive") return `${agent} receives${event.peer === null ? "" : ` from ${event.peer}`}`;
  if (event.kind === "local") return event.label === "reply" ? `${agent} is asked to reply` : `${agent} notes ${event.label}`;
  if (!["stop", "message"].includes(event.kind)) return `${agent} ${rows[event.row]?.text.split(/[:\n]/)[0] ?? event.kind}`;
  return event.kind === "stop" ? `${agent} stops the run` : `A message of ${agent}`;
}

function revealEvent(event) {
  const y = yOf(event) - diagram.scrollTop, x = xOf(event) - diagram.scrollLeft;
  if (y < LEVEL || y > diagram.clientHeight - 4 * LEVEL) diagram.scrollTop = yOf(event) - diagram.clientHeight / 2;
  if (x < 0 || x > diagram.clientWidth) diagram.scrollLeft = xOf(event) - diagram.clientWidth / 2;
}
