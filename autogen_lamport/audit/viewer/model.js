"use strict";
// The data, and what follows from it. A log's text only ever goes into textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const rows = data.rows;
const events = data.events.map(([seq, lane, kind, clock, peer, label, causes, row, altered]) => (
  { seq, lane, kind, clock, peer, label, causes, row, altered, previous: -1, level: 0 }
));
const state = { event: -1, row: -1, relations: null, matches: new Set() };

// An event is drawn one level below all that it follows. That needs no trust in the log's clocks.
let levels = 0;
const lastInLane = data.lanes.map(() => -1);
events.forEach((event, index) => {
  event.previous = lastInLane[event.lane];
  const above = [event.previous, ...event.causes].map((other) => (other < 0 ? -1 : events[other].level));
  event.level = event.kind === "message" ? levels : Math.max(...above) + 1;
  levels = Math.max(levels, event.level + 1);
  lastInLane[event.lane] = index;
  const sendIsMissing = event.kind === "receive" && !event.causes.length && event.peer !== null;
  event.hasGap = sendIsMissing || [event.previous, ...event.causes].some((other) => other >= 0 && events[other].hasGap);
});

for (const finding of data.findings) {
  if (finding.event >= 0) events[finding.event].flagged = true;
  if (finding.row >= 0) (rows[finding.row].findings ??= []).push(finding);
}

// Causes come before their effects in the list, so one pass each way is enough.
function relationsTo(chosen) {
  const relations = new Array(events.length).fill("apart");
  relations[chosen] = "selected";
  for (let index = chosen; index >= 0; index--) {
    if (relations[index] === "apart") continue;
    for (const cause of [events[index].previous, ...events[index].causes]) if (cause >= 0) relations[cause] = "past";
  }
  const follows = (cause) => cause === chosen || relations[cause] === "future";
  for (let index = chosen + 1; index < events.length; index++) {
    if (follows(events[index].previous) || events[index].causes.some(follows)) relations[index] = "future";
  }
  return relations;
}

const apartIsConcurrent = data.complete && !events.some((event) => event.hasGap);

function rowText(row) {
  const tools = (row.tools ?? []).map((line) => (line.call ? `${line.tool}(${line.text})` : `→ ${line.text}`));
  return [row.text, ...tools].filter(Boolean).join("\n");
}

function element(tag, className, text) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  if (text !== undefined) made.textContent = text;
  return made;
}

const byId = (id) => document.getElementById(id);
