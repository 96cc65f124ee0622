// The transcript, of which only what is in view is built.

const INDENT = 18, EXCERPT = 300;
const transcript = byId("transcript");

function drawTranscript() {
  const { items, tops } = layout, top = transcript.scrollTop, bottom = top + transcript.clientHeight;
  const chosen = itemShowing(state.event), shown = new Set();
  for (let item = firstWhere(items.length, (at) => tops[at + 1] > top); item < items.length && tops[item] < bottom; item++) {
    shown.add(item);
  }
  if (chosen >= 0) shown.add(chosen);  // a screen reader is told of it
  byId("rows").replaceChildren(...[...shown].map((item) => buildRow(item, item === chosen)));
  if (chosen >= 0) transcript.setAttribute("aria-activedescendant", `row-${chosen}`);
  else transcript.removeAttribute("aria-activedescendant");
}

function buildRow(item, isChosen) {
  const event = layout.items[item], row = ownRowOf(event), tops = layout.tops;
  const built = element("div", `row ${isMessage(row) ? "" : `brief ${row?.kind === "finding" ? findingsAt.get(event)[0].severity : row?.kind ?? ""}`} ${isChosen ? "selected" : relationOf(event)}`);
  built.classList.toggle("match", found.events.has(event));
  built.classList.toggle("doubtful", is(event, DOUBTFUL));
  Object.assign(built, { id: `row-${item}`, role: "option", ariaSelected: isChosen, ariaPosInSet: item + 1, ariaSetSize: layout.items.length });
  built.dataset.seq = events.seq[event];
  Object.assign(built.style, {
    top: `${tops[item]}px`,
    height: `${tops[item + 1] - tops[item]}px`,
    paddingLeft: `${10 + INDENT * Math.min(rowOf(event)?.depth ?? 0, 8)}px`,
  });
  const sender = row ? texts[row.sender ?? 0] || (isMessage(row) && "(unnamed)") : data.lanes[events.lane[event]]?.[2];
  const part = isChosen && state.event !== event ? `${numberOf(state.event)} in ` : "";
  const head = built.appendChild(element("div", "head", element("span", "number", `${part}${numberOf(event)}`)));
  if (sender) head.append(element("b", "", sender));
  if (isMessage(row)) head.append(element("span", "rest", row.to ? `→ ${texts[row.to]}` : ""));
  else head.append(element("span", "rest", ...excerpt(row ? texts[row.text] : [actionOf(event), texts[events.content[event]]].filter(Boolean).join(": "))));
  const [finding] = findingsAt.get(event) ?? NONE;
  if (finding) head.append(element("span", `tag ${finding.severity}`, finding.code));
  else if (is(event, DOUBTFUL) && isMessage(row)) head.append(element("span", "tag error", "not vouched for"));
  if (row?.kind === "refusal") head.append(element("span", "tag refusal", "not delivered"));
  for (const tag of row?.tags ?? NONE) head.append(element("span", "tag", tag));
  if (row?.origin) head.append(element("span", `tag ${row.origin}`, row.origin));
  if (isMessage(row)) {
    const text = textOfRow(row).trim();
    built.append(element("div", `excerpt ${row.tools ? "tools" : ""} ${text ? "" : "hint"}`, ...excerpt(text || "(blank)")));
  }
  built.addEventListener("click", () => select(event));
  return built;
}

// The start of a text, or the part of it that a search has hit.
function excerpt(text) {
  const start = Math.max(0, (found.pattern ? text.search(found.pattern) : 0) - 24);
  return marked(`${start ? "…" : ""}${text.slice(start, start + EXCERPT)}`);
}

function revealRow(event) {
  const { items, tops } = layout, shown = itemShowing(event);
  const item = shown >= 0 ? shown : Math.max(0, firstWhere(items.length, (at) => items[at] > event) - 1);
  if (tops[item] < transcript.scrollTop || tops[item + 1] > transcript.scrollTop + transcript.clientHeight) {
    transcript.scrollTop = tops[item] - transcript.clientHeight / 2;
  }
}
