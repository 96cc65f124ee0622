"""A log as the page's JSON. Events are in columns, which parse fast, and name each other by position."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from ...log.reader import Log
from ...log.report import MEANINGS, Report
from ...protocol.causality import Causality
from ...protocol.findings import Finding
from ...protocol.messages import as_text
from ...protocol.records.base import Event, Record
from ...protocol.records.kinds import CALLS
from ...protocol.usage import cost_of
from ..calls import whole_text
from ..transcript import Row, Transcript, subjects_of
from .damage import Damage, is_about_a_line
from .links import links_in
from .reading import PageLog, parts_of
from .tables import Tables

_NAMELESS = "(unnamed)"
# These are shown in other ways, or mean nothing to a reader.
_NOT_LISTED = frozenset(
    {"seq", "kind", "time", "hash", "bodies", "signature", "digest", "ref", "source_seq", "number", "format"}
    | {"stamp", "within", "reply", "of", "after", "follows", "events", "usage", "effects", "whole", "texts"}
    | {"pieces", "lists", "body", "summary", "reason", "answers"}
)
_COLUMNS = (
    *("seq", "kind", "lane", "clock", "time", "row", "causes", "peer", "label", "content", "fields", "flags"),
    *("part", "shift"),  # which of several logs it is from, and by how much its number there is lower
)
# An event is CAUSAL if it is on a timeline, and has a GAP if the log does not show all of its past.
_FLAGS = ("DRAWN", "CAUSAL", "GAP", "BROADCAST", "DOUBTFUL", "EDITABLE", "CALL", "FAILED")


def page_data(log: Log, report: Report, has_an_anchor: bool) -> dict[str, Any]:
    page = _Page(log, report, has_an_anchor)
    return {
        "title": " + ".join(part.source for part in log.parts),
        "summary": report.summary(),
        "ok": report.ok,
        "integrity": report.integrity,
        "meaning": MEANINGS[report.integrity],
        "notes": report.notes,
        "complete": log.shows_every_delivery,
        "flags": {name: 1 << bit for bit, name in enumerate(_FLAGS)},
        **page.content(),
        **page.tables.as_lists(),
    }


class _Page:
    def __init__(self, log: Log, report: Report, has_an_anchor: bool) -> None:
        self.tables, self._log = Tables(), log
        self._transcript = Transcript(log)
        self._causality = Causality(log.events, log.shows_every_delivery)
        self._damage = {part: Damage(part, report.findings, has_an_anchor) for part in parts_of(log)}
        self._seqs = {
            (part.source, own.seq): event.seq for event in log.events for part, own in [log._origin(event)]
        }
        self._numbers = set(self._seqs.values())
        self._short = _short_names(log.agents)
        self._lanes: dict[str, int] = {}
        self._processes: dict[int, str] = {}
        self._rows = list(self._transcript.rows)
        self._lines_after: defaultdict[int, list[Event]] = defaultdict(list)
        self._findings = [(found, self._subject_of(found)) for found in log.placed(report.findings)]
        self._events = list(self._lines_after[0])
        for event in log.events:
            self._events += [event, *self._lines_after.get(event.seq, ())]
        self._places = {event.seq: place for place, event in enumerate(self._events)}
        self._row_numbers = {row.event.seq: number for number, row in enumerate(self._rows)}
        self._start = min((event.time for event in log.events if event.time), default=0)

    def _subject_of(self, found: Finding) -> int:
        """One that concerns no event gets a row of its own, with a negative number."""
        if known := [seq for seq in subjects_of(found) if seq in self._numbers]:
            return known[0]
        seq, text = max(self._numbers, default=0), None
        if is_about_a_line(found):
            part = next(part for part in self._damage if part.source == found.source)
            own, text = self._damage[part].place_of(found)
            seq = self._seqs.get((part.source, own), 0)
            if text is None:
                return seq
        number, label = len(self._transcript.rows) - len(self._rows) - 1, f"line {found.line}"
        event = Event(number, "finding", 0, label=label if found.line else "file", data=text or None)
        self._lines_after[seq].append(event)
        self._rows.append(Row(event, "finding", 0, found.message))
        return number

    def content(self) -> dict[str, Any]:
        entries = list(map(self._entry, self._events))
        links: defaultdict[int, list[Any]] = defaultdict(list)
        for seq, what, other in links_in(self._log):
            if other in self._places:
                links[self._places[seq]].append([self.tables.text(what), self._places[other]])
        return {
            "start": self._start * 1000,
            "events": {name: [entry[at] for entry in entries] for at, name in enumerate(_COLUMNS)},
            "lanes": [
                [name, self._processes.get(lane, ""), self._short.get(name, name)]
                for name, lane in self._lanes.items()
            ],
            "rows": list(map(self._row, self._rows)),
            "calls": self._calls(),
            "links": links,
            "altered": [self._places[one.seq] for one in self._log.events if self._is_altered(one)],
            "parts": [self._part(part) for part in self._damage],
            "totals": None if self._log.reconstructed else self._totals(),
            "findings": [
                found.model_dump(include={"code", "severity", "message", "line", "refused"})
                | {
                    "event": self._places[seq],
                    "source": found.source if self._log.parts[1:] else None,
                }
                for found, seq in self._findings
            ],
        }

    def _entry(self, event: Event) -> tuple[Any, ...]:
        text, details = self.tables.text, event.details
        part, own = self._log._origin(event) if event.seq > 0 else (None, event)
        row = self._transcript.row_of.get(event.seq)
        name = event.agent or (details.get("sender") if event.kind == "refusal" else None)
        name = name or (_NAMELESS if event.kind == "message" else None)
        lane = -1 if name is None else self._lanes.setdefault(name, len(self._lanes))
        if part and lane >= 0 and self._log.parts[1:]:
            self._processes.setdefault(lane, part.source)
        causes = [self._places[seq] for seq in self._causality.causes_of(event.seq)]
        listed = {key: details[key] for key in details if key not in _NOT_LISTED}
        if own is not event and event.kind != "stop":
            listed.pop("source")
        return (
            event.seq,
            text(event.kind),
            lane,
            event.clock or 0,
            round((event.time - self._start) * 1000) if event.time else None,
            self._row_numbers.get(row.event.seq if row else event.seq, -1),
            causes[0] if len(causes) == 1 else causes or -1,
            text(None if "stand_in" in details else event.peer),
            text(event.label),
            text(self._content_of(event, row)),
            self.tables.fields(listed | ({"chat": event.chat_id} if event.chat_id else {})),
            self._flags(event, part, own),
            self._log.parts.index(part) if part else 0,
            event.seq - own.seq,
        )

    def _flags(self, event: Event, part: Any, own: Event) -> int:
        details = event.details
        has_gap = self._causality.has_gap(event.seq)
        is_doubtful = part and self._damage[part].is_doubtful(own.seq)
        flags = {
            "DRAWN": (event.agent and event.clock)
            or event.kind in ("message", "refusal", "cancelled", "stop"),
            "CAUSAL": has_gap is not None,
            "GAP": has_gap or is_doubtful,
            "BROADCAST": event.kind == "send"
            and ("relay" in details or details.get("bus") in ("publish", "broadcast")),
            "DOUBTFUL": is_doubtful,
            "EDITABLE": event.seq in self._transcript.edits.targets,
            "CALL": event.kind in CALLS,
            "FAILED": "error" in details or details.get("failed") or details.get("exit_code"),
        }
        return sum(1 << bit for bit, name in enumerate(_FLAGS) if flags[name])

    def _is_altered(self, event: Event) -> bool:
        send = self._log.send_of(event) if event.kind == "receive" else None
        return send is not None and event.message is not send.message

    def _content_of(self, event: Event, row: Row | None) -> str:
        """What its row does not say."""
        if event.message is None:
            value = None if event.kind == "model" else event.data
            if event.kind == "code" and isinstance(value, (list, tuple)):
                return "\n\n".join(
                    as_text(block[-1] if isinstance(block, (list, tuple)) and block else block)
                    for block in value
                )
            is_a_reply = event.kind == "result" and isinstance(value, Mapping) and "content" in value
            return whole_text(dict(value)) if is_a_reply and value else as_text(value)
        is_the_rows = (
            row
            and row.kind in ("message", "refusal")
            and event.kind in ("send", "receive", "message", "refusal")
        )
        if is_the_rows and not self._is_altered(event):
            return ""
        return whole_text(event.message) if "content" in event.message else as_text(event.message)

    def _row(self, row: Row) -> dict[str, Any]:
        text = self.tables.text
        tools = [
            {
                "call": line.is_call,
                "id": line.call_id,
                "tool": line.tool,
                "text": text(line.text),
                "partner": self._places.get(line.partner or 0, -1),
                "result": self._places.get(line.ran.seq if line.ran else line.seq or 0, -1),
                "repeats": line.repeats,
            }
            for line in row.tools
        ]
        reply = {
            key: row.reply[key]
            for key in ("function", "position", "rewritten", "withheld")
            if key in row.reply
        }
        fields = {
            "depth": row.depth,
            "text": text(row.text),
            "sender": text(self._short.get(row.sender or "", row.sender)),
            "to": text(", ".join(self._short.get(name, name) for name in row.recipients)),
            "origin": row.origin,
            "reply": self.tables.fields({key: value for key, value in reply.items() if value is not False}),
            "tools": tools,
            "tags": row.tags,
        }
        return {"event": self._places[row.event.seq], "kind": row.kind} | {
            k: v for k, v in fields.items() if v
        }

    def _calls(self) -> dict[int, Record]:
        """By the place of each one's start."""
        calls: dict[int, Record] = {}
        for event in self._log.events:
            place, details = self._places[event.seq], event.details
            if event.kind in CALLS:
                calls[place] = self._request(event) if event.kind == "model" else {}
                calls[place] |= {"tool": details["tool"]} if "tool" in details else {}
            elif event.kind == "result" and (start := self._places.get(details["of"], -1)) in calls:
                calls[start]["end"] = place
                if "pieces" in calls[start]:
                    calls[start]["usage"] = _usage(details.get("usage", []), "error" in details)
        return calls

    def _request(self, event: Event) -> Record:
        part: Any
        part, own = self._log._origin(event)
        base = self._seqs.get((part.source, part.requests[own.seq].get("base", 0)), 0)
        return {
            "setup": self.tables.setup(event.data),
            "pieces": self.tables.pieces(part, own.seq),
            "base": self._places[base] if 0 < base < event.seq else -1,
        }

    def _part(self, part: PageLog) -> Record:
        can_fork = not part.reconstructed and part._broken_at is None
        return {
            "name": part.source,
            "erasedFrom": min(part.erased.values(), default=None),
            "isRedacted": bool(part.header.get("redacted")),
            "argument": shlex.quote(f"./{part.source}" if part.source[0] == "-" else part.source)
            if can_fork
            else None,
            "doubtfulFrom": self._damage[part].doubtful_from,
            "records": [
                [one["seq"], self.tables.text(one["kind"]), self._facts(one)] for one in part.bookkeeping
            ],
        }

    def _facts(self, record: Record) -> int:
        facts = {
            key: value for key, value in record.items() if key not in _NOT_LISTED and value not in (None, {})
        }
        lists = [record["pieces"]] if "pieces" in record else list(record.get("lists", {}).values())
        if lists:
            facts["new items"] = sum(isinstance(piece, dict) for pieces in lists for piece in pieces)
        return self.tables.fields(facts | ({"signed": True} if "signature" in record else {}))

    def _totals(self) -> Record:
        usage = self._log.usage
        agents = [[name, own.tokens, own.cost] for name, own in usage.by_agent.items()]
        return {"tokens": usage.tokens, "cost": usage.cost, "agents": agents}


def _short_names(agents: Collection[str]) -> dict[str, str]:
    """Without their team's, where that leaves no doubt."""
    tails = Counter(name.rpartition("/")[2] for name in agents)
    parted = (name.rpartition("/") for name in agents)
    return {f"{team}/{own}": own for team, _, own in parted if team in agents and tails[own] == 1}


def _usage(usages: list[Record], has_failed: bool) -> Record:
    counts = {key: sum(one[f"{key}_tokens"] for one in usages) for key in ("prompt", "completion", "total")}
    marks = {key: True for key in ("cached", "estimated") if any(key in one for one in usages)}
    model = next((one["model"] for one in usages if one["model"]), "")
    return (counts if usages else {}) | marks | {"model": model, "cost": cost_of(usages, has_failed)}
