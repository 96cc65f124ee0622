"""What an event's span is called and carries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from opentelemetry.trace import SpanKind, Status, StatusCode

from ..protocol.messages import as_text
from ..protocol.records.base import Event
from ..protocol.records.kinds import WITH_INNER_EVENTS
from ..protocol.usage import cost_of
from ..protocol.values import safe_name
from . import genai

SPAN_KINDS = {"send": SpanKind.PRODUCER, "receive": SpanKind.CONSUMER, "model": SpanKind.CLIENT}
SHOWN = WITH_INNER_EVENTS | {
    "chat_start",
    "send",
    "receive",
    "message",
    "local",
    "stop",
    "refusal",
    "approval_decision",
}
_LAST_NANOSECOND = 2**63 - 1


def described(
    event: Event, end: Event, providers: set[str | None], usage_names_the_request: bool = False
) -> genai.Described:
    """`end` is the event itself while there is no other. `providers` are those of a chat's model calls."""
    if event.kind == "chat_start":
        name, attributes = genai.of_chat(event, end, providers)
    elif event.kind == "model":
        name, attributes = genai.of_model_call(event, end, usage_names_the_request)
    else:
        name, attributes = genai.of_tool(event) if event.kind == "tool" else genai.of_other(event)
    usage = end.details.get("usage") if end.kind == "result" else None
    error = end.details.get("error") or ("tool_error" if end.details.get("failed") else None)
    if "cancelled" in end.details:  # by a stop, which is nobody's failure
        error = None
    attributes = {
        "gen_ai.agent.name": event.agent,
        **attributes,
        "lamport.seq": event.seq,
        "lamport.clock": event.clock,
        "lamport.peer": event.peer,
        "lamport.cost": cost_of(usage or ()),
        "lamport.cancelled": end.details.get("cancelled"),
        "messaging.message.id": event.message_id,
        "error.type": error or event.details.get("code"),
    }
    return name, {key: value for key, value in attributes.items() if value is not None}


def status_of(attributes: Mapping[str, Any]) -> Status:
    return Status(StatusCode.ERROR if "error.type" in attributes else StatusCode.UNSET)


def of_metadata(metadata: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        is_a_number = type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63)
        return value if is_a_number else safe_name(as_text(value))

    given = metadata.items() if isinstance(metadata, Mapping) else ()
    return {f"lamport.metadata.{safe_name(key)}": plain(value) for key, value in given if value is not None}


def nanoseconds(seconds: float) -> int:
    return min(round(seconds * 1000) * 10**6, _LAST_NANOSECOND)
