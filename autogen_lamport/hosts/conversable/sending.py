"""The tap before each send: after the user's hooks, and before either history is written."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import Halted, Scope, Voice, scope_in
from ..shared.patching import TAPS
from .closing import close_held_calls, is_cancellation
from .internals import Agent, group_of, to_message
from .member import Member, Reply
from .stack import overrides, sending_frame

# Within a manager's `resume`, which sends each old message to every member: the last of them.
RESTORED: ContextVar[list[object] | None] = ContextVar("autogen_lamport_restored", default=None)


def before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    message, recipient = args[:2] if len(args) > 1 else _arguments(*args, **kwargs)
    _go_on_from_held_calls(member, message, recipient)
    try:
        final = original(*args, **kwargs)
    except Halted as halted:
        final = _despite(halted, message)
    return _stamp(member, final, message, recipient)


async def a_before_send(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    message, recipient = _arguments(*args, **kwargs)
    _go_on_from_held_calls(member, message, recipient)
    try:
        final = await original(*args, **kwargs)
    except Halted as halted:
        final = _despite(halted, message)
    return _stamp(member, final, message, recipient)


def _go_on_from_held_calls(member: Member, message: Any, recipient: Agent) -> None:
    """A follow-up by a bare `send` does, as a new chat would."""
    if isinstance(message, str) and RESTORED.get() is None and (scope := scope_in(member.host)).is_outermost:
        close_held_calls(scope, member.agent, recipient)


def _despite(halted: Halted, message: Any) -> Any:
    """A hook wanted a model after a stop. It may be a filter, so only our own words go out without it."""
    if not is_cancellation(message):
        raise halted
    return message


def _arguments(message: Any, recipient: Agent, *_: Any, **__: Any) -> tuple[Any, Agent]:
    return message, recipient


def _stamp(member: Member, message: Any, before_hooks: Any, recipient: Agent) -> Any:
    entry = to_message(message)
    if entry is None or not hasattr(recipient, "name"):  # the host raises its own error
        return message
    scope, group = scope_in(member.host), group_of(member.agent) if member.is_manager else None
    fields = _provenance(member, group, before_hooks, entry, recipient, scope)
    voice, others = None, []
    if group and RESTORED.get() is None and before_hooks is not member.last_sent:
        scope.follow_group(member, group.messages)
        others = _rest_of_the_broadcast(member, group, recipient) if "relay" in fields else []
    if not fields:
        if reply := take_reply(member, before_hooks):
            fields["reply"] = reply.seq
            if not same(reply.kept, entry):
                fields["rewritten"] = True
            if reply.after_the_stop:
                fields["after"] = True
        voice = _voice(member, reply, scope)
    elif scope.turn is None:
        _voice(member, None, scope)  # which counts the sends of a chat's initiator
    if (text := scope.replacement_for(member.name)) is not None:
        entry = {key: entry[key] for key in entry.keys() & {"name"}} | {"content": text}
        message, fields["edited"] = text if isinstance(message, str) else dict(entry), True
    if sent := scope.send(member, recipient, message, entry, voice, fields, others):
        if taps := recipient.__dict__.get(TAPS):
            taps[id(recipient)].renew("_process_received_message")
        if overrides(recipient, "receive", "a_receive"):
            sent.intercepted, sent.frame = True, sending_frame()
    member.last_sent = before_hooks
    return message


def _rest_of_the_broadcast(manager: Member, group: Any, first: Agent) -> list[str]:
    """Those who are sure to get this very message next, so that it may be logged for all at once."""
    agent, names = manager.agent, []
    hooks = [agent.hook_lists.get(f"{kind}process_message_before_send") for kind in ("", "a_")]
    if any(hooks) or overrides(agent, "send", "a_send") or getattr(group, "_inter_agent_guardrails", None):
        return []
    if manager.last_heard_from is None:  # a resume completes another process's
        return []
    hearers = [each for each in group.agents if each is not manager.last_heard_from]
    for hearer in hearers if hearers[:1] == [first] else ():
        member = manager.host.seat(hearer)
        if member is None or overrides(hearer, "receive", "a_receive"):
            break
        names.append(member.name)
    return names[1:]


def take_reply(member: Member, message: Any) -> Reply | None:
    for reply in reversed(member.unsent.copy()):
        if reply.value is message:
            with suppress(ValueError):  # another thread has taken it, for the same text
                member.unsent.remove(reply)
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
    return "other" if scope.call or introduces else "agent"


def _provenance(
    member: Member, group: Any, message: Any, entry: Message, recipient: Agent, scope: Scope
) -> Record:
    """Whether the message is an old one being restored, and whether this send only passes it on."""
    host, sender = member.host, member.agent
    if restored := RESTORED.get():
        repeated, restored[0] = restored[0] is message, message
        return {"restored": True, "relay": True} if repeated else {"restored": True}
    opener = None if host.restored_opener is None else to_message(host.restored_opener)
    if opener and same(opener["content"], entry["content"]):
        host.restored_opener = None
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
