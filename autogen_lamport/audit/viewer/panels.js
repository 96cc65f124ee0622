// The transcript, of which only what is in view is built, the details and the findings.

const TALL_ROW = 76, SHORT_ROW = 58, BRIEF_ROW = 29, INDENT = 18, EXCERPT = 300, LONGEST_SHOWN = 200000, FINDINGS_PAGE = 200;
const transcript = byId("transcript");
const isMessage = (row) => row.kind === "message" || row.kind === "refusal";

const rowTops = [0];
for (const row of rows) {
  const height = !isMessage(row) ? BRIEF_ROW : (row.text ?? "").length > 50 || row.tools ? TALL_ROW : SHORT_ROW;
  rowTops.push(rowTops.at(-1) + height);
}
byId("rows").style.height = `${rowTops.at(-1)}px`;

function drawTranscript() {
  const top = transcript.scrollTop, bottom = top + transcript.clientHeight, built = [];
  for (let index = rowTops.findIndex((y) => y > top) - 1; rows[index] && rowTops[index] < bottom; index++) {
    built.push(buildRow(rows[index], index));
  }
  byId("rows").replaceChildren(...built);
}

function buildRow(row, index) {
  const relation = index === state.row ? "selected" : state.relations?.[row.event] ?? "";
  const built = element("div", `row ${isMessage(row) ? "" : `brief ${row.kind}`} ${relation}`);
  built.classList.toggle("match", state.matches.has(index));
  built.dataset.seq = row.seq;
  Object.assign(built.style, {
    top: `${rowTops[index]}px`,
    height: `${rowTops[index + 1] - rowTops[index]}px`,
    paddingLeft: `${12 + INDENT * Math.min(row.depth ?? 0, 8)}px`,
  });
  const head = built.appendChild(element("div", "head"));
  if (row.clock) head.append(element("span", "clock", row.clock));
  if (row.sender || isMessage(row)) head.append(element("b", "", row.sender ?? "(unnamed)"));
  head.append(isMessage(row) ? element("span", "to", row.to ? `→ ${row.to.join(", ")}` : "") : element("span", "", row.text.slice(0, EXCERPT)));
  if (row.findings) head.append(element("span", `tag ${row.findings[0].severity}`, row.findings[0].code));
  if (row.kind === "refusal") head.append(element("span", "tag refusal", "not delivered"));
  for (const tag of row.tags ?? []) head.append(element("span", "tag", tag));
  if (row.origin) head.append(element("span", `tag ${row.origin}`, row.origin));
  if (isMessage(row)) {
    const text = rowText(row).slice(0, EXCERPT);
    built.append(element("div", `excerpt ${row.tools ? "tools" : ""} ${text.trim() ? "" : "hint"}`, text.trim() || "(blank)"));
  }
  built.addEventListener("click", () => selectRow(index));
  return built;
}

function revealRow(index) {
  const above = rowTops[index] < transcript.scrollTop;
  if (above || rowTops[index + 1] > transcript.scrollTop + transcript.clientHeight) {
    transcript.scrollTop = rowTops[index] - transcript.clientHeight / 2;
  }
}

function drawDetails() {
  const details = byId("details"), event = events[state.event], row = rows[state.row];
  details.replaceChildren(element("h2", "", event || row ? `Event ${(event ?? row).seq}` : "Details"));
  if (!event && !row) {
    details.append(element("p", "hint", "Select an event or a message to see what could have caused it, and what it could have caused."));
    return;
  }
  if (event) details.append(element("h3", "", describeEvent(event)));
  const facts = details.appendChild(element("dl"));
  for (const [name, value] of factsOf(event, row)) {
    if (value) facts.append(element("dt", "", name), element("dd", "", value));
  }
  const asked = event?.label === "reply";
  if (row?.text) details.append(element("h2", "", asked ? "What followed" : "Content"), longText(row.text));
  if (event && event.altered !== null) details.append(element("h2", "", "As received"), longText(event.altered));
  for (const line of row?.tools ?? []) details.append(...toolDetails(line));
  if (row?.findings) details.append(element("h2", "", "Findings"), ...row.findings.slice(0, FINDINGS_PAGE).map(buildFinding));
}

function factsOf(event, row) {
  const count = (relation) => state.relations.reduce((sum, each) => sum + (each === relation), 0);
  const reply = row?.reply, stamps = (event?.causes ?? []).map((cause) => events[cause].clock);
  const stamp = stamps.length ? `, from a stamp of ${Math.max(...stamps)}` : "";
  return [
    ["Clock", event?.clock && `${event.clock}${stamp}`],
    ["Causality", event && `${count("past")} before, ${count("future")} after, ${count("apart")} ${byId("apart").textContent}`],
    ["Author", row?.sender],
    ["Reached", row?.kind === "message" && row.to?.join(", ")],
    ["Origin", row?.origin],
    ["Function", reply?.function && `${reply.function}, at position ${reply.position}`],
    ["Hook", reply?.rewritten && "rewrote it before it was sent"],
    ["Withheld", reply?.withheld && "the run had been stopped"],
  ];
}

function toolDetails(line) {
  const pairing = line.partner < 0
    ? element("span", "hint", line.call ? "It has no result." : "It answers no call in this log.")
    : element("button", "link", `Go to its ${line.call ? "result" : "call"}, event ${rows[line.partner].seq}`);
  if (line.partner >= 0) pairing.addEventListener("click", () => selectRow(line.partner));
  const name = element("div", "", [line.tool, line.id].filter(Boolean).join(" · "));
  return [element("h2", "", line.call ? "Tool call" : line.repeats ? "Repeated tool result" : "Tool result"), name, longText(line.text), pairing];
}

function longText(text) {
  const rest = text.length - LONGEST_SHOWN;
  return element("pre", "", rest > 0 ? `${text.slice(0, LONGEST_SHOWN)}\n… and ${rest} more characters` : text);
}

function buildFinding(finding) {
  const built = element("button", `finding ${finding.severity}`);
  const title = [finding.code, finding.refused && "refused", finding.line && `line ${finding.line}`];
  built.append(element("b", "", title.filter(Boolean).join(" · ")), finding.message);
  built.addEventListener("click", () => {
    const isOwnRow = rows[finding.row]?.event < 0;
    if (finding.row >= 0 || finding.event >= 0) select(isOwnRow ? -1 : finding.event, finding.row);
  });
  return built;
}

function drawFindings(shown = FINDINGS_PAGE) {
  const list = byId("findings"), total = data.findings.length;
  byId("findings-title").textContent = total ? `Findings (${total})` : "No findings";
  list.replaceChildren(...data.findings.slice(0, shown).map(buildFinding));
  if (shown < total) {
    list.appendChild(element("button", "link", "Show more")).addEventListener("click", () => drawFindings(2 * shown));
  }
  list.append(...data.notes.map((note) => element("p", "hint", note)));
}
