"""The shape of a chat message: a body, which is stored once, and a role and name, which vary by hop."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .values import Layout, encode, safe_name

Message = dict[str, Any]

# After this the hosts add earlier chats' summaries to an opener.
CARRYOVER = "\nContext: \n"

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def _is_id(value: Any) -> bool:
    return isinstance(value, str)


def _one_of(*words: str) -> Callable[[Any], bool]:
    """Users' own data has keys such as "type" too, so a key alone spares nothing."""
    return lambda value: all(
        isinstance(word, str) and word in words for word in (value if isinstance(value, list) else [value])
    )


_FUNCTION: Layout = {"name": _is_id, "arguments": {}}
_CONTENT: Layout = {
    "type": _one_of("text", "image_url", "input_text", "input_image", "output_text", "tool_call"),
    "text": {},
    "image_url": {"url": {}, "detail": _one_of("auto", "low", "high")},
}
MESSAGE_LAYOUT: Layout = {
    "role": _one_of(*ROLES),
    "content": _CONTENT,
    "context": {},
    "function_call": _FUNCTION,
    "tool_calls": {"id": _is_id, "type": _one_of("function"), "function": _FUNCTION},
    "tool_call_id": _is_id,
    "tool_responses": {"tool_call_id": _is_id, "role": _one_of(*ROLES), "name": _is_id, "content": _CONTENT},
}
_TARGET: dict[str, Any] = {
    "type": lambda name: (
        isinstance(name, str) and bool(re.fullmatch(r"[A-Z]\w*(Target|Message\w*|Str)", name))
    )
}
_TARGET["fields"] = {"agent_name": _is_id, "selection_message": _TARGET, "message": {}}
# The outcomes of model calls and tools have a few keys besides a message's.
BODY_LAYOUT: Layout = {
    **MESSAGE_LAYOUT,
    "choices": MESSAGE_LAYOUT,
    "set": {},
    "unset": {},
    "handoff": {"target": _TARGET, "in_reply": {}},
    "finish_reasons": _one_of(
        "stop", "length", "tool_calls", "function_call", "function_calls", "content_filter", "unknown"
    ),
    "thought": {},
}
# For comparing two live runs, to which the provider has given other IDs.
IDS_AS_TEXT: Layout = {
    **BODY_LAYOUT,
    "tool_calls": {**MESSAGE_LAYOUT["tool_calls"], "id": {}},
    "tool_call_id": {},
    "tool_responses": {**MESSAGE_LAYOUT["tool_responses"], "tool_call_id": {}},
}
# What a call did besides. A client's state is IDs and counts.
EFFECTS_LAYOUT: Layout = {
    "client": lambda state: True,
    "edits": {
        "at": lambda index: isinstance(index, int),
        "set": MESSAGE_LAYOUT,
        "unset": _one_of("name", *MESSAGE_LAYOUT),
    },
    "holder": lambda name: True,
    "state": {"number": lambda number: True, "changes": {"at": {}, "to": {}}, "unclear": {}},
    "streamed": {},
    "chunks": lambda length: isinstance(length, int),
    "reply_result": {},
}
_ABOUT_TOOLS = frozenset({"function_call", "tool_calls", "tool_responses"})
_MESSAGE_KEYS = _ABOUT_TOOLS | {"content"}

# AG2's stand-in for structured output. It is answered with plain text, never with a result.
PSEUDO_TOOL = "__structured_output"


def as_message(content: Any) -> Message:
    """A chat message as it is; any other value as the content of one."""
    if isinstance(content, Mapping) and not _MESSAGE_KEYS.isdisjoint(content):
        return dict(content)
    return {"content": content}


def split(message: Message) -> tuple[Message, dict[str, str]]:
    """The body, and the envelope of role and name."""
    if "role" not in message and "name" not in message:
        return message, {}
    body = dict(message)
    envelope: dict[str, str] = {}
    for key in ("role", "name"):
        if key in body and isinstance(body[key], str):
            envelope[key] = safe_name(body.pop(key))
    return body, envelope


def history_entry(message: Message, role: str, author: str) -> Message:
    """The message as an AutoGen history keeps it; `role` and `author` fill in what it leaves open."""
    entry = {"role": role, **message}
    if entry.get("tool_calls") or entry.get("function_call"):
        entry["role"] = "assistant"
    else:
        entry.setdefault("name", author)
    return entry


class CallKey(NamedTuple):
    """What pairs a result with its call: the ID or, for a legacy `function_call`, the function's name."""

    id: str
    legacy: bool = False

    def __str__(self) -> str:
        if self.legacy:
            return f'function call "{self.id}"'
        return f'call "{self.id}"' if self.id else "a call without an ID"


class ToolParts(NamedTuple):
    """The calls that a message makes, each with its tool's name, and the calls that it answers."""

    calls: tuple[tuple[CallKey, str], ...] = ()
    results: tuple[CallKey, ...] = ()


NO_TOOLS = ToolParts()


def tool_parts(message: Mapping[str, Any]) -> ToolParts:
    """Reads any message, however malformed: hosts let nearly everything through."""
    if _ABOUT_TOOLS.isdisjoint(message) and message.get("role") not in ("tool", "function"):
        return NO_TOOLS
    calls = [
        (CallKey(_text(call, "id")), _text(_field(call, "function"), "name"))
        for call in _items(message.get("tool_calls"))
    ]
    if legacy := message.get("function_call"):
        calls.append((CallKey(_text(legacy, "name"), legacy=True), _text(legacy, "name")))
    # A person's interruption carries `tool_responses` under the role "user".
    responses = _items(message.get("tool_responses"))
    if not responses and not calls and message.get("role") in ("tool", "function"):
        responses = [message]
    if not calls and not responses:
        return NO_TOOLS
    return ToolParts(
        tuple(call for call in calls if call[1] != PSEUDO_TOOL),
        tuple(result_key(response) for response in responses),
    )


def parsed_arguments(arguments: Any) -> Any:
    """A model may write anything, so what is no JSON stays a text."""
    try:
        return json.loads(arguments, strict=False) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def canonical_arguments(arguments: Any) -> str:
    """The same for two calls that differ only in spacing or in the order of their keys."""
    return json.dumps(parsed_arguments(arguments), sort_keys=True, default=repr)


def tool_message(results: list[tuple[Any, Any]]) -> Message:
    responses = [
        {"tool_call_id": call_id, "role": "tool", "content": content} for call_id, content in results
    ]
    return {
        "role": "tool",
        "tool_responses": responses,
        "content": "\n\n".join(str(content) for _, content in results),
    }


def tool_responses(message: Mapping[str, Any]) -> list[Any]:
    """Each of the results that `tool_parts` finds."""
    return (_items(message.get("tool_responses")) or [message]) if tool_parts(message).results else []


def result_key(response: Any) -> CallKey:
    if _field(response, "role") == "function":
        return CallKey(_text(response, "name"), legacy=True)
    return CallKey(_text(response, "tool_call_id"))


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else []


def _field(part: Any, key: str) -> Any:
    return part.get(key) if isinstance(part, Mapping) else getattr(part, key, None)


def _text(part: Any, key: str) -> str:
    value = _field(part, key)
    return safe_name(value) if isinstance(value, (str, int)) else ""


def texts_of(message: Mapping[str, Any]) -> list[str]:
    """The content if it is text, or the text parts of a multimodal one."""
    content = message.get("content")
    if isinstance(content, str):
        return [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in _items(content))
    return [text for text in texts if isinstance(text, str)]


def is_blank(message: Mapping[str, Any]) -> bool:
    content = message.get("content")
    if isinstance(content, str):
        return not content or content.isspace()
    if not isinstance(content, list):
        return content is None
    return len(texts := texts_of(message)) == len(content) and not "".join(texts).strip()


def is_code_output(message: Mapping[str, Any]) -> bool:
    """Where its origin is not known, by how the hosts begin it."""
    return isinstance(content := message.get("content"), str) and content.startswith("exitcode: ")


def as_text(content: Any) -> str:
    """Any content for a person to read. An image is named, not spelt out."""
    if content is None or isinstance(content, str):
        return content or ""
    if (
        isinstance(content, list)
        and content
        and all(isinstance(part, Mapping) and "type" in part for part in content)
    ):
        return "\n".join(map(_part_as_text, content))
    return json.dumps(encode(content), ensure_ascii=False)


def _part_as_text(part: Mapping[str, Any]) -> str:
    if "text" in part:
        return as_text(part["text"])
    kind = str(part["type"])
    said = part.get("thinking") or (part.get("name") if "input" in part else None)  # a server's own tool
    if kind.endswith(("_tool_call", "_tool_result")):  # the same, on Agent Framework
        values = filter(None, map(part.get, ("tool_name", "inputs", "outputs", "output", "result")))
        parts = ([one] if isinstance(one, Mapping) and "type" in one else one for one in values)
        said = said or " ".join(map(as_text, parts)) or None
    return f"[{kind}] {said}" if isinstance(said, str) else f"[{kind}]"
