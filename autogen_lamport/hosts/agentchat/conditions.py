"""A termination condition has no saved state, so a team that goes on tells it the run's messages again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.messages import BaseChatMessage

from .member import Member
from .reading_state import COUNTED_FROM, PASSED_OVER, agent_in


@contextmanager
def keeping_requests_to_end(condition: Any) -> Iterator[None]:
    """An `ExternalTermination` that the program has set is for the run to come."""
    parts = [condition]
    for part in parts:
        parts += getattr(part, "_conditions", ())
    asked = [
        one for one in parts if isinstance(one, ExternalTermination) and one._setted and not one.terminated
    ]
    for one in asked:
        one._setted = False
    try:
        yield
    finally:
        for one in asked:
            one.set()


def note_start(team: Member, manager: Any) -> None:
    """Before a choice of speaker. At the first, the thread ends in the task."""
    if team.counted_from is None and manager._termination_condition and team.host.is_past_format_1:
        team.counted_from = len(manager._message_thread) - len(team.task)
        team.passed_over = []


def note_added(team: Member, manager: Any, messages: Any) -> None:
    """Of parallel turns, the host gives its condition only the one that ends last."""
    if team.counted_from is not None and len(manager._active_speakers) > 1:
        team.passed_over.append({"start": len(manager._message_thread), "count": len(messages)})


def note_loaded(team: Member, state: Any) -> None:
    managing = state.get("agent_states", {}).get(team.agent._group_chat_manager_name, {})
    team.counted_from, team.is_uncounted = managing.get(COUNTED_FROM), True
    team.passed_over = list(managing.get(PASSED_OVER, ()))


async def count_again(team: Member, goes_on: bool) -> None:
    """A new task begins a new count."""
    was_uncounted, team.is_uncounted = team.is_uncounted, False
    if not was_uncounted or team.counted_from is None:
        return
    manager = await agent_in(team.agent, team.agent._group_chat_manager_topic_type)
    if not (goes_on and (condition := manager._termination_condition)):
        team.counted_from = None
        return
    turn: list[Any] = []
    skipped = {one["start"] + at for one in team.passed_over for at in range(one["count"])}
    thread = list(enumerate(manager._message_thread))[team.counted_from :]
    with keeping_requests_to_end(condition):
        for message in (message for at, message in thread if at not in skipped):
            turn.append(message)
            if isinstance(message, BaseChatMessage):
                if await condition(turn):  # it has changed since, and must not drop the turn that was cut off
                    await condition.reset()
                turn = []
