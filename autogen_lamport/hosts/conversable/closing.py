"""What is still said after a stop: answers to open tool calls, so that the chat can go on later."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from ...protocol.messages import Message, tool_message, tool_parts
from ...protocol.rules.corrections import open_calls
from ..port import CUT_SHORT, Halted, Scope, Turn
from .internals import Agent, group_of, history_of, members_of, pass_on
from .member import Member, member_of

CANCELLED = str(Halted())
_Results = Callable[[Any], Message | None]  # for the open calls of a history


def last_reply(member: Member, scope: Scope, messages: Any, sender: Agent | None) -> Message | str | None:
    """The agent's reply while a stop is in force."""
    history = history_of(member.agent, sender)
    messages = history if messages is None else messages
    peer = member.host.log_name(sender)
    spoke_last = messages is history and member.histories.spoke_last(peer)
    if results := _cancellation(messages):
        return None if spoke_last or group_of(member.agent) else results
    return scope.take_closing_reply()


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
                pass_on(manager.agent, group.messages[-1], agent)


def is_cancellation(message: Any) -> bool:
    return isinstance(message, dict) and set(str(message.get("content")).split("\n\n")) == {CANCELLED}


def close_group(manager: Member, scope: Scope) -> None:
    """No speaker will be selected to run the group's last call, so the manager answers it."""
    group = group_of(manager.agent)
    stopped = scope.stop or (scope.chat and scope.chat.stopped_by)
    if not (group and stopped) or not any(
        _cancellation(history) for history in _group_histories(manager.agent)
    ):
        return
    if not scope.cancel_if_stopped("tool", manager):
        return
    _answer_in_group(manager, _cancellation)


def _answer_in_group(manager: Member, results_for: _Results) -> None:
    group = group_of(manager.agent)
    if results := results_for(group.messages):
        group.append(results, manager.agent)
        manager.own_broadcast = results
    for agent in group.agents:
        if theirs := results_for(history_of(agent, manager.agent)):
            # The group's own object, where it fits, so that the log has one message and its relays.
            pass_on(
                manager.agent,
                results if results and _answered(results) == _answered(theirs) else theirs,
                agent,
            )


def _group_histories(manager: Agent) -> list[Sequence[Any]]:
    return [group_of(manager).messages, *(history_of(agent, manager) for agent in members_of(manager))]


def _answered(results: Message) -> object:
    return tool_parts(results).results


def close_held_calls(scope: Scope, sender: Agent, recipient: Agent) -> None:
    """Before a chat goes on with other words, from a call that was left waiting for approval."""
    texts: dict[tuple[str, ...], list[str] | None] = {}  # asked once: the first answer closes the calls

    def results_for(history: Any) -> Message | None:
        calls = _open_at_the_end(history)
        if (ids := tuple(call.key.id for call in calls)) and ids not in texts:
            texts[ids] = scope.results_of_held_calls(list(ids))
        return _results(calls, found) if (found := texts.get(ids)) else None

    if group_of(recipient) and (manager := scope.host.seat(recipient)):
        _answer_in_group(manager, results_for)
    if results := results_for(history_of(sender, recipient)):
        is_senders_call = scope.maker_of(tool_parts(results).results[0]) == scope.host.log_name(sender)
        caller, other = (sender, recipient) if is_senders_call else (recipient, sender)
        pass_on(other, results, caller)


def close_pair(first: Agent, second: Agent) -> None:
    """For a call that was the last message of a chat."""
    for caller, other in ((first, second), (second, first)):
        member = member_of(caller)
        results = _cancellation(history_of(caller, other))
        if member and results and member.histories.spoke_last(member.host.log_name(other)):
            pass_on(other, results, caller)


def _cancellation(history: Any) -> Message | None:
    calls = _open_at_the_end(history)
    return _results(calls, [CANCELLED] * len(calls)) if calls else None


def results_in_doubt(history: Any, tools: Container[str]) -> Message | None:
    """For the calls that a served agent with these tools had been given when the stop came."""
    calls = _open_at_the_end(history)
    texts = [CUT_SHORT if call.tool in tools else CANCELLED for call in calls]
    return _results(calls, texts) if CUT_SHORT in texts else None


def _open_at_the_end(history: Any) -> list[Any]:
    """Only there can an answer still follow."""
    if not isinstance(history, Sequence):
        return []
    start = len(history) - 1
    while start > 0 and isinstance(history[start], Mapping) and history[start].get("role") == "tool":
        start -= 1
    return list(open_calls(history[start:]))


def _results(calls: list[Any], texts: list[str]) -> Message:
    if calls[0].key.legacy:
        return {"role": "function", "name": calls[0].tool, "content": texts[0]}
    return tool_message([(call.key.id, text) for call, text in zip(calls, texts, strict=True)])
