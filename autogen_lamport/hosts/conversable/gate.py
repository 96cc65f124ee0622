"""`lamport_gate`, the reply function at position 0, and keeping it there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...protocol.corrections import Evidence
from .host import Agent, history_of, kept
from .member import Member, member_of
from .scope import Scope, scope_in


def lamport_gate(
    recipient: Agent, messages: Any = None, sender: Agent | None = None, config: Any = None
) -> tuple[bool, Any]:
    """Makes sure that the message being answered is stamped and valid, and ticks the clock."""
    member = member_of(recipient)
    if member is None:
        return False, None
    session = member.session
    with session.journal as journal:
        if not session.is_open:
            return False, None
        scope = scope_in(session)
        turns = [turn for turn in scope.turns() if turn.agent is recipient]
        if scope.turn in turns:
            messages = turns[0].messages  # a history limiter may have cut the call off from its result
        if messages is None:
            messages = history_of(recipient, sender)
        # A reply function that asks its own agent again is still answering the same message.
        if len(turns) < 2 and isinstance(messages, Sequence) and messages:
            _stamp_if_new(member, messages, sender, scope)
        journal.append(journal.draft_tick("local", member.name, scope.chat_id, label="reply"))
    return False, None


def _stamp_if_new(member: Member, messages: Sequence[Any], sender: Agent | None, scope: Scope) -> None:
    session, last = member.session, messages[-1]
    peer, origin = session.meet(sender) if hasattr(sender, "name") else (None, None)
    own_history = history_of(member.agent, sender) if peer is not None else []
    if peer is not None:
        member.histories.glance(peer, own_history)
    if not isinstance(last, Mapping) or (entry := kept(last)) is None:
        return
    if member.histories.was_delivered(last, peer if messages is own_history else None):
        return
    if isinstance(last.get("role"), str) and last["role"] != "user":
        entry.setdefault("role", last["role"])

    def witness() -> Evidence:
        around = session.evidence(sender, member.agent).elsewhere
        return Evidence(messages[:-1], (), [history for history in around if history is not messages])

    fields: dict[str, Any] = {"via": "gate"}
    if origin:
        send = session.guard.send(origin.name, member.name, entry, scope.chat_id, witness, via="gate")
        fields |= {"message_id": send["message_id"], "stamp": send["clock"]}
    session.guard.receive(member.name, peer, session.journal.store(entry), scope.chat_id, witness, **fields)


def _any_sender(sender: Agent | None) -> bool:
    return True


def pin(agent: Agent) -> None:
    functions = agent._reply_func_list
    if not functions or functions[0]["reply_func"] is not lamport_gate:
        unpin(agent)
        entry = dict.fromkeys(("config", "init_config", "reset_config"))
        functions.insert(
            0,
            {"trigger": _any_sender, "reply_func": lamport_gate, **entry, "ignore_async_in_sync_chat": False},
        )


def unpin(agent: Agent) -> None:
    agent._reply_func_list[:] = without_gate(agent._reply_func_list)


def without_gate(functions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [entry for entry in functions if entry["reply_func"] is not lamport_gate]


def register_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Even a no-op at position 0 would shift what the user's positions mean."""
    unpin(member.agent)
    try:
        return original(*args, **kwargs)
    finally:
        pin(member.agent)
