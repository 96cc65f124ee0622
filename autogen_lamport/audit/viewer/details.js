// The pane that tells all about the selected event.

const LONGEST_SHOWN = 20000, PAGE = 100, LAST_MESSAGES = 6;
const CONTENT_NAMES = { finding: "The line", send: "Payload", receive: "Payload", reply: "Reply", question: "Prompt" };
const details = byId("details"), altered = new Set(data.altered);
const heading = (text, ...more) => element("div", "heading", element("h3", "", text), ...more);

function drawDetails() {
  const hadFocus = details.contains(document.activeElement);
  details.replaceChildren(...(state.event < 0 ? overview() : aboutEvent(state.event)).filter(Boolean));
  details.scrollTop = 0;
  if (hadFocus) details.focus();
}

function aboutEvent(event) {
  const row = rowOf(event), call = callOf(event), isOfItsRow = row && (row.event === event || ["send", "receive"].includes(kindOf(event)));
  const content = texts[events.content[event]], isTold = call !== undefined || (isOfItsRow && texts[row.text ?? 0].includes(content) && !altered.has(event));
  const findings = findingsAt.get(event) ?? NONE;
  return [
    element("h2", "", events.seq[event] > 0 ? `Event ${events.seq[event]}` : numberOf(event)),
    element("p", "title", describe(event)),
    is(event, DOUBTFUL) && element("p", "doubt", `Not vouched for: nothing from line ${data.parts[events.part[event]].doubtfulFrom} of the log on can be trusted to be as it was written.`),
    ...(findings.length ? [paged(findings, buildFinding)] : NONE),
    facts(factsOf(event, isOfItsRow ? row : undefined)),
    ...(isOfItsRow && row.text && row.kind !== "finding" ? copiable("Content", texts[row.text]) : NONE),
    ...(content && !isTold ? copiable(altered.has(event) ? "As received" : CONTENT_NAMES[kindOf(event)] ?? "Data", content) : NONE),
    ...(isOfItsRow ? (row.tools ?? NONE).flatMap((line) => aboutTool(line, row)) : NONE),
    ...linksOf(event, isOfItsRow),
    ...(call !== undefined ? aboutCall(call) : isOfItsRow ? [paged(callsBehind(event), (start) => element("div", "", ...aboutCall(start)), 10)] : NONE),
    ...(events.fields[event] ? [heading("Record"), facts(fieldsOf(events.fields[event]))] : NONE),
    ...aboutFork(event, isOfItsRow ? row.event : event),
  ];
}

function factsOf(event, row) {
  const stamps = causesOf(event).map((cause) => events.clock[cause]).filter(Boolean);
  const stamp = stamps.length ? `, from a stamp of ${stamps.reduce((a, b) => Math.max(a, b))}` : "";
  const reply = Object.fromEntries(fieldsOf(row?.reply)), time = events.time[event];
  return [
    ["Clock", events.clock[event] && `${events.clock[event]}${stamp}`],
    ["Time", time !== null && `${asDate(time)} (+${asLength(time / 1000)})`],
    ["Causality", state.relations && state.tally.counts],
    ["Process", data.parts[1] && events.seq[event] > 0 && `${data.parts[events.part[event]].name}, event ${events.seq[event] - events.shift[event]}`],
    ["Author", isMessage(row) && texts[row.sender ?? 0]],
    ["Reached", row?.kind === "message" && texts[row.to ?? 0]],
    ["Origin", row?.origin],
    ["Function", reply.function && `${reply.function}, at position ${reply.position}`],
    ["Hook", reply.rewritten && "rewrote it before it was sent"],
    ["Withheld", reply.withheld && "the run had been stopped"],
    ["Tags", row?.tags?.join(", ")],
  ];
}

function asDate(time) {
  const date = new Date(data.start + time);
  return `${date.toLocaleString("sv")}.${String(date.getMilliseconds()).padStart(3, "0")}`;  // Sweden writes ISO dates
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return element("dl", "", ...known.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value.length > 500 ? longText(value) : element("span", "", ...marked(value)))]));
}

function aboutTool(line, row) {
  const title = line.call ? "Tool call" : line.repeats ? "Repeated tool result" : "Tool result";
  const [head, text] = copiable(title, texts[line.text]);
  return [
    head,
    element("div", "", ...marked([line.tool, line.id].filter(Boolean).join(" · "))),
    text,
    line.partner >= 0
      ? linkTo(line.partner, line.call ? "its result" : "its call")
      : line.call && line.result >= 0
        ? linkTo(line.result, "what it gave", "It ran, but that was not passed on.")
        : element("p", "hint", line.call ? "It has no result." : "It answers no call in this log."),
    !line.call && line.result >= 0 && row.tools[1] && linkTo(line.result, "this result alone"),
  ];
}

function linkTo(event, what, remark = "") {
  return element("p", "pointer", button("link", `Go to ${what}, event ${events.seq[event]}`, () => goTo(event)), remark && element("span", "hint", ` ${remark}`));
}

function linksOf(event, isOfItsRow) {
  const row = rowOf(event), ownLinks = data.links[event] ?? NONE;
  const links = (ownLinks.length || !isOfItsRow ? ownLinks : data.links[row.event] ?? NONE).map(([what, other]) => [other, texts[what]]);
  for (const cause of causesOf(event)) links.push([cause, kindOf(event) === "receive" ? "its send" : "what it follows"]);
  if (row && !isOfItsRow) links.push([row.event, "what followed"]);
  const isIdle = kindOf(event) === "stop" && !ownLinks.length;
  return [
    (links.length || isIdle) && heading(kindOf(event) === "stop" ? "What it prevented" : "Related"),
    isIdle && element("p", "hint", "Nothing was about to happen."),
    paged(links, ([other, what]) => linkTo(other, what, describe(other))),
  ];
}

function callsBehind(event) {
  const isBehind = (start) => events.row[data.calls[start].end ?? start] === events.row[event];
  const calls = [];
  for (let start = 0; start <= event; start++) if (is(start, CALL) && isBehind(start)) calls.push(start);
  return calls.sort((a, b) => (events.lane[b] === events.lane[event]) - (events.lane[a] === events.lane[event]));
}

function aboutCall(start) {
  const call = data.calls[start], { usage = {}, end } = call, seconds = secondsOf(start);
  const [model, settings, tools] = data.setups[call.setup ?? 0], isOwn = callOf(state.event) === start;
  const tokens = "total" in usage && `${usage.estimated ? "about " : ""}${usage.total}: ${usage.prompt} in, ${usage.completion} out${usage.cached ? ", from a cache" : ""}`;
  const { purpose } = Object.fromEntries(fieldsOf(events.fields[start]));
  return [
    heading(`${CALL_NAMES[kindOf(start)] ?? kindOf(start)}${purpose === "speaker" ? " to pick the speaker" : ""}`, isOwn ? "" : button("link", `event ${events.seq[start]}`, () => goTo(start))),
    facts([
      ["Tool", call.tool],
      ["Error", end && Object.fromEntries(fieldsOf(events.fields[end])).error],
      ["Model", [...new Set([texts[model], usage.model].filter(Boolean))].join(", answered by ")],
      ["Began", events.time[start] !== null && asDate(events.time[start])],
      ["Latency", seconds === null ? "it never ended" : asLength(seconds)],
      ["Tokens", call.pieces && end && (tokens || "not reported")],
      ["Cost", call.pieces && end && asCost(usage.cost)],
      ["Tools", call.pieces && (tools.map(([name]) => texts[name]).join(", ") || "none")],
      ...fieldsOf(settings),
    ]),
    ...tools.map(([name, schema]) => folding(`Schema of ${texts[name]}`, () => [longText(texts[schema])])),
    ...(isOwn && events.content[start] ? copiable("Input", texts[events.content[start]]) : NONE),
    ...(isOwn && end && events.content[end] ? copiable(`${is(end, FAILED) ? "Failure" : "Result"}, event ${events.seq[end]}`, texts[events.content[end]]) : NONE),
    ...(call.pieces ? aboutPrompt(promptOf(start)) : NONE),
  ];
}

// Each request is stored as its difference from an earlier one.
function promptOf(start) {
  const chain = [];
  for (let call = data.calls[start]; call?.pieces; call = data.calls[call.base]) chain.push(call.pieces);
  let isWhole = true;
  const messages = chain.reduceRight((old, pieces) => {
    isWhole &&= pieces.every((piece) => typeof piece === "number" || piece[1] <= old.length);
    const [first, ...rest] = pieces, keepsAll = first?.[0] === 0 && first[1] === old.length;
    const expand = (some) => some.flatMap((piece) => (typeof piece === "number" ? piece : old.slice(...piece)));
    if (!keepsAll) return expand(pieces);
    for (const message of expand(rest)) old.push(message);  // a copy at each step would be quadratic
    return old;
  }, []);
  return [messages, isWhole];
}

function aboutPrompt([prompt, isWhole]) {
  const sent = prompt.reduce((sum, message) => sum + data.messages[message][2], 0);
  const parts = (message) => data.messages[message].slice(0, 2).map((text) => texts[text]);
  const build = (message) => element("div", "", element("div", "hint", parts(message)[0]), longText(parts(message)[1]));
  const between = prompt.length > 2 * LAST_MESSAGES ? prompt.slice(1, -LAST_MESSAGES) : NONE;
  return [
    heading(`Prompt, ${counted(sent, "message")}`, copyButton("the prompt", () => prompt.map((message) => parts(message).join(":\n")).join("\n\n"))),
    ...(isWhole ? NONE : [element("p", "doubt", "Other messages of this prompt are lost with a damaged line.")]),
    ...prompt.slice(0, 1).map(build),
    ...(between.length ? [folding(`${between.length} more messages`, () => [paged(between, build)])] : NONE),
    ...prompt.slice(1 + between.length).map(build),
  ];
}

function aboutFork(event, rowsEvent) {
  const edited = [event, rowsEvent].find((each) => is(each, EDITABLE)), from = edited ?? event;
  const { argument: log, erasedFrom, isRedacted } = data.parts[events.part[from]], seq = events.seq[from] - events.shift[from];
  if (!log || seq < 1) return NONE;
  if (erasedFrom && erasedFrom <= seq) return [heading("Fork from here"), element("p", "hint", "It cannot: a text that it would need is erased.")];
  const option = edited === undefined ? `--live-after ${seq}` : `--edit ${seq}='new text'`;
  const output = log === "fork.jsonl" ? "fork-2.jsonl" : "fork.jsonl";
  const command = `autogen-lamport replay ${option}${isRedacted ? " --allow-redacted" : ""} -o ${output} ${log} app.py`;
  return [
    heading("Fork from here", copyButton("the command", () => command)),
    element("code", "", command),
    element("p", "hint", `With your script in the place of app.py, this replays up to here${edited === undefined ? "" : ", puts your text in,"} and goes live.`),
  ];
}

function longText(text) {
  const block = element("pre"), hit = found.pattern ? text.search(found.pattern) : -1;
  const end = Math.max(LONGEST_SHOWN, hit + EXCERPT), rest = text.length - end;
  block.append(...marked(text.slice(0, end)));
  if (rest > 0) {
    block.append("\n", button("link", `Show ${counted(rest, "more character")}`, () => {
      details.focus({ preventScroll: true });
      block.replaceChildren(...marked(text));
    }));
  }
  return block;
}

const copiable = (title, text) => [heading(title, copyButton(title.toLowerCase(), () => text)), longText(text)];

function copyButton(what, text) {
  return Object.assign(button("copy", "Copy", () => copy(text())), { ariaLabel: `Copy ${what}` });
}

function copySelected() {
  const row = rowOf(state.event), content = texts[events.content[state.event] ?? 0];
  const isOfItsRow = row && (row.event === state.event || !content);
  if (state.event >= 0) copy(isOfItsRow ? textToCopy(row) : content || describe(state.event));
}

function textToCopy(row) {
  const results = (row.tools ?? NONE).filter((line) => !line.call).map((line) => texts[line.text]);
  return results.length && !row.text ? results.join("\n") : textOfRow(row);
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    notify(`Copied ${counted(text.length, "character")}`);
  } catch (error) {
    notify(`The browser does not let this page copy (${error.name})`);
  }
}

function notify(text) {
  byId("notice").textContent = text;
  clearTimeout(notify.timer);
  notify.timer = setTimeout(() => byId("notice").replaceChildren(), 4000);
}

// Its content is built when it is opened.
function folding(summary, build) {
  const made = element("details", "", element("summary", "", summary));
  made.firstChild.addEventListener("click", () => made.append(...build()), { once: true });
  return made;
}

function paged(items, build, size = PAGE) {
  const list = element("div", "", ...items.slice(0, size).map(build));
  if (items.length > size) {
    const more = list.appendChild(button("link", `Show more of the other ${items.length - size}`, () => {
      const next = Object.assign(paged(items.slice(size), build, 2 * size), { tabIndex: -1 });
      more.replaceWith(next);
      next.focus({ preventScroll: true });
    }));
  }
  return list;
}
