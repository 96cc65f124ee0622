"""A person's own table of events, whose clocks the checker then verifies."""

from __future__ import annotations

import csv
import heapq
import re
from collections import deque

from ...protocol.records.base import Record
from ...protocol.stamps import MAX_CLOCK
from ..exporters.table import COLUMNS, unguarded
from .found import Found, Unreadable

_REQUIRED = COLUMNS[:5]
_KINDS = {"local": "local", "send": "send", "receive": "receive", "recv": "receive"}
_MOST_TITLE_LINES = 20


def read(lines: list[str]) -> Found | None:
    for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t|" if len(line) < 1000 else "":
            names = [re.sub(r"[\s-]+", "_", name.strip(' "\t').lower()) for name in line.split(delimiter)]
            if {"agent", "kind"} <= set(names) and not re.search(r"[{}:']", line):
                if missing := [name for name in _REQUIRED if name not in names]:
                    raise Unreadable(f"this event table lacks the column {', '.join(missing)}", index + 1)
                found = _table(lines, index + 1, names, delimiter)
                found.skipped += sum(bool(title.strip(delimiter + " ")) for title in lines[:index])
                return found
    return None


def _table(lines: list[str], start: int, names: list[str], delimiter: str) -> Found:
    found = Found("event table")
    rows = csv.reader((line + "\n" for line in lines[start:]), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in rows:
            row = dict.fromkeys(COLUMNS, "") | {
                n: unguarded(cell.strip()) for n, cell in zip(names, cells, strict=False)
            }
            if row["kind"].lower() == "kind" or not any(row[name] for name in _REQUIRED[1:]):
                found.skipped += any(row.values())  # a repeated header, or a remark
            else:
                found.events.append(_event(row, start + rows.line_num))
    except csv.Error as error:
        raise Unreadable(f"it is not valid CSV ({error})", start + rows.line_num) from None
    if not found.events:
        raise Unreadable("this event table has no rows", start)
    found.events = _sends_first(found.events)
    return found


def _event(row: dict[str, str], line: int) -> Record:
    kind = _KINDS.get(row["kind"].lower())
    if kind is None or not row["agent"]:
        why = (
            f'the kind "{row["kind"][:40]}" is not local, send or receive'
            if row["agent"]
            else "the agent is missing"
        )
        raise Unreadable(why, line)
    event: Record = {"kind": kind, "agent": row["agent"], "source_line": line}
    if kind == "local":
        column = "send_clock" if row["send_clock"] else "receive_clock"
        return event | {"clock": _clock(row, column, line), "label": row["message_id"] or "local"}
    event |= {"clock": _clock(row, f"{kind}_clock", line), "peer": row["peer"] or None}
    if row["message_id"]:
        event["message_id"] = row["message_id"]
    elif kind == "send" or row["send_clock"]:
        raise Unreadable(f"this {kind} has no message_id", line)
    if kind == "receive" and row["send_clock"]:
        event["stamp"] = _clock(row, "send_clock", line)
    return event


def _clock(row: dict[str, str], column: str, line: int) -> int:
    # Three digits after a point may be a thousands separator, so they are not guessed at.
    written = re.fullmatch(
        r"[0-9]{1,16}(?:[.,]0{1,2})?|[0-9](?:\.[0-9]{1,16})?[eE]\+?[0-9]{1,2}", row[column]
    )
    clock = float(row[column].replace(",", ".")) if written else 0.0
    if not (clock.is_integer() and 1 <= clock <= MAX_CLOCK // 2):
        raise Unreadable(f'{column} is "{row[column][:40]}", which is not a whole number of at least 1', line)
    return int(clock)


def _sends_first(events: list[Record]) -> list[Record]:
    """Each agent's rows stay in their order. Those of different agents may come in any order."""
    sends = {event["message_id"]: event for event in reversed(events) if event["kind"] == "send"}
    timelines: dict[str, deque[Record]] = {}
    for event in events:
        timelines.setdefault(event["agent"], deque()).append(event)
        if event["kind"] == "receive" and (send := sends.get(event.get("message_id"))):
            event.setdefault("stamp", send["clock"])
            event["peer"] = event["peer"] or send["agent"]
    ready = sorted((timeline[0]["source_line"], agent) for agent, timeline in timelines.items())
    waiting: dict[str, list[tuple[int, str]]] = {}
    unsent, ordered = set(sends), []
    while ready or waiting:
        if not ready:  # a circle: some receive comes before its own send, as the rules will say
            stuck = next(iter(waiting))
            unsent.discard(stuck)
            ready = sorted(waiting.pop(stuck))
        line, agent = heapq.heappop(ready)
        event = timelines[agent][0]
        if event["kind"] == "receive" and event.get("message_id") in unsent:
            waiting.setdefault(event["message_id"], []).append((line, agent))
            continue
        ordered.append(timelines[agent].popleft())
        if timelines[agent]:
            heapq.heappush(ready, (timelines[agent][0]["source_line"], agent))
        if event["kind"] == "send":
            unsent.discard(event["message_id"])
            for entry in waiting.pop(event["message_id"], []):
                heapq.heappush(ready, entry)
    return ordered
