"""Prompts to a person."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from autogen_agentchat.agents._user_proxy_agent import cancellable_input

from ..port import Prompt, caller, in_own_thread, innermost, until_stopped
from .member import AgentChatHost


async def get_input(original: Callable[..., Any], agent: Any, /, prompt: str, cancellation_token: Any) -> Any:
    seat = caller(AgentChatHost) if innermost() else None
    if seat is None:
        return await original(prompt, cancellation_token)

    async def ask() -> Any:
        # The host blocks in the loop's own thread pool, which `asyncio.run` would wait for after a release.
        if agent.input_func is cancellable_input:
            reading = in_own_thread(lambda: builtins.input(prompt))
            return await (cancellation_token.link_future(reading) if cancellation_token else reading)
        if not agent._is_async:
            return await in_own_thread(lambda: agent.input_func(prompt))
        return await original(prompt, cancellation_token)

    call = Prompt(seat, prompt)
    call.may_read_the_console = agent.input_func is cancellable_input or not agent._is_async
    return await call.a_perform(lambda: until_stopped(seat, ask()))
