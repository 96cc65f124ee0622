"""The host's messages, and whatever else its executors pass on, as a log has them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from agent_framework import AgentExecutorResponse, AgentResponse, Content, Message, normalize_messages

from ...protocol.lists import snapshot
from ...protocol.messages import as_text
from ...protocol.shapes.agent_framework import AgentFramework
from ..port import Part
from ..shared.dumps import Dumps, StateDumps

SHAPE = AgentFramework([], {})
KEEP: Any = object()
_ABOUT_TOOLS = ("function_call", "function_result", "function_approval_request", "function_approval_response")
_ONLY_MESSAGES = frozenset({Message})
_DEEPEST = 30
_SCALARS = frozenset({str, int, float, bool, type(None)})


def _fields_of(content: Any) -> list[Any]:
    fields = [vars(content)]
    if content.items or content.function_call:
        for inner in content.items or [content.function_call]:
            fields += _fields_of(inner)
    return fields


def _said(message: Any) -> list[Any]:
    """All that `to_chat` reads."""
    said = [message.role, message.author_name]
    for content in message.contents:
        said += (content.text,) if content.type == "text" else _fields_of(content)
    return said


def _kept(message: Any) -> list[Any]:
    """Live views, which show any later edit."""
    kept = [vars(message)]
    for content in message.contents:
        kept += _fields_of(content)
    return kept


def _copy_of(attributes: dict[str, Any]) -> dict[str, Any]:
    return attributes | {
        name: snapshot(one) for name, one in attributes.items() if isinstance(one, (dict, list))
    }


def _copied(fields: Callable[[Any], list[Any]], message: Any) -> list[Any]:
    return [_copy_of(one) if type(one) is dict else one for one in fields(message)]


def prompt_follower(sends_items: bool) -> Dumps:
    """The host marks a message once it is history, which no model sees."""
    return Dumps(partial(to_chat, sends_items=sends_items), _said, partial(_copied, _said))


def state_follower() -> StateDumps:
    return StateDumps(to_state, _kept, partial(_copied, _kept))


def to_chat(message: Any, sends_items: bool = False) -> list[dict[str, Any]]:
    """A result has its text twice, as `result` and in `items`, and a middleware may have changed one."""
    dumped = message.to_dict()
    for content in dumped["contents"] if sends_items else ():
        if content.get("items"):
            content.pop("result", None)
    return SHAPE.to_chat(dumped)


def to_state(message: Any) -> dict[str, Any]:
    """With its role last, as a log gives it back, or a resume would take it for changed."""
    dumped: dict[str, Any] = message.to_dict()
    dumped["role"] = dumped.pop("role")
    return dumped


def from_chat(said: dict[str, Any]) -> Any:
    """For what a repair or an edit has made, which is only ever text, calls and results."""
    if said.get("role") == "tool":
        return Message("tool", [Content.from_function_result(said["tool_call_id"], result=said["content"])])
    contents = [Content.from_text(as_text(said["content"]))] if said.get("content") is not None else []
    contents += [
        Content.from_function_call(one["id"], **one["function"]) for one in said.get("tool_calls", ())
    ]
    return Message(said.get("role", "assistant"), contents, author_name=said.get("name"))


def content_of(message: Any) -> Any:
    """Calls and results are spelt out. They are paired where they are made, and in each request."""
    texts = [one.text for one in message.contents if one.type == "text"]
    if len(texts) == len(message.contents):
        return "".join(texts)
    if not any(one.type in _ABOUT_TOOLS for one in message.contents):
        return next((said["content"] for said in to_chat(message)), "")
    return "\n".join(filter(None, map(_in_words, message.contents)))


def _in_words(content: Any) -> str:
    call = content.function_call or content
    words = f"{call.name}({as_text(call.arguments)})"
    if content.type == "function_approval_response":
        return f"{'Approves' if content.approved else 'Denies'} {words}"
    prefixes = {"function_call": "Calls", "function_approval_request": "Asks for approval of"}
    return (
        f"{prefixes[content.type]} {words}"
        if content.type in prefixes
        else as_text(content.text or content.result)
    )


def says_something(message: Any) -> bool:
    return any(one.type not in _ABOUT_TOOLS for one in message.contents)


def is_a_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _ONLY_MESSAGES.issuperset(map(type, value))


def messages_in(data: Any) -> list[Any] | None:
    """None for the program's own data. Some of the host's signals hold no message."""
    if isinstance(data, (Message, Content)):
        return [data if isinstance(data, Message) else Message("user", [data])]
    if isinstance(data, AgentResponse) or is_a_conversation(data):
        return list(getattr(data, "messages", data))
    if not (dataclasses.is_dataclass(data) and type(data).__module__.startswith("agent_framework")):
        return None
    parts = (getattr(data, name) for name in data.__dataclass_fields__)
    return next(filter(None, map(messages_in, parts)), [])


def input_messages(given: Any) -> list[Any]:
    """What the host makes of an agent's input. A `run` of the program's own may take other things."""
    parts = given if isinstance(given, (list, tuple)) else [given]
    is_the_hosts = all(isinstance(part, (str, Content, Message)) for part in parts)
    return list(normalize_messages(given)) if is_the_hosts else []


def as_data(value: Any) -> Any:
    """The program's own, with a text for each of the host's objects in it, whose IDs and times are random."""

    def told(part: Any, path: object) -> Any:
        if not isinstance(part, (Message, Content, AgentResponse, AgentExecutorResponse)):
            return KEEP
        return "\n".join(as_text(content_of(message)) for message in messages_in(part) or ())

    return translated(value, told)


def translated(value: Any, convert: Callable[[Any, tuple[Any, ...]], Any], path: tuple[Any, ...] = ()) -> Any:
    """A copy in which `convert` has replaced each part for which it does not give `KEEP`.

    A path has only positions, since keys are the user's text.
    """
    if (kind := type(value)) in _SCALARS:
        return value
    if (converted := convert(value, path)) is not KEEP:
        return converted
    if len(path) > _DEEPEST:
        return value
    if kind in (dict, list, tuple):
        parts = value.copy() if kind is dict else list(value)
        for at, (key, part) in enumerate(value.items() if kind is dict else enumerate(value)):
            if type(part) not in _SCALARS:
                parts[key] = translated(part, convert, (*path, at))
        return tuple(parts) if kind is tuple else parts
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        names = (field.name for field in dataclasses.fields(value) if hasattr(value, field.name))
        for at, name in enumerate(names):
            object.__setattr__(value, name, translated(getattr(value, name), convert, (*path, at)))
    return value


def as_it_is_now(value: Any, depth: int = 0) -> Any:
    """Equals the value for as long as that has the same data and the same `Message` objects."""
    if (kind := type(value)) in _SCALARS or kind is Message or isinstance(value, Part):
        return value
    if kind is list and _ONLY_MESSAGES.issuperset(map(type, value)):
        return value.copy()
    if kind is dict and depth < _DEEPEST:
        return {key: as_it_is_now(part, depth + 1) for key, part in value.items()}
    if kind in (list, tuple) and depth < _DEEPEST:
        return kind(as_it_is_now(part, depth + 1) for part in value)
    return object()  # there is no telling


def with_text(data: Any, text: str) -> Any:
    """The same kind of payload, whose last message says this instead. None if it has no such place."""
    if isinstance(data, str):
        return text
    if isinstance(data, Message):
        return Message(data.role, [text], author_name=data.author_name)
    if isinstance(data, list) and data and (last := with_text(data[-1], text)) is not None:
        return [*data[:-1], last]
    if getattr(data, "messages", None):
        (changed := copy.copy(data)).messages = with_text(list(data.messages), text)
        return changed
    return None
