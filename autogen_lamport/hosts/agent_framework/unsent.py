"""What a stop has kept from a server that holds the conversation. It waits in the session's state."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Any

from agent_framework import Agent, AgentSession, HistoryProvider, Message

from .payloads import input_messages
from .streams import Final
from .turns import MembersTurn

_UNSENT = "autogen_lamport_unsent"


def is_for_responses(client: Any) -> bool:
    return bool(getattr(client, "STORES_BY_DEFAULT", False))


def unsent_in(session: Any) -> list[Any]:
    return list(session.state.get(_UNSENT, ()))


def keep_unsent(session: Any, messages: Sequence[Any], half_an_answer: str = "") -> None:
    """In the place of those that were waiting."""
    session.state.pop(_UNSENT, None)
    if kept := [*messages, *([Message("assistant", [half_an_answer])] if half_an_answer else ())]:
        session.state[_UNSENT] = kept


async def answer_with_unsent(
    turn: MembersTurn, task: Any, said: list[Any], arguments: Any, run: Callable[[Any], AsyncIterator[Any]]
) -> AsyncGenerator[Any, None]:
    """A session's first model call cannot be told from a provider's own, so the turn stands in for it."""
    session: Any = arguments.get("session")
    is_first = not turn.is_a_tool and _has_yet_to_begin_on_a_server(
        turn.agent, session, arguments.get("options")
    )
    is_off_a_server = isinstance(session, AgentSession) and not (session.service_session_id or turn.is_a_tool)
    unsent, last = unsent_in(session) if is_off_a_server else [], None
    if unsent:
        task = [*unsent, *input_messages(task)]
        keep_unsent(session, [])
    try:
        async with aclosing(turn.answer(lambda: run(task), said, session)) as items:
            async for last in items:
                yield last
    finally:
        if (is_first or unsent) and not session.service_session_id:
            is_asked_again = turn.was_halted and turn.has_nothing_to_keep and not turn.has_half_an_answer
            if is_asked_again or not isinstance(last, Final):
                keep_unsent(session, unsent)
            elif turn.was_halted and is_first:
                keep_unsent(session, input_messages(task), getattr(last.value, "text", ""))


def _has_yet_to_begin_on_a_server(agent: Any, session: Any, options: Any) -> bool:
    if not (isinstance(agent, Agent) and isinstance(session, AgentSession)) or session.service_session_id:
        return False
    is_kept_here = any(
        isinstance(one, HistoryProvider) and one.load_messages for one in agent.context_providers
    )
    # Then the host adds a history provider, but only once the agent's first run has begun.
    is_unstored = (options or {}).get("store", agent.default_options.get("store")) is False
    return is_for_responses(agent.client) and not (is_kept_here or is_unstored)
