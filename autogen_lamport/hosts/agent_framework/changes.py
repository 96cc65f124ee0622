"""Telling what has changed in the host's messages, so that the rest need not be dumped again."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...protocol.lists import snapshot
from ...protocol.values import SCALARS
from ..port import Part
from ..shared.dumps import Dumper
from .payloads import DEEPEST, is_a_conversation, to_chat, to_state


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
    kept = []
    for content in message.contents:
        kept += _fields_of(content)
    return [*kept, vars(message)]  # last, since the host compares two contents by dumping both


def _identity(message: Any) -> tuple[int, ...]:
    """The host copies a message for each request, but not its contents."""
    return tuple(map(id, message.contents)) or (id(message),)


def prompt_dumper(sends_items: bool) -> Dumper:
    """The host marks a message once it is history, which no model sees."""
    dump = partial(to_chat, sends_items=sends_items)
    return Dumper(dump, _said, lambda message: snapshot(_said(message)), _identity)


def state_dumper() -> Dumper:
    return Dumper(to_state, _kept, lambda message: snapshot(_kept(message)), _identity)


def as_it_is_now(value: Any, depth: int = 0) -> Any:
    """Equals the value for as long as that has the same data, and its conversations the same objects."""
    if (kind := type(value)) in SCALARS or isinstance(value, Part):
        return value
    if kind is list and is_a_conversation(value):
        return value.copy()
    if kind is dict and depth < DEEPEST:
        return {key: as_it_is_now(part, depth + 1) for key, part in value.items()}
    if kind in (list, tuple) and depth < DEEPEST:
        return kind(as_it_is_now(part, depth + 1) for part in value)
    return object()  # there is no telling
