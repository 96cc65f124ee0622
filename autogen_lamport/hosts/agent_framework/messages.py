"""Stamps for what executors and agents say. Each is sent once, and received by whoever is given it."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

from ...protocol.messages import Message, as_text
from ...protocol.records.base import Record
from ..port import Scope, Voice, seat_of
from .member import Member
from .payloads import as_data, content_of, messages_in, says_something, with_text


def asker_in(scope: Scope) -> Any:
    """The seat of whoever's turn this is part of, or None for the program."""
    turns = [scope.turn] if scope.turn else scope.turns()
    return seat_of(turns[0].agent) if turns else None


def key_of(content: Any) -> int:
    """Orchestrations pass on copies, so only its words tell that a message is an old one."""
    return hash(as_text(content))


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
    host, messages, is_whole = scope.host, messages_in(data), voice == "person" or origin
    if not only_news:  # what is news depends on what parallel runs have said by then
        await scope.pace(sender)
    if messages is None:
        news: list[Any] = [data]
    else:
        messages = messages if is_whole else list(filter(says_something, messages))
        news = messages if origin else _news_among(host, messages, is_said_anew=voice == "person")
    refs: list[str] = []
    for at, new in enumerate(news, -len(news)):
        if only_news or refs:
            await scope.pace(sender)
        fields: Record = {"reply": scope.reply(sender, None, {"origin": origin})} if origin else {}
        text = scope.replacement_for(sender.name if sender else "user") if is_whole or at == -1 else None
        if text is not None and (replaced := with_text(data, text, at)) is not None:
            data, new, fields["edited"] = replaced, with_text(new, text), True
        entry = {"content": as_data(new) if messages is None else content_of(new)}
        refs.append(publish(scope, sender, entry, voice if at == -1 else "other", fields))
        host.said[key_of(entry["content"])] = refs[-1]
    if not (news or only_news):
        refs.append(_pass_on(scope, sender, data, messages or []))
    return data, refs


def _news_among(host: Any, messages: list[Any], is_said_anew: bool) -> list[Any]:
    """A whole conversation may come along, of which only the end is looked at."""
    start = len(messages) - bool(is_said_anew and messages)
    while start and key_of(content_of(messages[start - 1])) not in host.said:
        start -= 1
    return messages[start:]


def _pass_on(scope: Scope, sender: Any, data: Any, messages: list[Any], **fields: Any) -> str:
    host = scope.host
    content = content_of(messages[-1]) if messages else type(data).__name__
    ref = host.said[key_of(content)] if messages else getattr(sender, "last_ref", None)
    earlier = {"forwards": host.sends[ref]["message_id"]} if ref in host.sends else {}
    return publish(scope, sender, {"content": content}, None, {"relay": True, **earlier, **fields})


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
        if key_of(content := content_of(messages[-1])) not in scope.host.said:
            return None
        async with self._in_order:
            if self._last != (sender.last_ref, content) or target in self._reached:
                await scope.pace(sender)
                shared = {"shared": True} if scope.may_share_send(sender) else {}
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
