"""The tap before each receive: finds the message's own stamp, however it has travelled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import Message
from ..port import Sent, scope_in
from .internals import Agent, to_message
from .member import Member
from .stack import SendUnderWay, came_through, has_returned, overrides, reply_follows, send_under_way


def before_receive(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    message, sender = args[:2] if len(args) > 1 else _arguments(*args, **kwargs)
    entry = to_message(message) if hasattr(sender, "name") else None  # else the host raises its own error
    if entry is None or scope_in(member.host).receive(member, sender, message, entry):
        member.last_heard_from = sender
        return original(*args, **kwargs)
    if reply_follows(member.agent, sender):
        member.owes_no_reply_to = sender
    return None


def _arguments(message: Any, sender: Agent, *_: Any, **__: Any) -> tuple[Any, Agent]:
    return message, sender


def find_send(member: Member, origin: Member, message: Any, entry: Message) -> Sent:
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
        return scope_in(member.host).send_on_arrival(member, origin, message, entry, current)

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
    return scope_in(member.host).send_on_arrival(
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
                not sent.intercepted or came_through(overrides(recipient, "receive", "a_receive"))
            ):
                return None
            return sent if member.histories.was_delivered(entry, origin.name) else None
    return None


def _sent_by(origin: Member, under_way: SendUnderWay) -> Sent | None:
    for sent in (*reversed(origin.in_flight), *reversed(origin.delivered)):
        if sent.message is under_way.message and sent.addressee is under_way.addressee:
            return sent
    return None
