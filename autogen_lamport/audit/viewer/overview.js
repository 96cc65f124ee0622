// All that is about the whole run: its verdict, totals, findings and bookkeeping.

const KEY_HELP = [
  ["↓ ↑ or j k", "next or previous event"], ["→ ←", "next or previous row"], ["Home End", "first or last row"],
  ["Enter", "go into the details"], ["c", "copy the whole text"], ["f", "next finding"],
  ["/", "search; Enter for the next hit"], ["a b t", "time axis, broadcasts, theme"], ["Esc", "clear"],
];
const RECORD_NAMES = {
  header: "Header", agent: "Agents", history: "Changes to histories", saved_state: "Saved states", seal: "Seals",
  correction: "Corrections of open tool calls", endpoint: "Bus endpoints", workflow: "Workflows", state: "Shared states",
  memory_lookup: "Looks into the memory",
};

function totals() {
  const kinds = Object.keys(data.calls).map(kindOf), calls = (kind) => kinds.filter((each) => each === kind).length;
  const length = events.time.reduce((most, time) => Math.max(most, time ?? 0), 0);
  const messages = counted(rows.reduce((sum, row) => sum + (row.kind === "message"), 0), "message");
  if (!data.totals) return [messages];
  const spent = calls("model") ? [counted(data.totals.tokens, "token"), `cost ${asCost(data.totals.cost)}`] : NONE;
  return [messages, counted(calls("model"), "model call"), counted(calls("tool"), "tool call"), ...spent, asLength(length / 1000)];
}

function overview() {
  const spending = (data.totals?.agents ?? NONE).map(([name, tokens, cost]) => [name, `${counted(tokens, "token")}, cost ${asCost(cost)}`]);
  return [
    element("h2", "", "The run"),
    element("p", "hint", "Select an event or a message to see what could have caused it, and what it could have caused."),
    facts([["Began", data.start && asDate(0)], ["In all", byId("totals").textContent]]),
    ...(spending.length ? [heading("Usage by agent"), facts(spending)] : NONE),
    ...data.parts.flatMap(aboutPart),
    heading("Keys"),
    facts(KEY_HELP),
  ];
}

function aboutPart(part) {
  const build = ([seq, , fields]) => element("div", "record", element("div", "hint", `Record ${seq}`), facts(fieldsOf(fields)));
  const groups = [...Map.groupBy(part.records, ([, kind]) => texts[kind])];
  return [
    heading(`Other records of ${part.name}`),
    ...groups.map(([kind, records]) => folding(`${RECORD_NAMES[kind] ?? kind} (${records.length})`, () => [paged(records, build)])),
  ];
}

function buildFinding(finding) {
  const title = [finding.code, finding.refused && "refused", finding.source, finding.line && `line ${finding.line}`];
  const built = button(`finding ${finding.severity}`, element("b", "", ...marked(title.filter(Boolean).join(" · "))), () => showFinding(finding));
  built.append(...marked(finding.message));
  return built;
}

function showFinding(finding) {
  state.finding = finding;
  show(finding.event);
}

function nextFinding() {
  const { findings } = data;
  if (findings.length) showFinding(findings[(findings.indexOf(state.finding) + 1) % findings.length]);
}

function drawReport() {
  const { findings, summary, integrity } = data, worst = findings.find((each) => each.severity === "error") ?? findings[0];
  document.title = byId("title").textContent = data.title;
  byId("verdict").textContent = summary;
  byId("verdict").classList.add(summary.startsWith("ok") ? "good" : data.ok ? "warning" : "error");
  byId("verdict").addEventListener("click", () => (worst ? showFinding(worst) : select(-1)));
  byId("integrity").textContent = `integrity: ${integrity}`;
  byId("integrity").classList.add({ broken: "error", anchored: "good", signed: "good" }[integrity] ?? "plain");
  byId("meaning").textContent = data.meaning;
  byId("totals").textContent = totals().join(" · ");
  byId("findings-title").textContent = findings.length ? `Findings (${findings.length})` : "No findings";
  byId("findings").append(paged(findings, buildFinding), ...data.notes.map((note) => element("p", "hint", note)));
}
