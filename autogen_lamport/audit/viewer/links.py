"""Which events belong together, beyond what the diagram's arrows show."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ...log.reader import Log
from ...protocol.records.base import Event

Link = tuple[int, str, int]  # from a `seq`, with what the other is to it, to a `seq`


def links_in(log: Log) -> Iterator[Link]:
    last: dict[Hashable, int] = {}
    for event in log.events:
        part, details = log._origin(event)[0].source, event.details
        for key, forth, back in _partners(event, part):
            if seq := last.get(key):
                yield from ((event.seq, back, seq), (seq, forth, event.seq))
        if event.kind == "send":
            last[event.message_id] = event.seq
        elif event.kind == "receive":  # its send may be in a log that was not given
            last.setdefault(event.message_id, event.seq)
        elif event.kind == "stop":
            last[part, "stop"] = event.seq
        elif event.kind == "approval_request":
            last[part, details["approval_id"]] = event.seq
        elif event.kind == "refusal":
            yield from ((event.seq, "what it conflicts with", seq) for seq in details["events"])
        elif event.kind == "dead_end":
            yield event.seq, "its handoff", details["of"]


def _partners(event: Event, part: str) -> Iterator[tuple[Hashable, str, str]]:
    kind, details = event.kind, event.details
    if kind == "cancelled" or "withheld" in details or (kind == "result" and "cancelled" in details):
        yield (part, "stop"), "what it prevented", "the stop"
    elif kind == "approval_decision":
        yield (part, details["approval_id"]), "its decision", "its request"
    elif kind in ("send", "receive") and "answers" in details:
        yield details["answers"], "its reply" if kind == "send" else "its reply's arrival", "its request"
    elif kind in ("handled", "abandoned", "rerun", "drop", "timeout") and event.message_id:
        yield event.message_id, "what became of it", "its message"
