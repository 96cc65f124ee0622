"""Telling what has changed in the host's messages, so that the rest need not be dumped again."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from agent_framework import Content

from ...protocol.lists import same, snapshot
from ...protocol.values import SCALARS
from ..port import Part
from ..shared.dumps import Dumps, StateDumps
from .payloads import DEEPEST, is_a_conversation, is_only_text, to_prompt, to_state

_RECENT_TEXTS = 64
OfAMessage = Callable[[Any], Any]


def _fields_of(content: Any) -> list[Any]:
    fields = [vars(content)]
    if inner := content.items or content.outputs or content.function_call:
        for part in inner if isinstance(inner, list) else [inner]:
            fields += _fields_of(part) if isinstance(part, Content) else ()
    return fields


def _said(message: Any) -> list[Any]:
    """All that `to_chat` reads."""
    said = [message.role, message.author_name]
    for content in message.contents:
        said += (content.text,) if content.type == "text" else _fields_of(content)
    return said


def _kept(message: Any) -> list[Any]:
    """A text uses three of a content's forty fields. The host compares two contents by dumping both."""
    kept = [message.role, message.author_name, message.message_id, message.additional_properties or None]
    for one in message.contents:
        if one.type == "text":
            kept += one.text, one.annotations, one.additional_properties or None, one
        else:
            kept += *_fields_of(one), one
    return kept


def _is_bare_text(message: Any) -> bool:
    extras = (content.annotations or content.additional_properties for content in message.contents)
    return is_only_text(message) and not (message.additional_properties or any(extras))


class _RecentTexts:
    """A new message passes from list to list for a few turns, and a text is dumped once for them all.

    Nothing else is, since `==` would miss True in the place of 1, or an edit within an object.
    """

    def __init__(self, dump: OfAMessage, fields: OfAMessage, is_text: OfAMessage) -> None:
        self._dump, self._fields_of, self._is_text = dump, fields, is_text
        self._recent: OrderedDict[tuple[int, ...], tuple[Any, Any]] = OrderedDict()

    def __call__(self, message: Any) -> tuple[Any, Any]:
        fields = self._fields_of(message)
        key = tuple(map(id, message.contents))  # the host's copies of a message share them
        if (known := self._recent.get(key)) and same(fields, known[1]):
            return known
        read = self._dump(message), snapshot(fields)
        if self._is_text(message):
            self._recent[key] = read
            if len(self._recent) > _RECENT_TEXTS:
                self._recent.popitem(last=False)
        return read


class Followers:
    """Makes those of one run's lists."""

    def __init__(self) -> None:
        self._of_state = of_state = _RecentTexts(to_state, _kept, _is_bare_text)

        def dump(sends_items: bool, message: Any) -> Any:
            return to_prompt(of_state(message)[0], sends_items)

        self._of_prompts = {
            sends_items: _RecentTexts(partial(dump, sends_items), _said, is_only_text)
            for sends_items in (False, True)
        }

    def of_prompts(self, sends_items: bool) -> Dumps:
        """The host marks a message once it is history, which no model sees."""
        return Dumps(self._of_prompts[sends_items], _said)

    def of_state(self) -> StateDumps:
        return StateDumps(self._of_state, _kept)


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
