"""The host gives a coroutine or a stream. Here both are updates, and then a `Final`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agent_framework import AgentResponse, ResponseStream

from ..port import set_to


@dataclass(frozen=True, slots=True)
class Final:
    value: Any


class _Updates:
    """No generator, since one of those cannot tell being closed from being dropped."""

    def __init__(self, items: AsyncGenerator[Any, None]) -> None:
        self._items = items
        self._final: Final | None = None
        self.closer: object = None  # a task
        self.source: Any = None  # the host's stream, if that was closed before its end

    def __aiter__(self) -> _Updates:
        return self

    async def __anext__(self) -> Any:
        while isinstance(item := await anext(self._items), Final):
            self._final = item
        return item

    async def aclose(self) -> None:
        self.closer = asyncio.current_task()
        with set_to(_BEING_CLOSED, self):
            await self._items.aclose()

    def response(self, updates: object = None) -> Any:
        return self._final.value if self._final else self.source and self.source.get_final_response()

    async def skip(self) -> Any:
        async for _ in self:
            pass
        return self.response()


_BEING_CLOSED: ContextVar[_Updates | None] = ContextVar("being_closed", default=None)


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
                    if (updates := _BEING_CLOSED.get()) and updates.closer is asyncio.current_task():
                        updates.source = given
                    elif reader is not asyncio.current_task():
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


def streams(run: Any, options: dict[str, Any]) -> bool:
    return bool(options.get("stream")) or inspect.isasyncgenfunction(run)


def as_given(items: AsyncGenerator[Any, None], stream: bool) -> Any:
    updates = _Updates(items)
    return ResponseStream(updates, finalizer=updates.response) if stream else updates.skip()
