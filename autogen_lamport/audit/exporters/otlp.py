"""A run as one OpenTelemetry trace, in OTLP/JSON."""

from __future__ import annotations

import base64
import json
import time
from collections import defaultdict
from hashlib import sha256
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, TraceFlags

from ...log.reader import Log
from ...protocol.records.base import FORMAT, Event
from ...telemetry import genai
from ...telemetry.spans import SHOWN, SPAN_KINDS, described, nanoseconds, of_metadata, status_of
from ...version import __version__

_ROOT = 0  # no event has this number


class _Spans:
    """They are built directly: a tracer would sample and name them by this process's environment."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._runs = " + ".join(sorted(map(_run_id, log.parts)))
        self._trace = _identifier(self._runs, 16)
        self._resource = Resource({"service.name": FORMAT, "lamport.reconstructed": log.reconstructed})
        self._scope = InstrumentationScope(FORMAT, __version__)
        self._events = {event.seq: event for event in log.events if event.kind in SHOWN}
        self._chats = {event.chat_id: event.seq for event in log.events if event.kind == "chat_start"}
        self._ends = {event.details["of"]: event for event in log.events if event.kind == "result"}
        self._ends |= {
            self._chats.get(event.chat_id): event for event in log.events if event.kind == "chat_end"
        }
        self._parents = {seq: self._parent(event) for seq, event in self._events.items()}
        self._conversations: dict[int, str | None] = {_ROOT: self._runs if log.reconstructed else None}
        for seq, event in self._events.items():
            self._conversations[seq] = self._conversation(event) or self._conversations[self._parents[seq]]
        self._starts = _times(log)
        self._latest = self._starts.copy()  # of an event and all within it
        self._providers: defaultdict[int, set[str | None]] = defaultdict(set)
        for event in reversed(self._events.values()):
            self._pass_up(event)

    def all(self) -> list[ReadableSpan]:
        first, last = min(self._starts.values()), max(self._starts.values())
        about = {"lamport.run_id": self._runs, **of_metadata(self._log.header.get("metadata"))}
        root = self._span("run", _ROOT, first, last, attributes=about)
        return [root, *map(self._of, self._events.values())]

    def _parent(self, event: Event) -> int:
        """Of the chat and the call that it is part of, whichever began later is the inner one."""
        chat = event.details.get("parent") if event.kind == "chat_start" else event.chat_id
        around = (self._chats.get(chat, _ROOT), event.details.get("within", _ROOT))
        return max((seq for seq in around if seq in self._events and seq < event.seq), default=_ROOT)

    def _conversation(self, event: Event) -> str | None:
        """Each run numbers its chats from 1."""
        part, own = self._log._origin(event)
        return own.chat_id and f"{_run_id(part)}:{own.chat_id}"

    def _pass_up(self, event: Event) -> None:
        seq, parent = event.seq, self._parents[event.seq]
        if end := self._ends.get(seq):
            self._latest[seq] = max(self._starts[seq], self._starts[end.seq])
        self._latest[parent] = max(self._latest[parent], self._latest[seq])
        if event.kind == "model":
            self._providers[seq].add(genai.provider_of(event))
        self._providers[parent] |= self._providers[seq]

    def _context(self, seq: int) -> SpanContext:
        span = _identifier(f"{self._runs} {seq}", 8)
        return SpanContext(self._trace, span, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))

    def _span(self, name: str, seq: int, start: int, end: int, **more: Any) -> ReadableSpan:
        return ReadableSpan(
            name,
            self._context(seq),
            None if seq == _ROOT else self._context(self._parents[seq]),
            self._resource,
            start_time=start,
            end_time=end,
            instrumentation_scope=self._scope,
            **more,
        )

    def _of(self, event: Event) -> ReadableSpan:
        end = self._ends.get(event.seq, event)
        part = self._log._origin(event)[0]
        # Before AgentChat's calls had a provider, their usage named the model that was asked for.
        is_older = "provider" not in event.details and _is_agentchat(part)
        name, attributes = described(event, end, self._providers[event.seq], is_older)
        send = self._log.send_of(event) if event.kind == "receive" else None
        attributes |= {
            "gen_ai.conversation.id": self._conversations[event.seq],
            "lamport.time_unknown": not nanoseconds(event.time) or None,
        }
        return self._span(
            name,
            event.seq,
            self._starts[event.seq],
            self._latest[event.seq],
            kind=SPAN_KINDS.get(event.kind, SpanKind.INTERNAL),
            attributes={key: value for key, value in attributes.items() if value is not None},
            links=[Link(self._context(send.seq))] if send else [],
            status=status_of(attributes),
        )


def _run_id(log: Log) -> str:
    return log.header.get("run_id") or log._first_hash[:12]  # a log's start may have been cut off


def _is_agentchat(log: Log) -> bool:
    """Or may be. Version 0.2 has the same name, and is another host."""
    host, version = log.header.get("host"), log.header.get("host_version") or ""
    return host in ("autogen-agentchat", None) and not version.startswith("0.2.")


def _identifier(text: str, size: int) -> int:
    return int.from_bytes(sha256(text.encode()).digest()[:size], "big") or 1


def _times(log: Log) -> dict[int, int]:
    """By `seq`. OTLP needs a time for each span, which an import may lack.

    Such an event comes a microsecond after the one before. With no time at all, the file's stands in.
    """
    known = (nanoseconds(event.time) for event in log.events)
    last = next(filter(None, known), 0) or nanoseconds(log.header.get("time", 0)) or _saved_at(log)
    times = {_ROOT: last}
    for event in log.events:
        last = times[event.seq] = nanoseconds(event.time) or last + 1000
    return times


def _saved_at(log: Log) -> int:
    try:
        seconds = log._path.stat().st_mtime
    except OSError:  # a chat in memory has no file
        seconds = 0
    return nanoseconds(seconds if seconds >= 1 else time.time())


def as_otlp(log: Log) -> str:
    request = MessageToDict(encode_spans(_Spans(log).all()), use_integers_for_enums=True)
    return json.dumps(_with_hex_ids(request)) + "\n"


def _with_hex_ids(value: Any) -> Any:
    """OTLP/JSON departs from protobuf's JSON in this: IDs are hex, not base64."""
    if isinstance(value, list):
        return [_with_hex_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: base64.b64decode(part).hex()
        if key in ("traceId", "spanId", "parentSpanId")
        else _with_hex_ids(part)
        for key, part in value.items()
    }
