"use strict";
// The data, and what follows from it. An event is its position in the columns. A log's text only ever goes into textContent.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { events, rows, texts } = data, count = events.seq.length;
const { DRAWN, CAUSAL, GAP, BROADCAST, DOUBTFUL, EDITABLE, CALL, FAILED } = data.flags;
const APART = 0, PAST = 1, FUTURE = 2, SELECTED = 3, RELATIONS = ["apart", "past", "future", "selected"], NONE = [];
const state = { event: -1, relations: null, agents: new Set(), kinds: new Set(), byTime: false, folds: true };

const is = (event, flag) => (events.flags[event] & flag) !== 0;
const kindOf = (event) => texts[events.kind[event]];
const agentOf = (event) => data.lanes[events.lane[event]]?.[0];
const rowOf = (event) => rows[events.row[event]];
const ownRowOf = (event) => (rowOf(event)?.event === event ? rowOf(event) : undefined);
const isMessage = (row) => row?.kind === "message" || row?.kind === "refusal";
const numberOf = (event) => (events.seq[event] > 0 ? `#${events.seq[event]}` : texts[events.label[event]]);
const fieldsOf = (number) => data.fields[number ?? 0].map((pair) => pair.map((text) => texts[text]));

function causesOf(event) {
  const causes = events.causes[event];
  return causes === -1 ? NONE : typeof causes === "number" ? [causes] : causes;
}

const previous = new Int32Array(count);  // on the same timeline
const lastInLane = data.lanes.map(() => -1);
for (let event = 0; event < count; event++) {
  const lane = is(event, CAUSAL) ? events.lane[event] : -1;
  previous[event] = lane < 0 ? -1 : lastInLane[lane];
  if (lane >= 0) lastInLane[lane] = event;
}

const starts = new Map();  // of each result's call
for (const start in data.calls) if (data.calls[start].end) starts.set(data.calls[start].end, Number(start));
const callOf = (event) => (is(event, CALL) ? event : starts.get(event));

const findingsAt = new Map();  // both at the event and at its row's
for (const finding of data.findings) {
  for (const event of new Set([finding.event, rowOf(finding.event)?.event ?? finding.event])) {
    (findingsAt.get(event) ?? findingsAt.set(event, []).get(event)).push(finding);
  }
}

// Causes come before their effects in the list, so one pass each way is enough.
function relationsTo(chosen) {
  const relations = new Uint8Array(count);
  relations[chosen] = SELECTED;
  for (let event = chosen; event >= 0; event--) {
    if (!relations[event]) continue;
    if (previous[event] >= 0) relations[previous[event]] = PAST;
    for (const cause of causesOf(event)) relations[cause] = PAST;
  }
  const follows = (cause) => relations[cause] >= FUTURE;
  for (let event = chosen + 1; event < count; event++) {
    if (follows(previous[event]) || causesOf(event).some(follows)) relations[event] = FUTURE;
  }
  return relations;
}

function relationOf(event) {
  if (event === state.event) return "selected";
  return state.relations && is(event, CAUSAL) ? RELATIONS[state.relations[event]] : "";
}

// The lack of a path proves something only where the log shows all the past of both.
function tallyRelations() {
  const tally = { before: 0, after: 0, concurrent: 0, "of unknown order": 0 }, isSure = data.complete && !is(state.event, GAP);
  for (let event = 0; state.relations && event < count; event++) {
    if (event === state.event || !is(event, DRAWN) || !is(event, CAUSAL)) continue;
    tally[[isSure && !is(event, GAP) ? "concurrent" : "of unknown order", "before", "after"][state.relations[event]]]++;
  }
  const apart = ["concurrent", "of unknown order"].filter((words) => tally[words]);
  if (!apart.length) apart.push(isSure ? "concurrent" : "of unknown order");
  return { apart: apart.join(", or "), counts: ["before", "after", ...apart].map((words) => `${tally[words]} ${words}`).join(", ") };
}

const CALL_NAMES = {
  model: "model call", tool: "tool call", code: "code run", human: "question to a person", summary: "summary",
  function: "function call", remote: "remote call",
};
const nameOfCall = (start) => data.calls[start].tool ?? CALL_NAMES[kindOf(start)] ?? kindOf(start);

// What follows the agent's name.
function actionOf(event) {
  const kind = kindOf(event), peer = texts[events.peer[event]], label = texts[events.label[event]];
  if (kind === "send") return `sends${peer && ` to ${peer}`}`;
  if (kind === "receive") return `receives${peer && ` from ${peer}`}`;
  if (kind === "local") return label === "reply" ? "is asked to reply" : `notes ${label}`;
  if (kind === "speaker") return `picks ${peer || "nobody"} to speak`;
  if (kind === "dead_end") return `hands over to ${peer}, who is not in the team`;
  if (is(event, CALL)) return data.calls[event].tool ? `runs ${nameOfCall(event)}` : `makes a ${nameOfCall(event)}`;
  if (starts.has(event)) return `gets the ${is(event, FAILED) ? "failure" : "result"} of its ${nameOfCall(starts.get(event))}`;
  const row = ownRowOf(event);
  if (row && !isMessage(row)) return texts[row.text].slice(0, 200).split(/(?<!\(.*):\s|\n/)[0];
  const fixed = {
    turn: "begins a turn", reply: "ends its turn", message: "says", refusal: "is refused", handled: "has handled a message",
    question: "is asked a question",
  };
  return kind === "reply" && events.content[event] ? "replies" : fixed[kind] ?? kind.replaceAll("_", " ");
}

const describe = (event) => [agentOf(event), actionOf(event)].filter(Boolean).join(" ");

function textOfRow(row) {
  const tools = (row.tools ?? NONE).map((line) => (line.call ? `${line.tool}(${texts[line.text]})` : `→ ${texts[line.text]}`));
  return [texts[row.text ?? 0], ...tools].filter(Boolean).join("\n");
}

function toneOf(event) {
  const kind = kindOf(event);
  if (["stop", "cancelled", "refusal"].includes(kind)) return "stop";
  if (is(event, CALL)) return is(data.calls[event].end, FAILED) ? "error" : kind;
  return kind === "local" ? "" : rowOf(event)?.origin ?? "";
}

function secondsOf(start) {
  const end = data.calls[start].end;
  return end ? Math.max(0, events.time[end] - events.time[start]) / 1000 : null;
}

function asLength(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60], ["s", 0.5]].find(([, each]) => seconds >= 2 * each) ?? [];
  return unit ? `${(seconds / Math.max(size, 1)).toFixed(1)} ${unit}` : `${Math.round(seconds * 1000)} ms`;
}

const asCost = (cost) => (cost === null ? "unknown" : cost.toLocaleString("en", { maximumSignificantDigits: cost < 1 ? 3 : 6 }));
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, text, action) {
  const made = element("button", className, text);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}
