"""The tap before each send: after the user's hooks, and before either history is written."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import Message, tool_parts
from ...protocol.records.base import Record
from ...protocol.rules.corrections import Evidence, open_calls
from ...run.stopping import Halted, Voice
from ..shared.histories import Entries
from ..shared.scope import Scope, scope_in
from .closing import is_cancellation
from .host import Agent, group_of, history_of, kept
from .member import Member, Reply, Sent, member_of
from .stack import overrides, sending_frame


def before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    message, recipient = args[:2] if len(args) > 1 else _arguments(*args, **kwargs)
    try:
        final = original(*args, **kwargs)
    except Halted as halted:
        final = _despite(halted, message)
    return _stamp(member, final, message, recipient)


async def a_before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    message, recipient = _arguments(*args, **kwargs)
    try:
        final = await original(*args, **kwargs)
    except Halted as halted:
        final = _despite(halted, message)
    return _stamp(member, final, message, recipient)


def _despite(halted: Halted, message: Any) -> Any:
    """A hook wanted a model after a stop. It may be a filter, so only our own words go out without it."""
    if not is_cancellation(message):
        raise halted
    return message


def _arguments(message: Any, recipient: Agent, *_: Any, **__: Any) -> tuple[Any, Agent]:
    return message, recipient


def _stamp(member: Member, message: Any, before_hooks: Any, recipient: Agent) -> Any:
    session = member.session
    entry = kept(message)
    if entry is None or not hasattr(recipient, "name"):  # the host raises its own error
        return message
    if session.director.paces:
        session.director.wait(member.name)
    with session.journal as journal, journal.lock:
        if journal.closed:
            return message
        scope, group = scope_in(session), member.group
        peer, addressee = session.meet(recipient)
        history = history_of(member.agent, recipient)
        member.histories.glance(peer, history)
        if group and not scope.restoring:
            member.histories.follow_group(group.messages)
        fields = _provenance(member, group, before_hooks, entry, recipient, scope)
        is_new = not fields
        reply = _take_reply(member, before_hooks) if is_new else None
        if reply:
            fields["reply"] = reply.seq
            if not same(reply.kept, entry):
                fields["rewritten"] = True
        if reply and reply.after_the_stop:
            fields["after_the_stop"] = True
        if addressee:
            addressee.renew_receiving_tap()
        if group and fields == {"relay": True} and before_hooks is not member.last_sent:
            fields["others"] = _rest_of_the_broadcast(member, recipient)
        record = _judged_send(member, entry, recipient, scope, fields)
        member.histories.add(peer, Entries(entry), "assistant", member.agent.name)
        if addressee:
            sent = Sent(record, message, entry, recipient, len(history))
            if overrides(recipient, "receive"):
                sent.intercepted, sent.frame = True, sending_frame()
            member.in_flight.append(sent)
        if session.recorder.resumption:
            session.recorder.resumption.tools.sent(member.name, entry)
        member.last_sent = before_hooks
        if is_new:
            session.latch.heard(member.name, entry, _voice(member, reply, scope), scope.chat_id, peer)
        elif scope.turn is None:
            _voice(member, reply, scope)  # which counts the sends of a chat's initiator
    return message


def _rest_of_the_broadcast(manager: Member, first: Agent) -> list[str]:
    """Those who are sure to get this very message next, so that it may be logged for all at once."""
    agent, names = manager.agent, []
    hooks = (
        hooks for name, hooks in agent.hook_lists.items() if name.endswith("process_message_before_send")
    )
    if any(hooks) or overrides(agent, "send"):
        return []
    hearers = [each for each in manager.group.agents if each is not manager.last_heard_from]
    for hearer in hearers if hearers[:1] == [first] else ():
        member = member_of(hearer)
        if member is None or member.session is not manager.session or overrides(hearer, "receive"):
            break
        names.append(member.name)
    return names[1:]


def _judged_send(member: Member, entry: Message, recipient: Agent, scope: Scope, fields: Record) -> Record:
    session = member.session
    peer, addressee = session.meet(recipient)
    if addressee is None:
        fields["unobserved"] = True
    elif tool_parts(entry).results:
        _notice_answer_by_hand(member, addressee, entry)

    def witness() -> Evidence:
        evidence = session.evidence(member.agent, recipient)
        # A saved history may have been trimmed in mid-call; it is the user's to restore as it is.
        return (
            evidence._replace(elsewhere=[[entry], *evidence.elsewhere]) if "restored" in fields else evidence
        )

    return session.guard.send(member.name, peer, entry, scope.chat_id, witness, **fields)


def _notice_answer_by_hand(member: Member, addressee: Member, entry: Message) -> None:
    """The records still show the call as open, so the guard would have no cause to look."""
    history, session = history_of(addressee.agent, member.agent), member.session
    if addressee.histories.has_grown(member.name, history) and not open_calls(history):
        evidence = session.evidence(member.agent, addressee.agent)
        session.guard.reconcile(member.name, addressee.name, evidence, tool_parts(entry).results)


def _take_reply(member: Member, message: Any) -> Reply | None:
    for index in range(len(member.unsent) - 1, -1, -1):
        if (reply := member.unsent[index]).value is message:
            del member.unsent[index]
            return reply
    return None


def _voice(member: Member, reply: Reply | None, scope: Scope) -> Voice:
    chat = scope.chat
    if chat and chat.sender is member.agent and scope.turn is None:
        chat.sends_of_sender += 1
        if chat.sends_of_sender == 1:
            return "other" if chat.nested else "person"
    if reply:
        return reply.voice
    introduces = scope.turn and scope.turn.agent is member.agent and group_of(member.agent)
    return "other" if scope.work or introduces else "agent"


def _provenance(
    member: Member, group: Any, message: Any, entry: Message, recipient: Agent, scope: Scope
) -> Record:
    """Whether the message is an old one being restored, and whether this send only passes it on."""
    session, sender = member.session, member.agent
    if scope.restoring:
        repeated, scope.restoring.last_message = scope.restoring.last_message is message, message
        return {"restored": True, "relay": True} if repeated else {"restored": True}
    opener = None if session.resumed_opener is None else kept(session.resumed_opener)
    if opener and same(opener["content"], entry["content"]):
        session.resumed_opener = None
        return {"restored": True}
    speaking = scope.turn.agent if scope.turn else None
    if member.own_broadcast is message:  # its first copy
        member.own_broadcast = None
        return {}
    if group:
        if group.messages and message is group.messages[-1]:
            return {"relay": True}
        if speaking is sender and message is member.last_sent:  # such as the introductions
            return {"relay": True}
    # SocietyOfMind replays the outer conversation to its inner group before each reply.
    inner_manager = getattr(speaking, "chat_manager", None)
    return {"relay": True} if inner_manager is not None and inner_manager in (sender, recipient) else {}
