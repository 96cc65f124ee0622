"""`lamport_gate`, the reply function at position 0, and keeping it there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import is_code_output, tool_parts
from ...protocol.rules.corrections import Evidence
from ..shared.scope import Scope, Turn, scope_in
from .closing import last_reply
from .host import Agent, history_of, is_stand_in, kept
from .member import Member, member_of


def lamport_gate(
    recipient: Agent, messages: Any = None, sender: Agent | None = None, config: Any = None
) -> tuple[bool, Any]:
    """Makes sure that the message being answered is stamped and valid, ticks the clock, and obeys a stop."""
    member = member_of(recipient)
    if member is None:
        return False, None
    session = member.session
    if session.director.paces:
        session.director.wait(member.name)
    with session.journal as journal, journal.lock:
        if not session.is_open:
            return False, None
        scope = scope_in(session)
        turns = [turn for turn in scope.turns() if turn.agent is recipient]
        if scope.turn in turns:
            turns[0].after_hooks = messages
            messages = turns[0].messages  # a history limiter may have cut the call off from its result
        if messages is None:
            messages = history_of(recipient, sender)
        # A reply function that asks its own agent again is still answering the same message.
        if len(turns) < 2 and isinstance(messages, (list, Sequence)) and messages:
            _stamp_if_new(member, messages, sender, scope)
        journal.append(journal.draft_tick("local", member.name, scope.chat_id, label="reply"))
        if session.forbids("reply", member, scope):
            return True, last_reply(member, scope, messages, sender)
    return False, None


def _stamp_if_new(member: Member, messages: Sequence[Any], sender: Agent | None, scope: Scope) -> None:
    session, last = member.session, messages[-1]
    peer, origin = session.meet(sender) if hasattr(sender, "name") else (None, None)
    own_history = history_of(member.agent, sender) if peer is not None else []
    if peer is not None:
        member.histories.glance(peer, own_history)
    if peer is not None and messages is own_history and member.histories.ends_in_a_delivery(peer):
        return
    if not isinstance(last, Mapping) or (entry := kept(last)) is None:
        return
    if member.histories.was_delivered(last, peer if messages is own_history else None):
        return
    if tool_parts(entry).calls:
        member.calls_seen.append(entry)
    if isinstance(last.get("role"), str) and last["role"] != "user":
        entry.setdefault("role", last["role"])

    def witness() -> Evidence:
        around = session.evidence(sender, member.agent).elsewhere
        # The caller may give only a window of its history, which can part a result from its call.
        others = [history for history in around if history is not messages]
        return Evidence(messages[:-1], (), [*others, list(member.calls_seen)])

    # A reply function that hands its own question to another agent says nothing new.
    delegated = is_stand_in(sender) or any(
        turn.agent is not member.agent and (turn.sender is sender is not None or _asks_the_same(turn, last))
        for turn in scope.turns()
    )
    fields: dict[str, Any] = {"via": "gate", "relay": True} if delegated else {"via": "gate"}
    if is_stand_in(sender):
        fields["stand_in"] = True
    if origin:
        send = session.guard.send(origin.name, member.name, entry, scope.chat_id, witness, **fields)
        fields |= {"message_id": send["message_id"], "stamp": send["clock"]}
    session.guard.receive(member.name, peer, session.journal.store(entry), scope.chat_id, witness, **fields)
    if messages is not own_history and not delegated:  # a loaded history is old
        is_output = scope.is_in_work or is_code_output(entry)
        session.latch.heard(peer, entry, "other" if is_output else "agent", scope.chat_id)


def _asks_the_same(turn: Turn, message: Mapping[str, Any]) -> bool:
    asked = turn.messages or history_of(turn.agent, turn.sender)
    last = asked[-1] if isinstance(asked, Sequence) and asked else None
    return isinstance(last, Mapping) and same(kept(last), kept(message))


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


def register_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Even a no-op at position 0 would shift what the user's positions mean."""
    entry = unpin(member.agent)
    try:
        return original(*args, **kwargs)
    finally:
        member.agent._reply_func_list.insert(0, entry or _gate_entry())
