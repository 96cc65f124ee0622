"""A span's texts, as the conventions lay them out. They are as the log has them: masked and redacted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..protocol.messages import as_text, parsed_arguments
from ..protocol.records.base import Event, Record
from ..protocol.values import describe, safe_name


def content_of(event: Event, end: Event) -> dict[str, str]:
    has_ended = end.kind == "result" and "error" not in end.details
    if event.kind == "model":
        answer = end.data if isinstance(end.data, Mapping) else {"content": end.data}
        choices = answer.get("choices") or [answer]
        reason = next(iter(answer.get("finish_reasons") or ()), None) or "unknown"
        said = (
            [_message(one, "assistant") | {"finish_reason": reason} for one in choices] if has_ended else None
        )
        texts: Record = {
            "gen_ai.input.messages": [_message(one, "user") for one in event.details.get("messages", ())],
            "gen_ai.output.messages": said,
        }
    elif event.kind in ("tool", "code"):
        texts = {
            "gen_ai.tool.call.arguments": event.data,
            "gen_ai.tool.call.result": end.data if has_ended else None,
        }
    else:
        texts = {"lamport.content": event.message or event.data}
    return {
        key: safe_name(value)
        if isinstance(value, str)
        else json.dumps(value, default=describe, skipkeys=True)
        for key, value in texts.items()
        if value is not None
    }


def _message(message: Any, role: str) -> Record:
    given = message if isinstance(message, Mapping) else {"content": message}
    role = given.get("role") or role
    results = given.get("tool_responses") or ([given] if role in ("tool", "function") else [])
    parts: list[Record] = [
        {"type": "tool_call_response", "id": one.get("tool_call_id"), "response": one.get("content")}
        for one in results
    ]
    if given.get("content") and not results:
        parts.append({"type": "text", "content": as_text(given["content"])})
    for call in given.get("tool_calls") or ():
        function = call.get("function") or {}
        arguments = parsed_arguments(function.get("arguments"))
        parts.append(
            {"type": "tool_call", "id": call.get("id"), "name": function.get("name"), "arguments": arguments}
        )
    return {"role": role, "parts": parts}
