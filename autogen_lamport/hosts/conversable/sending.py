"""The tap before each send: after the user's hooks, and before either history is written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...protocol.corrections import Evidence
from ...protocol.diffs import same
from ...protocol.messages import Message
from ...protocol.records import Record
from .host import Agent, group_of, history_of, kept
from .member import Member, Sent
from .scope import Scope, scope_in


def before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _stamp(member, original(*args, **kwargs), _recipient(*args, **kwargs))


async def a_before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _stamp(member, await original(*args, **kwargs), _recipient(*args, **kwargs))


def _recipient(message: Any, recipient: Agent, *_: Any, **__: Any) -> Agent:
    return recipient


def _stamp(member: Member, message: Any, recipient: Agent) -> Any:
    entry = kept(message)
    if entry is None or not hasattr(recipient, "name"):  # the host raises its own error
        return message
    session, sender = member.session, member.agent
    with session.journal:
        if not session.is_open:
            return message
        scope = scope_in(session)
        peer, addressee = session.meet(recipient)
        history = history_of(sender, recipient)
        member.histories.glance(peer, history)
        fields = _provenance(member, message, entry, recipient, scope)
        if addressee:
            addressee.taps.renew()
        else:
            fields["unobserved"] = True

        def witness() -> Evidence:
            evidence = session.evidence(sender, recipient)
            # A saved history may have been trimmed in mid-call; it is the user's to restore as it is.
            return (
                evidence._replace(elsewhere=[[entry], *evidence.elsewhere])
                if "restored" in fields
                else evidence
            )

        record = session.guard.send(member.name, peer, entry, scope.chat_id, witness, **fields)
        member.histories.add(peer, entry, "assistant", sender.name)
        if addressee:
            member.in_flight.append(Sent(record, message, entry, recipient, len(history)))
    return message


def _provenance(member: Member, message: Any, entry: Message, recipient: Agent, scope: Scope) -> Record:
    """Whether the message is an old one being restored, and whether this send only passes it on."""
    session, sender = member.session, member.agent
    if scope.restoring:
        repeated, scope.restoring.last_message = scope.restoring.last_message is message, message
        return {"restored": True, "relay": True} if repeated else {"restored": True}
    if session.resumed_opener is not None and same(kept(session.resumed_opener), entry):
        session.resumed_opener = None
        return {"restored": True}
    speaking = scope.turn.agent if scope.turn else None
    if group := group_of(sender):
        if group.messages and message is group.messages[-1]:
            return {"relay": True}
        if speaking is sender and any(recipient is agent for agent in group.agents):
            return {"relay": True}
    # SocietyOfMind replays the outer conversation to its inner group before each reply.
    inner_manager = getattr(speaking, "chat_manager", None)
    return {"relay": True} if inner_manager is not None and inner_manager in (sender, recipient) else {}
