"""OpenTelemetry spans with the GenAI conventions, as OTLP/JSON. As those advise, they hold no content."""

from __future__ import annotations

import base64
import json
from hashlib import sha256
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from ...log.reader import Log
from ...protocol.events import Event
from ...protocol.records import FORMAT, WITH_INNER_EVENTS
from ...version import __version__

_SPAN_KINDS = {"send": SpanKind.PRODUCER, "receive": SpanKind.CONSUMER, "model": SpanKind.CLIENT}
_SHOWN = WITH_INNER_EVENTS | {"chat_start", "send", "receive", "message", "local", "stop", "refusal"}
_ROOT = 1  # the header's seq


class _Spans:
    """They are built directly: a tracer would sample and name them by this process's environment."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._run_id = log.header.get("run_id", "")  # a log's start may have been cut off
        self._trace = int(sha256(self._run_id.encode()).hexdigest()[:32], 16)
        self._resource = Resource({"service.name": FORMAT, "lamport.reconstructed": log.reconstructed})
        self._scope = InstrumentationScope(FORMAT, __version__)
        self._chats = {event.chat_id: event.seq for event in log.events if event.kind == "chat_start"}
        self._sends = {event.message_id: event.seq for event in log.events if event.kind == "send"}
        self._ends = {event.details["of"]: event for event in log.events if event.kind == "result"}
        self._ends |= {
            self._chats.get(event.chat_id): event for event in log.events if event.kind == "chat_end"
        }

    def all(self) -> list[ReadableSpan]:
        times = [event.time for event in self._log.events] or [0]
        root = self._span(
            "run",
            _ROOT,
            None,
            min(times),
            max(times),
            attributes={"lamport.run_id": self._run_id},
        )
        return [root, *(self._of(event) for event in self._log.events if event.kind in _SHOWN)]

    def _context(self, seq: int) -> SpanContext:
        return SpanContext(self._trace, seq, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))

    def _span(
        self, name: str, seq: int, parent: int | None, start: float, end: float, **more: Any
    ) -> ReadableSpan:
        return ReadableSpan(
            name,
            self._context(seq),
            self._context(parent) if parent else None,
            self._resource,
            start_time=round(start * 1000) * 10**6,
            end_time=round(max(start, end) * 1000) * 10**6,
            instrumentation_scope=self._scope,
            **more,
        )

    def _of(self, event: Event) -> ReadableSpan:
        end = self._ends.get(event.seq, event)
        name, attributes = _described(event, end)
        own_chat = None if event.kind == "chat_start" else self._chats.get(event.chat_id)
        within = event.details.get("within", 0)
        # Whichever began later is the inner one.
        parent = max(own_chat or self._chats.get(event.details.get("parent")) or _ROOT, within)
        send = self._sends.get(event.message_id) if event.kind == "receive" else None
        error = end.details.get("error") or ("tool_error" if end.details.get("failed") else None)
        attributes |= {
            "gen_ai.conversation.id": event.chat_id,
            "lamport.seq": event.seq,
            "lamport.clock": event.clock,
            "lamport.peer": event.peer,
            "messaging.message.id": event.message_id,
            "error.type": error or event.details.get("code"),
        }
        return self._span(
            name,
            event.seq,
            parent,
            event.time,
            end.time,
            kind=_SPAN_KINDS.get(event.kind, SpanKind.INTERNAL),
            attributes={key: value for key, value in attributes.items() if value is not None},
            links=[Link(self._context(send))] if send else [],
            status=Status(StatusCode.ERROR if attributes["error.type"] else StatusCode.UNSET),
        )


def _described(event: Event, end: Event) -> tuple[str, dict[str, Any]]:
    details, attributes = event.details, {"gen_ai.agent.name": event.agent}
    if event.kind == "chat_start":
        return f"invoke_agent {details['recipient']}", {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": details["recipient"],
            "lamport.end_cause": end.details.get("cause"),
        }
    if event.kind == "tool":
        tool = {"gen_ai.tool.name": details["tool"], "gen_ai.tool.call.id": details.get("call_id")}
        return f"execute_tool {details['tool']}", {
            **attributes,
            "gen_ai.operation.name": "execute_tool",
            **tool,
        }
    if event.kind != "model":
        return f"{event.kind} {event.agent or ''}".strip(), attributes
    first = event.data[0] if isinstance(event.data, list) and event.data else None
    model = str(first.get("model", "")) if isinstance(first, dict) else ""
    usage = end.details.get("usage")
    return f"chat {model}".strip(), {
        **attributes,
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model or None,
        "gen_ai.response.model": usage[-1]["model"] if usage else None,
        "gen_ai.usage.input_tokens": sum(each["prompt_tokens"] for each in usage) if usage else None,
        "gen_ai.usage.output_tokens": sum(each["completion_tokens"] for each in usage) if usage else None,
    }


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
