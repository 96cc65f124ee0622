"""The tap before each receive: finds the message's own stamp, however it has travelled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...protocol.errors import ProtocolViolation
from ...protocol.lists import same
from ...protocol.messages import NO_TOOLS, Message, is_code_output, tool_parts
from ...protocol.records.base import Record, stored_message
from ..shared.histories import Entries
from ..shared.scope import scope_in
from .host import Agent, histories_of, history_of, is_stand_in, kept
from .member import Member, Sent
from .session import Session
from .stack import SendUnderWay, came_through, has_returned, overrides, reply_follows, send_under_way


def before_receive(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs) if _admit(member, *args, **kwargs) else None


def _admit(member: Member, message: Any, sender: Agent, *_: Any, **__: Any) -> bool:
    entry = kept(message)
    if entry is None or not hasattr(sender, "name"):  # the host raises its own error
        return True
    session, recipient = member.session, member.agent
    session.director.wait(member.name)
    with session.journal as journal, journal.lock:
        if not session.is_open:
            return True
        peer, origin = session.meet(sender)
        member.histories.glance(peer, history_of(recipient, sender))
        if origin is None:
            stored, chat_id = session.journal.store(entry), scope_in(session).chat_id
            fields = {"stand_in": True} if is_stand_in(sender) else {}
            session.guard.receive(
                member.name, peer, stored, chat_id, lambda: session.evidence(sender, recipient), **fields
            )
            _heard(session, peer, entry)
        elif not _deliver(member, origin, _stamp_of(member, origin, message, entry), entry):
            if reply_follows(recipient, sender):
                member.owes_no_reply_to = sender
            return False
        member.histories.add(peer, Entries(entry), "user", sender.name)
        member.last_heard_from = sender
    return True


def _stamp_of(member: Member, origin: Member, message: Any, entry: Message) -> Sent:
    recipient = member.agent
    if origin.in_flight and (last := origin.in_flight[-1]).message is message and last.addressee is recipient:
        return last
    under_way = send_under_way()
    if under_way and under_way.sender is origin.agent:
        current, addressee = _sent_by(origin, under_way), under_way.addressee
        if current and addressee is not recipient and under_way.callee is recipient:
            return current  # misrouted: the addressee's own code never ran
    else:
        current = _carried_elsewhere(origin, message, entry, recipient)
        addressee = current.addressee if current else recipient
    if addressee is not recipient:
        return _stamp_now(member, origin, message, entry, current)

    waiting = [sent for sent in origin.in_flight if sent.addressee is recipient]
    if current in waiting:  # an old send that a filter dropped may say the same
        waiting.sort(key=lambda sent: sent is not current)
    for matches in (lambda sent: sent.message is message, lambda sent: same(sent.kept, entry)):
        if found := next(filter(matches, waiting), None):
            return found
    if current and current in waiting:
        return current  # altered
    if earlier := _retransmitted(member, origin, message, entry, current):
        return earlier
    for sent in origin.in_flight:
        if not sent.forwarded and (sent.message is message or same(sent.kept, entry)):
            return sent  # held back, and then given to another
    mirrored = (
        sent for sent in reversed(origin.delivered) if sent.intercepted and sent.addressee is not recipient
    )
    return _stamp_now(
        member, origin, message, entry, next((s for s in mirrored if s.message is message), None)
    )


def _carried_elsewhere(origin: Member, message: Any, entry: Message, recipient: Agent) -> Sent | None:
    """The send, still under way in another task or thread, whose addressee is passing this message on."""
    running = [sent for sent in reversed(origin.in_flight) if sent.frame and not has_returned(sent.frame)]
    alike = [sent for sent in running if sent.message is message or same(sent.kept, entry)]
    if not alike and any(sent.addressee is recipient and same(sent.kept, entry) for sent in origin.in_flight):
        return None
    candidates = alike or running
    return next((sent for sent in candidates if sent.addressee is recipient), next(iter(candidates), None))


def _retransmitted(
    member: Member, origin: Member, message: Any, entry: Message, current: Sent | None
) -> Sent | None:
    recipient = member.agent
    for sent in reversed(origin.delivered):
        if sent.message is message and sent.addressee is recipient and same(sent.kept, entry):
            if sent is current:
                return sent
            # Equal strings are often one object. Only an override can have kept one to deliver again.
            if isinstance(message, str) and (
                not sent.intercepted or came_through(overrides(recipient, "receive"))
            ):
                return None
            return sent if member.histories.was_delivered(entry, origin.name) else None
    return None


def _sent_by(origin: Member, under_way: SendUnderWay) -> Sent | None:
    for sent in (*reversed(origin.in_flight), *reversed(origin.delivered)):
        if sent.message is under_way.message and sent.addressee is under_way.addressee:
            return sent
    return None


def _stamp_now(member: Member, origin: Member, message: Any, entry: Message, copy_of: Sent | None) -> Sent:
    """A message that no `send` addressed to this agent gets a stamp of its own."""
    session = member.session
    # A forward is not judged again, so it may not bring in tool calls or results of its own.
    is_forward = copy_of is not None and tool_parts(entry) in (NO_TOOLS, tool_parts(copy_of.kept))
    fields: Record = {"via": "forward", "relay": True} if is_forward else {"via": "receive"}
    if copy_of:
        copy_of.forwarded, fields["forwards"] = True, copy_of.record["message_id"]
    record = session.guard.send(
        origin.name,
        member.name,
        entry,
        scope_in(session).chat_id,
        lambda: session.evidence(origin.agent, member.agent),
        **fields,
    )
    if not is_forward:
        _heard(session, origin.name, entry)
    return Sent(record, message, entry, member.agent, -1)


def _heard(session: Session, sender: str, entry: Message) -> None:
    scope = scope_in(session)
    is_output = scope.work or is_code_output(entry)
    session.latch.heard(sender, entry, "other" if is_output else "agent", scope.chat_id)


def _deliver(member: Member, origin: Member, sent: Sent, entry: Message) -> bool:
    session, send = member.session, sent.record
    stored = stored_message(send) if same(entry, sent.kept) else session.journal.store(entry)
    try:
        record = session.guard.receive(
            member.name,
            origin.name,
            stored,
            send.get("chat_id"),
            lambda: session.evidence(origin.agent, member.agent),
            message_id=send["message_id"],
            stamp=send["clock"],
        )
    except ProtocolViolation:
        _withdraw(origin, sent)
        raise
    if record and sent.addressee is member.agent and sent in origin.in_flight:
        origin.in_flight.remove(sent)
        sent.kept = entry  # only a repeat of what really arrived is a retransmission
        sent.frame = None
        origin.delivered.append(sent)
        if sent.withdrawn is not None:  # refused elsewhere, and now delivered after all
            histories_of(origin.agent)[sent.addressee].append(sent.withdrawn)
    return record is not None


def _withdraw(origin: Member, sent: Sent) -> None:
    """The sender wrote its history before the refusal, and a refused message stays in neither."""
    if sent.position < 0 or sent.withdrawn is not None:
        return
    history = history_of(origin.agent, sent.addressee)
    said = {key: value for key, value in sent.kept.items() if key != "role"}
    matching = [
        index
        for index, entry in enumerate(history)
        if isinstance(entry, dict) and all(same(entry.get(key), value) for key, value in said.items())
    ]
    if not matching:
        return
    sent.withdrawn = history.pop(min(matching, key=lambda index: abs(index - sent.position)))
    session, peer = origin.session, sent.record["peer"]
    origin.histories.compare(peer, history)
    evidence = session.evidence(origin.agent, sent.addressee)
    session.guard.reconcile(origin.name, peer, evidence, tool_parts(sent.kept).results)
