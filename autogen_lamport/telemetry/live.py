"""A run's spans, as they happen, to the program's own provider."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from ..protocol.records.base import FORMAT, Event
from ..protocol.records.kinds import CALLS
from ..run.locks import new_lock
from ..version import __version__
from . import genai, spans
from .content import content_of

_MOST_SENDS = 10_000  # that a receive can be linked to


@dataclass(slots=True)
class _Open:
    event: Event
    span: trace.Span
    parent: _Open | None
    providers: set[str | None] = field(default_factory=set)


class LiveSpans:
    """An `Observer`. A log does not say when a turn ends, so a turn has no span."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.wants_requests = "content" in wanted
        self._shows_deliveries = "deliveries" in wanted
        self._tracer = trace.get_tracer(FORMAT, __version__)
        self._at_attach = trace.get_current_span()
        self._open: dict[Any, _Open] = {}  # a chat by its ID, a call by its seq, a wait by its approval's
        self._sends: dict[str | None, trace.SpanContext] = {}
        self._lock = new_lock()
        self._of_the_run: dict[str, Any] = {}

    def begin(self, run_id: str, log: str | None, metadata: Any) -> None:
        self._of_the_run = {"lamport.run_id": run_id, **spans.of_metadata(metadata)}
        self._of_the_run |= {"lamport.log": log} if log else {}

    def tell(self, event: Event) -> None:
        kind, details = event.kind, event.details
        with self._lock:
            if kind in ("stop", "chat_end"):
                for key, one in list(self._open.items()):
                    if one.event.kind == "approval_request" and event.chat_id in (None, one.event.chat_id):
                        self._end(key, event)
            if kind in ("result", "chat_end"):
                self._end(details.get("of", event.chat_id), event)
            elif kind == "approval_decision":
                self._end(details["approval_id"], event)
            is_a_delivery = kind in ("send", "receive") or event.label == "reply"
            if kind in spans.SHOWN and kind != "turn" and (self._shows_deliveries or not is_a_delivery):
                self._start(event)

    def _start(self, event: Event) -> None:
        details, is_a_chat = event.details, event.kind == "chat_start"
        around = map(
            self._open.get, (details.get("parent") if is_a_chat else event.chat_id, details.get("within"))
        )
        parent = max(filter(None, around), key=lambda one: one.event.seq, default=None)
        current = trace.get_current_span()
        outer = parent.span if parent else current if current.get_span_context().is_valid else self._at_attach
        name, attributes = spans.described(event, event, set())
        if event.chat_id:
            attributes["gen_ai.conversation.id"] = f"{self._of_the_run['lamport.run_id']}:{event.chat_id}"
        send = self._sends.get(event.message_id) if event.kind == "receive" else None
        span = self._tracer.start_span(
            name,
            trace.set_span_in_context(outer),
            spans.SPAN_KINDS.get(event.kind, trace.SpanKind.INTERNAL),
            attributes | self._of_the_run,
            [trace.Link(send)] if send else (),
            spans.nanoseconds(event.time),
        )
        if event.kind == "send":
            self._sends[event.message_id] = span.get_span_context()
            if len(self._sends) > _MOST_SENDS:
                del self._sends[next(iter(self._sends))]
        is_a_wait = event.kind == "approval_request"
        key = event.chat_id if is_a_chat else details["approval_id"] if is_a_wait else event.seq
        assert key is not None
        self._end(key, event)  # the wait of an earlier attempt
        self._open[key] = _Open(event, span, parent)
        while parent and event.kind == "model":
            parent.providers.add(genai.provider_of(event))
            parent = parent.parent
        if not (is_a_chat or is_a_wait or event.kind in CALLS):
            self._end(key, event)

    def _end(self, key: Any, end: Event | None) -> None:
        if (one := self._open.pop(key, None)) is None:
            return
        try:
            _, attributes = spans.described(one.event, end or one.event, one.providers)
            one.span.set_attributes(attributes)
            one.span.set_status(spans.status_of(attributes))
            if self.wants_requests and one.span.is_recording():
                one.span.set_attributes(content_of(one.event, end or one.event))
        finally:
            one.span.end(spans.nanoseconds(end.time) if end else None)

    def close(self) -> None:
        with self._lock:
            for key in reversed(list(self._open)):
                self._end(key, None)
