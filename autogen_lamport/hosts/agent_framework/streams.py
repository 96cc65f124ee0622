"""The host gives a coroutine or a stream. Here both are updates, and then a `Final`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agent_framework import AgentResponse, Content, ResponseStream

from ..port import set_to

_CLOSING_TASK: ContextVar[object] = ContextVar("autogen_lamport_closing_task", default=None)


@dataclass(frozen=True, slots=True)
class Final:
    value: Any


class Source:
    """The host's stream behind one of ours, which has the response so far if that is left early."""

    def __init__(self, without_one: Callable[[Any], Any]) -> None:
        """`without_one` makes a response of the updates."""
        self._without_one = without_one
        self._given: Any = None

    def items_of(self, given: Any) -> AsyncGenerator[Any, None]:
        self._given = given if isinstance(given, ResponseStream) else None
        return items_of(given)

    def response(self, updates: Any) -> Any:
        return self._given.get_final_response() if self._given else self._without_one(updates)


class _Updates:
    """No generator, since one of those cannot tell being closed from being dropped."""

    def __init__(self, items: AsyncGenerator[Any, None], source: Source) -> None:
        self._items, self._source = items, source
        self._final: Final | None = None

    def __aiter__(self) -> _Updates:
        return self

    async def __anext__(self) -> Any:
        while isinstance(item := await anext(self._items), Final):
            self._final = item
        return item

    async def aclose(self) -> None:
        with set_to(_CLOSING_TASK, asyncio.current_task()):
            await self._items.aclose()

    def response(self, updates: Any) -> Any:
        return self._final.value if self._final else self._source.response(updates)

    async def skip(self) -> Any:
        async for _ in self:
            pass
        return self.response(())


async def items_of(given: Any) -> AsyncGenerator[Any, None]:
    if inspect.isawaitable(given) and not hasattr(given, "__aiter__"):
        given = await given
    if isinstance(given, ResponseStream):
        async with AsyncExitStack() as closing:
            await closing.enter_async_context(given)
            async for update in given:
                reader = asyncio.current_task()
                try:
                    yield update
                except GeneratorExit:
                    if asyncio.current_task() not in (reader, _CLOSING_TASK.get()):
                        closing.pop_all()
                        await _finalize_as_garbage(given)
                    raise
            given = await given.get_final_response()
    elif hasattr(given, "__aiter__"):  # a custom agent's
        seen = []
        async for update in given:
            seen.append(update)
            yield update
        given = AgentResponse.from_updates(seen)
    yield Final(given)


async def _finalize_as_garbage(stream: Any) -> None:
    """As the loop would. `close` runs the stream's hooks too, which put half a turn into the session."""
    while isinstance(stream, ResponseStream):
        stream = stream._iterator
    if inspect.isasyncgen(stream):
        await stream.aclose()


def take_back(updates: Sequence[Any], keeps_the_text: bool) -> None:
    """Of a model's stream that was cut short, all but one text.

    Each layer above makes its response of the contents that it has been given, so those must change. Usage
    is the one kind that goes into no message.
    """
    texts = [(update, one) for update in updates for one in update.contents if one.type == "text"]
    kept = [one for update, one in texts if keeps_the_text and update.message_id == texts[0][0].message_id]
    if kept:
        kept[-1].text += "".join(one.text for _, one in texts[len(kept) :])
    spared = set(map(id, kept))
    for content in (one for update in updates for one in update.contents):
        if content.type != "usage" and id(content) not in spared:
            vars(content).update(vars(Content.from_usage({})))


def streams(run: Any, options: dict[str, Any]) -> bool:
    return bool(options.get("stream")) or inspect.isasyncgenfunction(run)


def as_given(items: AsyncGenerator[Any, None], stream: bool, source: Source) -> Any:
    updates = _Updates(items, source)
    return ResponseStream(updates, finalizer=updates.response) if stream else updates.skip()
