"""What is still said after a stop: answers to open tool calls, so that the chat can go on later."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...protocol.messages import Message, tool_message, tool_parts
from ...protocol.rules.corrections import open_calls
from ...run.stopping import Halted
from ..shared.scope import Scope, Turn
from .host import Agent, group_of, history_of, members_of
from .member import Member, member_of

CANCELLED = str(Halted())


def last_reply(member: Member, scope: Scope, messages: Any, sender: Agent | None) -> Message | str | None:
    """The agent's reply while a stop is in force."""
    history = history_of(member.agent, sender)
    messages = history if messages is None else messages
    peer = member.session.recorder.roster.find(sender)
    spoke_last = messages is history and member.histories.spoke_last(peer)
    if results := _cancellation(messages):
        return None if spoke_last or group_of(member.agent) else results
    if scope.chat and (scope.chat.nested or scope.chat.began_stopped):
        return None
    return member.session.latch.take_closing_reply()


def share_opener(manager: Member, scope: Scope, turn: Turn) -> None:
    """The gate has kept the manager from its first round, which would have passed the opener on."""
    group, history = group_of(manager.agent), history_of(manager.agent, turn.sender)
    if not (group and history and scope.chat and scope.chat.sender is turn.sender):
        return
    if scope.chat.sends_of_sender == 1 and not (group.messages and group.messages[-1] is history[-1]):
        manager.agent._last_speaker = turn.sender  # classic's `run_group_chat` needs one
        group.append(history[-1], turn.sender)
        for agent in group.agents:
            if agent is not turn.sender:
                manager.agent.send(group.messages[-1], agent, request_reply=False, silent=True)


def is_cancellation(message: Any) -> bool:
    return isinstance(message, dict) and set(str(message.get("content")).split("\n\n")) == {CANCELLED}


def close_group(manager: Member, scope: Scope) -> None:
    """No speaker will be selected to run the group's last call, so the manager answers it."""
    group = group_of(manager.agent)
    stopped = manager.session.latch.current or (scope.chat and scope.chat.stopped_by)
    if not (group and stopped) or not any(
        _cancellation(history) for history in _group_histories(manager.agent)
    ):
        return
    with manager.session.journal as journal, journal.lock:
        if not manager.session.forbids("tool", manager, scope):
            return
    if results := _cancellation(group.messages):
        group.append(results, manager.agent)
        manager.own_broadcast = results
    for agent in group.agents:
        if theirs := _cancellation(history_of(agent, manager.agent)):
            # The group's own object, where it fits, so that the log has one message and its relays.
            shared = results and _answered(results) == _answered(theirs)
            manager.agent.send(results if shared else theirs, agent, request_reply=False, silent=True)


def _group_histories(manager: Agent) -> list[Sequence[Any]]:
    return [group_of(manager).messages, *(history_of(agent, manager) for agent in members_of(manager))]


def _answered(results: Message) -> object:
    return tool_parts(results).results


def close_pair(first: Agent, second: Agent) -> None:
    """For a call that was the last message of a chat."""
    for caller, other in ((first, second), (second, first)):
        member = member_of(caller)
        results = _cancellation(history_of(caller, other))
        if member and results and member.histories.spoke_last(member.session.recorder.roster.find(other)):
            other.send(results, caller, request_reply=False, silent=True)


def _cancellation(history: Any) -> Message | None:
    """The results for the calls that are open at the history's end, where an answer can still follow."""
    if not isinstance(history, Sequence):
        return None
    start = len(history) - 1
    while start > 0 and isinstance(history[start], Mapping) and history[start].get("role") == "tool":
        start -= 1
    calls = open_calls(history[start:])
    if not calls:
        return None
    if calls[0].key.legacy:
        return {"role": "function", "name": calls[0].tool, "content": CANCELLED}
    return tool_message([(call.key.id, CANCELLED) for call in calls])
