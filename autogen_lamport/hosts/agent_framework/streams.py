"""The host gives a coroutine or a stream. Here both are updates, and then a `Final`."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from agent_framework import AgentResponse, ResponseStream


@dataclass(frozen=True, slots=True)
class Final:
    value: Any


async def items_of(given: Any) -> AsyncGenerator[Any, None]:
    if inspect.isawaitable(given) and not hasattr(given, "__aiter__"):
        given = await given
    if isinstance(given, ResponseStream):
        reader = None
        try:
            async with given:
                async for update in given:
                    reader = asyncio.current_task()
                    yield update
                    reader = None
                given = await given.get_final_response()
        except ValueError:
            if reader in (None, asyncio.current_task()):
                raise
            # It was dropped, and the loop closes it in a task where the host cannot reset its variables.
            raise GeneratorExit from None
    elif hasattr(given, "__aiter__"):  # a custom agent's
        updates = []
        async for update in given:
            updates.append(update)
            yield update
        given = AgentResponse.from_updates(updates)
    yield Final(given)


def streams(run: Any, options: dict[str, Any]) -> bool:
    return bool(options.get("stream")) or inspect.isasyncgenfunction(run)


def as_given(items: AsyncGenerator[Any, None], stream: bool) -> Any:
    finals: list[Any] = []

    async def updates() -> AsyncIterator[Any]:
        async with aclosing(items):
            async for item in items:
                if isinstance(item, Final):
                    finals.append(item.value)
                else:
                    yield item

    async def final() -> Any:
        async for _ in updates():
            pass
        return finals[-1]

    return (
        ResponseStream(updates(), finalizer=lambda _: finals[-1] if finals else None) if stream else final()
    )
