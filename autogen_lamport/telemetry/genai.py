"""An event's span name and attributes, by OpenTelemetry's conventions. As they advise, it has no content."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..protocol.records.base import FORMAT, Event
from ..protocol.values import safe_name

Described = tuple[str, dict[str, Any]]

_UNKNOWN_PROVIDER = "unknown"
_FRAMEWORK = "autogen"
_FRACTIONS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")


def of_chat(start: Event, end: Event, providers: set[str | None]) -> Described:
    """A provider is required. Unless one served all the chat's model calls, it is the framework."""
    agent, only = start.details["recipient"], next(iter(providers)) if len(providers) == 1 else None
    return f"invoke_agent {agent}".strip(), {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": only or _FRAMEWORK,
        "gen_ai.agent.name": agent,
        "lamport.end_cause": end.details.get("cause"),
    }


def of_tool(event: Event) -> Described:
    return f"execute_tool {event.details['tool']}".strip(), {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event.details["tool"],
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": event.details.get("call_id"),
        "lamport.not_run": event.details.get("not_run"),
    }


def of_other(event: Event) -> Described:
    name = f"{event.kind} {event.agent or ''}".strip()
    if event.kind not in ("send", "receive"):
        return name, {}
    operation = dict.fromkeys(("messaging.operation.name", "messaging.operation.type"), event.kind)
    return name, {"messaging.system": FORMAT, **operation}


def provider_of(call: Event) -> str | None:
    return _text(call.details.get("provider"))


def of_model_call(call: Event, end: Event, usage_names_the_request: bool) -> Described:
    """With `usage_names_the_request`, the log does not know which model answered."""
    first = call.data[0] if isinstance(call.data, list) and call.data else None
    request = _request(first if isinstance(first, dict) else {})
    usage = end.details.get("usage") if end is not call else None
    answered_by = usage[-1]["model"] if usage and not usage_names_the_request else None
    reasons = end.data.get("finish_reasons") if isinstance(end.data, dict) else None
    return f"chat {request['gen_ai.request.model'] or ''}".strip(), {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider_of(call) or _UNKNOWN_PROVIDER,
        **request,
        "gen_ai.response.model": _text(answered_by),
        "gen_ai.response.finish_reasons": _texts(reasons),
        "gen_ai.usage.input_tokens": _total(usage, "prompt_tokens"),
        "gen_ai.usage.output_tokens": _total(usage, "completion_tokens"),
    }


def _request(parameters: Mapping[str, Any]) -> dict[str, Any]:
    choices, stop = _integer(parameters.get("n")), parameters.get("stop")
    most = parameters.get("max_completion_tokens", parameters.get("max_tokens"))
    return {
        "gen_ai.request.model": _text(parameters.get("model")),
        **{f"gen_ai.request.{name}": _number(parameters.get(name)) for name in _FRACTIONS},
        "gen_ai.request.max_tokens": _integer(most),
        "gen_ai.request.seed": _integer(parameters.get("seed")),
        "gen_ai.request.choice.count": None if choices == 1 else choices,
        "gen_ai.request.stop_sequences": _texts([stop] if isinstance(stop, str) else stop),
        "gen_ai.output.type": _output_type(parameters.get("response_format")),
    }


def _output_type(form: object) -> str | None:
    """The format is the API's own object, a schema, or AgentChat's `json_output`."""
    if form is None:
        return None
    return "text" if not form or (isinstance(form, dict) and form.get("type") == "text") else "json"


def _total(usage: Sequence[Mapping[str, Any]] | None, key: str) -> int | None:
    return _integer(sum(_number(each[key]) or 0 for each in usage)) if usage else None


def _number(value: Any) -> float | None:
    return float(value) if _fits(value) else None


def _integer(value: Any) -> int | None:
    return round(value) if _fits(value) else None


def _fits(value: Any) -> bool:
    """A log may hold any value, and OTLP only 64 bits."""
    return type(value) in (int, float) and abs(value) < 2**63


def _text(value: object) -> str | None:
    return safe_name(value) if value and isinstance(value, str) else None


def _texts(values: object) -> list[str] | None:
    return (list(filter(None, map(_text, values))) or None) if isinstance(values, list) else None
