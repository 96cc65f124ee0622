"""`lamport_gate`, the reply function at position 0, and keeping it there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import is_code_output, tool_parts
from ...protocol.rules.corrections import Evidence
from ..port import Scope, Turn, Voice, is_stand_in, scope_in
from .clockless import Asker
from .closing import last_reply
from .internals import Agent, history_of, to_message
from .member import Member, member_of


def lamport_gate(
    recipient: Agent, messages: Any = None, sender: Agent | None = None, config: Any = None
) -> tuple[bool, Any]:
    """Makes sure that the message being answered is stamped and valid, ticks the clock, and obeys a stop."""
    member = member_of(recipient)
    if member is None:
        return False, None
    scope = scope_in(member.host)
    turns = [turn for turn in scope.turns() if turn.agent is recipient]
    if scope.turn in turns:
        turns[0].after_hooks = messages
        messages = turns[0].messages  # a history limiter may have cut the call off from its result
    if messages is None:
        messages = history_of(recipient, sender)
    # A reply function that asks its own agent again is still answering the same message.
    is_asked = len(turns) < 2 and isinstance(messages, (list, Sequence)) and messages
    if is_asked and type(sender) is not Asker and not scope.has_received(member, sender, messages):
        stamp(member, messages, sender, scope)
    if scope.may_reply(member):
        return False, None
    return True, last_reply(member, scope, messages, sender)


def stamp(member: Member, messages: Sequence[Any], sender: Agent | None, scope: Scope) -> None:
    last = messages[-1]
    if not isinstance(last, Mapping) or (entry := to_message(last)) is None:
        return
    if tool_parts(entry).calls:
        member.calls_seen.append(entry)
    if isinstance(last.get("role"), str) and last["role"] != "user":
        entry.setdefault("role", last["role"])

    def witness() -> Evidence:
        around = member.host.evidence(sender, member.agent).elsewhere
        # The caller may give only a window of its history, which can part a result from its call.
        others = [history for history in around if history is not messages]
        return Evidence(messages[:-1], (), [*others, list(member.calls_seen)])

    # A reply function that hands its own question to another agent says nothing new.
    delegated = is_stand_in(sender) or any(
        turn.agent is not member.agent and (turn.sender is sender is not None or _asks_the_same(turn, last))
        for turn in scope.turns()
    )
    is_old = delegated or (hasattr(sender, "name") and messages is history_of(member.agent, sender))
    voice: Voice = "other" if scope.is_in_call or is_code_output(entry) else "agent"
    scope.receive_as_given(member, sender, entry, witness, delegated, None if is_old else voice)


def _asks_the_same(turn: Turn, message: Mapping[str, Any]) -> bool:
    asked = turn.messages or history_of(turn.agent, turn.sender)
    last = asked[-1] if isinstance(asked, Sequence) and asked else None
    return isinstance(last, Mapping) and same(to_message(last), to_message(message))


def pin(agent: Agent) -> None:
    functions = agent._reply_func_list
    if not functions or functions[0].get("reply_func") is not lamport_gate:
        functions.insert(0, unpin(agent) or _gate_entry())


def _gate_entry() -> dict[str, Any]:
    """Its trigger matches every sender, None included."""
    unused = dict.fromkeys(("config", "init_config", "reset_config"))
    return {"trigger": object, "reply_func": lamport_gate, **unused, "ignore_async_in_sync_chat": False}


def unpin(agent: Agent) -> dict[str, Any] | None:
    functions = agent._reply_func_list
    entry = next((entry for entry in functions if entry.get("reply_func") is lamport_gate), None)
    functions[:] = without_gate(functions)
    return entry


def without_gate(functions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [entry for entry in functions if entry.get("reply_func") is not lamport_gate]


def register_reply(agent: Agent, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Even a no-op at position 0 would shift what the user's positions mean."""
    entry = unpin(agent)
    try:
        return original(*args, **kwargs)
    finally:
        agent._reply_func_list.insert(0, entry or _gate_entry())
