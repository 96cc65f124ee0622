"""The host's messages, and whatever else its executors pass on, as a log has them."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Callable
from typing import Any

from agent_framework import AgentExecutorResponse, AgentResponse, Content, Message, normalize_messages
from pydantic import BaseModel

from ...protocol.lists import OTHER_DICTS
from ...protocol.messages import as_text
from ...protocol.shapes.agent_framework import AgentFramework
from ...protocol.values import SCALARS

SHAPE = AgentFramework([], {})
KEEP: Any = object()
_ABOUT_TOOLS = ("function_call", "function_result", "function_approval_request", "function_approval_response")
DEEPEST = 30
_ONLY_MESSAGES = frozenset({Message}).issuperset
_CONTAINERS = frozenset({dict, list, tuple, deque, *OTHER_DICTS})


def to_chat(message: Any) -> list[dict[str, Any]]:
    return SHAPE.to_chat(message.to_dict())


def to_prompt(dumped: dict[str, Any], sends_items: bool) -> list[dict[str, Any]]:
    """A result has its text twice, as `result` and in `items`, and a middleware may have changed one."""
    for content in dumped["contents"] if sends_items else ():
        if content.get("items"):
            content.pop("result", None)
    return SHAPE.to_chat(dumped)


def to_state(message: Any) -> dict[str, Any]:
    """With its role last, as a log gives it back, or a resume would take it for changed."""
    dumped: dict[str, Any] = message.to_dict()
    dumped["role"] = dumped.pop("role")
    return dumped


def from_chat(said: dict[str, Any], for_a_model: bool = True) -> Any:
    """For a repair, an edit or a redacted reply. Its parts lack their IDs, so a model gets one text."""
    if said.get("role") == "tool":
        return Message("tool", [Content.from_function_result(said["tool_call_id"], result=said["content"])])
    content = said.get("content")
    if isinstance(content, list) and not for_a_model:
        contents = list(map(_from_part, content))
    else:
        contents = [] if content is None else [Content.from_text(as_text(content))]
    contents += [
        Content.from_function_call(one["id"], **one["function"]) for one in said.get("tool_calls", ())
    ]
    return Message(said.get("role", "assistant"), contents, author_name=said.get("name"))


def _from_part(part: dict[str, Any]) -> Any:
    kind = part["type"]
    if kind == "thinking":
        return Content.from_text_reasoning(text=part["thinking"])
    if kind == "image_url":
        uri = part["image_url"]["url"]
        return Content("data" if uri.startswith("data:") else "uri", uri=uri, media_type="image/*")
    if kind == "hosted_call":
        return Content("function_call", call_id=kind, name=part["name"], arguments=part["input"], hosted=True)
    if kind == "hosted_result":
        return Content.from_function_result("hosted_call", result=part["text"])
    return Content.from_dict(part)


def content_of(message: Any) -> Any:
    """Calls and results are spelt out. They are paired where they are made, and in each request."""
    texts = [one.text for one in message.contents if one.type == "text"]
    if len(texts) == len(message.contents):
        return "".join(texts)
    if not is_about_tools(message):
        return next((said["content"] for said in to_chat(message)), "")
    return "\n".join(filter(None, map(_in_words, message.contents)))


def _in_words(content: Any) -> str:
    call = content.function_call or content
    words = f"{call.name}({as_text(_arguments_of(call))})"
    if content.type == "function_approval_response":
        return f"{'Approves' if content.approved else 'Denies'} {words}"
    prefixes = {"function_call": "Calls", "function_approval_request": "Asks for approval of"}
    return (
        f"{prefixes[content.type]} {words}"
        if content.type in prefixes
        else as_text(content.text or content.result)
    )


def _arguments_of(call: Any) -> Any:
    """A workflow that is an agent asks a person with a call, in which all but the question is random."""
    event = call.arguments.get("request_event") if isinstance(call.arguments, dict) else None
    return (
        as_data(event.get("data"))
        if call.name == "request_info" and isinstance(event, dict)
        else call.arguments
    )


def is_about_tools(message: Any) -> bool:
    return any(one.type in _ABOUT_TOOLS for one in message.contents)


def is_only_text(message: Any) -> bool:
    return bool(message.contents) and all(content.type == "text" for content in message.contents)


def says_something(message: Any) -> bool:
    return any(one.type not in _ABOUT_TOOLS for one in message.contents)


def is_a_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _ONLY_MESSAGES(map(type, value))


def _is_an_envelope(data: Any) -> bool:
    return type(data).__module__.startswith("agent_framework") and dataclasses.is_dataclass(data)


def messages_in(data: Any) -> list[Any] | None:
    """None for the program's own data. Some of the host's signals hold no message."""
    if isinstance(data, (Message, Content)):
        return [data if isinstance(data, Message) else Message("user", [data])]
    if isinstance(data, AgentResponse) or is_a_conversation(data):
        return list(getattr(data, "messages", data))
    if not _is_an_envelope(data):
        return None
    for name in data.__dataclass_fields__:
        if messages := messages_in(getattr(data, name)):
            return messages
    return []


def messages_within(data: Any) -> list[Any]:
    """All that an executor can pass on from it, also from a payload of the program's own."""
    found: list[Any] = []

    def collect(part: Any, path: object) -> Any:
        if not isinstance(part, (Message, AgentResponse)):
            return KEEP
        found.extend(messages_in(part) or ())
        return part

    translated(data, collect)
    return found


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
    return value if type(value) in SCALARS else _Translation(convert).of(value, path)


class cycle:
    """Stands for a part that holds itself, wherever that comes again. A warning has this class's name."""

    def __repr__(self) -> str:
        return "<cycle>"


class _Translation:
    def __init__(self, convert: Callable[[Any, tuple[Any, ...]], Any]) -> None:
        self._convert, self._cycles = convert, 0
        # Those in a cycle stay, since a graph may have a great many paths through them.
        self._entered: dict[int, Any] = {}

    def of(self, value: Any, path: tuple[Any, ...]) -> Any:
        if (kind := type(value)) in (dict, list) and not value:
            return kind()
        if (converted := self._convert(value, path)) is not KEEP:
            return converted
        if id(value) in self._entered:
            self._cycles += 1
            return cycle()
        if len(path) > DEEPEST:
            return value
        self._entered[id(value)], before = value, self._cycles
        copied = self._copy(value, path)
        if self._cycles == before:
            del self._entered[id(value)]
        return copied

    def _copy(self, value: Any, path: tuple[Any, ...]) -> Any:
        if (kind := type(value)) in _CONTAINERS:
            parts = list(value) if kind is tuple else value.copy()
            for at, (key, part) in enumerate(value.items() if isinstance(value, dict) else enumerate(value)):
                if type(part) not in SCALARS:
                    parts[key] = self.of(part, (*path, at))
            return tuple(parts) if kind is tuple else parts
        if dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
        elif isinstance(value, BaseModel):
            names = list(vars(value))
        else:
            return value
        value = copy.copy(value)
        for at, name in enumerate(names):
            if type(part := getattr(value, name)) not in SCALARS:
                object.__setattr__(value, name, self.of(part, (*path, at)))
        return value


def with_text(data: Any, text: str, at: int = -1) -> Any:
    """The same kind of payload, whose message `at` says this instead. None if it has no such place."""
    if isinstance(data, str):
        return text
    if isinstance(data, Content):
        return Content.from_text(text)
    if isinstance(data, Message):
        changed = copy.copy(data)
        changed.contents, changed.raw_representation = [Content.from_text(text)], None
        return changed
    if is_a_conversation(data):
        return _with_text_at(data, text, at)
    if type(data) in (list, tuple):  # the log has it as one message, so the text becomes its only part
        new = with_text(data[-1], text) if data else None
        return None if new is None else type(data)([new])
    if _is_an_envelope(data) and (said := messages_in(data)):  # an answer is in its conversation too
        changed = copy.copy(data)
        for name, part in vars(data).items():
            if (place := _place_of(said[at], messages_in(part) or [])) is not None:
                vars(changed)[name] = with_text(part, text, place)
        return changed
    if isinstance(data, AgentResponse) and data.messages:
        (changed := copy.copy(data)).messages = _with_text_at(data.messages, text, at)
        return changed
    return None


def _with_text_at(messages: list[Any], text: str, at: int) -> list[Any]:
    return [*messages[:at], with_text(messages[at], text), *messages[at:][1:]]


def _place_of(message: Any, messages: list[Any]) -> int | None:
    """From the end: its own, or else that of its last copy."""
    places = range(-1, -len(messages) - 1, -1)
    copies = (at for at in places if content_of(messages[at]) == content_of(message))
    return next((at for at in places if messages[at] is message), None) or next(copies, None)
