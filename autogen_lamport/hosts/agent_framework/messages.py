"""Stamps for what executors and agents say. Each is sent once, and received by whoever is given it."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

from ...protocol.errors import LamportError
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import Scope, Voice, seat_of
from .member import Member
from .payloads import (
    as_data,
    content_of,
    is_about_tools,
    messages_in,
    messages_within,
    says_something,
    with_text,
)
from .said import key_of


def asker_in(scope: Scope) -> Any:
    """The seat of whoever's turn this is part of, or None for the program."""
    turns = [scope.turn] if scope.turn else scope.turns()
    return seat_of(turns[0].agent) if turns else None


def publish(scope: Scope, sender: Any, entry: Message, voice: Voice | None, fields: Record) -> str:
    """`sender` is a seat, or None for the program. Gives the reference to take it by."""
    host = scope.host
    ref: str = host.random.randbytes(8).hex()
    name = sender.name if sender else host.mention("user")
    # An agent may be in several chats at once, each with a session and tool calls of its own.
    scope.publish(name, ref, entry, voice, fields | {"ref": ref, "thread": scope.chat_id})
    host.last_words.setdefault(scope.chat_id, {})[name] = ref
    if isinstance(sender, Member):
        sender.last_ref = ref
    return ref


async def send(
    scope: Scope, sender: Any, data: Any, voice: Voice, *, only_news: bool = False, origin: str | None = None
) -> tuple[Any, list[str]]:
    """Gives the data to go on with, which may have been replaced, and the references of its sends.

    With an `origin` it is an agent's answer, and new whatever its words.
    """
    host, messages = scope.host, messages_in(data)
    if not only_news:  # what is news depends on what parallel runs have said by then
        await scope.pace(sender)
    parts = [data] if messages is None else messages
    news = dict(enumerate(parts, -len(parts)))  # by their places, from the end
    if messages and not origin:
        is_a_task = voice == "person" or bool(not scope.turn and scope.parent and scope.parent.call)
        is_its_own = host.said.is_its_own_again if only_news else _is_its_own
        news = _news_among(
            host, news, voice == "person", is_a_task or is_its_own(scope, sender, messages[-1])
        )
    refs: list[str] = []
    for at, new in news.items():
        if only_news or refs:
            await scope.pace(sender)
        fields: Record = {"reply": scope.reply(sender, None, {"origin": origin})} if origin else {}
        text = scope.replacement_for(sender.name if sender else "user")
        if text is not None:
            if (replaced := with_text(data, text, at)) is None:
                raise LamportError(
                    f"cannot edit this message: it is a {type(data).__name__} of the program's own data, "
                    "with no place for a text. Change it in the program, and go live before it"
                )
            data, new, fields["edited"] = replaced, with_text(new, text), True
        entry = {"content": as_data(new) if messages is None else content_of(new)}
        is_history = at < -1 and any(map(says_something, parts[at + 1 :]))  # and so no command
        refs.append(publish(scope, sender, entry, "other" if is_history else voice, fields))
        host.said.add(entry["content"], refs[-1], sender.name if sender else "user")
    if not (news or only_news):
        refs.append(_pass_on(scope, sender, data, list(filter(says_something, parts))))
    return data, refs


def at_hand(data: Any) -> dict[int, list[Any]]:
    """The messages that an executor is given, by the words that they have before it can edit them."""
    found: dict[int, list[Any]] = {}
    for message in messages_within(data):
        found.setdefault(key_of(content_of(message)), []).append(message)
    return found


def _is_its_own(scope: Scope, sender: Any, message: Any) -> bool:
    """Whether an executor of the program's says this itself, even if others have said the same."""
    if (given := getattr(scope.turn, "at_hand", None)) is None:
        return False
    if alike := given.get(key_of(content_of(message))):
        return all(one is not message for one in alike)
    return not scope.host.said.was_told(scope, sender, message)


def _news_among(
    host: Any, messages: dict[int, Any], is_a_persons: bool, ends_in_news: bool
) -> dict[int, Any]:
    """A whole conversation may come along, whose calls and results were logged where they were made."""
    news: dict[int, Any] = {}
    is_at_the_end = True
    for at, message in reversed(messages.items()):
        if not (is_a_persons or says_something(message)):
            continue
        if host.said.has_words_of(message) and not (ends_in_news and at == -1):
            is_at_the_end = False
        elif is_at_the_end or not is_about_tools(message):
            news[at] = message
    return dict(reversed(news.items()))


def _pass_on(scope: Scope, sender: Any, data: Any, messages: list[Any], **fields: Any) -> str:
    host = scope.host
    content = content_of(messages[-1]) if messages else type(data).__name__
    ref = host.said.source_of(scope, sender, messages[-1]) if messages else getattr(sender, "last_ref", None)
    earlier = {"forwards": host.sends[ref]["message_id"]} if ref in host.sends else {}
    relay = publish(scope, sender, {"content": content}, None, {"relay": True, **earlier, **fields})
    if messages:
        host.said.add(content, relay, sender.name if sender else "user", ref)
    return relay


class Broadcast:
    """An orchestrator passes an answer on to each member by itself. The log has one send for them all."""

    def __init__(self) -> None:
        self._in_order = asyncio.Lock()
        self._last: tuple[str, Any] | None = None  # its reference and its content
        self._reached: set[str] = set()

    async def send(self, scope: Scope, sender: Any, data: Any, target: str) -> str | None:
        """None for what is new, or no message."""
        if not (messages := messages_in(data)) or not says_something(messages[-1]):
            return None
        if not scope.host.said.has_words_of(messages[-1]):
            return None
        content = content_of(messages[-1])
        async with self._in_order:
            if self._last != (sender.last_ref, content) or target in self._reached:
                await scope.pace(sender)
                shared = scope.flag_for_send(sender, "shared")
                ref = _pass_on(scope, sender, data, messages, **shared)
                self._last, self._reached = (ref, content) if shared else None, set()
            self._reached.add(target)
            return str(sender.last_ref)


def set_out(host: Any, message: Any, refs: list[str]) -> Any:
    """Keeps the references of a workflow's message for as long as the host keeps that."""
    host.under_way[id(message)] = weakref.ref(message, partial(host.under_way.pop, id(message))), refs
    return message


async def take(scope: Scope, seat: Any, refs: Iterable[str]) -> None:
    for ref in refs:
        if scope.is_news(seat, ref):  # or a replay would wait for a tick that never came
            await scope.pace(seat)
            scope.take(seat, [ref])
        if isinstance(seat, Member):
            seat.last_ref = ref
