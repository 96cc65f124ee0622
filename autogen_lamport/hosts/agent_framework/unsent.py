"""What a stop has kept from a server that holds the conversation. It waits in the session's state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_framework import Agent, AgentSession, HistoryProvider, Message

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


def has_yet_to_begin_on_a_server(agent: Any, session: Any) -> bool:
    """Its first model call cannot be told from a provider's own, so the agent's `run` stands in for that."""
    if not (isinstance(agent, Agent) and isinstance(session, AgentSession)) or session.service_session_id:
        return False
    is_kept_here = any(
        isinstance(one, HistoryProvider) and one.load_messages for one in agent.context_providers
    )
    return is_for_responses(agent.client) and not is_kept_here
