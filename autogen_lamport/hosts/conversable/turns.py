"""The taps around `generate_reply`: who answered, with what, and why a chat would end there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ...protocol.errors import LamportError
from ...protocol.lists import same
from ...protocol.messages import NO_TOOLS, Message, is_blank, tool_parts
from ...protocol.records.approvals import CODE
from ...protocol.records.base import Record
from ..port import (
    Halted,
    Interrupter,
    Scope,
    Voice,
    current_scope,
    open_seats,
    runs_around,
    scope_in,
    unattached,
)
from . import chain, closing
from .chain import Link
from .code_blocks import code_replies_off_the_loop
from .gate import lamport_gate
from .internals import Agent, group_of, history_of, to_message
from .member import Member, Reply, ReplyTurn

_HALTED: Any = object()


def generate_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    outer = scope_in(member.host)
    if not outer.is_outermost:
        return _reply(member, original, args, kwargs)
    with outer.outermost():
        return outer.run(lambda: _reply(member, original, args, kwargs))
    return None


def _reply(member: Member, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    turn = _begin(member, *args, **kwargs)
    if turn is None:
        return None
    with scope_in(member.host).for_turn(turn) as scope:
        try:
            reply = original(*args, **kwargs)
        except Halted:
            reply = _HALTED
        finally:
            turn.end()
        return _finish(member, scope, turn, reply)


async def a_generate_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with scope_in(member.host).outermost():
        return await _a_reply(member, original, args, kwargs)
    return None


async def _a_reply(member: Member, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    turn = _begin(member, *args, **kwargs)
    if turn is None:
        return None
    with scope_in(member.host).for_turn(turn) as scope:
        if scope.may_guard(CODE):
            turn.in_place_of = code_replies_off_the_loop(member.agent, kwargs.get("exclude") or ())
        await scope.pace(member)
        turn.interrupter = interrupter = Interrupter()
        member.async_turns.append(scope)
        try:
            reply = await interrupter.during(original(*args, **kwargs))
        except Halted:
            reply = _HALTED
        finally:
            turn.end()
            member.async_turns.remove(scope)
            await scope.pace_cancellation(member)
        await scope.pace(member)
        return _finish(member, scope, turn, reply)


def _begin(
    member: Member, messages: Any = None, sender: Agent | None = None, *_: Any, **__: Any
) -> ReplyTurn | None:
    if sender is not None and member.owes_no_reply_to is sender:  # its message was a retransmission
        member.owes_no_reply_to = None
        return None
    agent = member.agent
    member.host.instrument(member)
    outer, turn = scope_in(member.host), ReplyTurn(agent, sender, messages, tallies=member.tallies)
    if outer.chat:
        outer.chat.cause = None
    elif not outer.turn:
        asked = history_of(agent, sender) if messages is None else messages
        outer.log_turn(
            member, turn, to_message(asked[-1]) if isinstance(asked, (list, tuple)) and asked else None
        )
    return turn


def _finish(member: Member, scope: Scope, turn: ReplyTurn, reply: Any) -> Any:
    if not member.host.is_open:
        return None if reply is _HALTED else reply
    if turn.asked and turn.asked.function is lamport_gate and reply is not _HALTED:
        closing.share_opener(member, scope, turn)
    if member.is_manager:
        closing.close_group(member, scope)
    answerer = _answerer(turn, reply)
    entry = None if reply is None or reply is _HALTED else to_message(reply)
    fields: Record = {"origin": _origin(turn, answerer, entry) if answerer or reply is _HALTED else "default"}
    if answerer:
        fields |= {"function": answerer.name, "position": chain.credit(member, answerer, turn.sender)}
    by_gate = answerer is not None and answerer.function is lamport_gate
    makes_calls = entry is not None and len(entry) > 1 and bool(tool_parts(entry).calls)
    needs_leave = entry is None or makes_calls or _says_nothing(entry)
    if needs_leave and not by_gate and scope.cancel_if_stopped("delivery", member):
        if entry is not None:
            scope.reply(member, entry, fields | {"withheld": True})
        reply, by_gate = closing.last_reply(member, scope, turn.messages, turn.sender), True
        entry, fields = to_message(reply), {"origin": "rule", "function": "lamport_gate", "position": 0}
    elif reply is _HALTED:  # and the stop has been cleared since
        reply = None
    seq = scope.reply(member, entry, fields, after_the_stop=by_gate and entry is not None)
    if entry is not None:
        member.unsent.append(Reply(reply, entry, seq, _voice(turn, entry), by_gate))
        if makes_calls:
            member.calls_seen.append(entry)
    if scope.chat:
        scope.chat.cause = _cause(turn, answerer, scope.chat.cause) if reply is None else None
    if outer := scope.parent and scope.parent.turn:
        if outer.agent is turn.agent:
            outer.origin, outer.produced = turn.origin, turn.produced
        if entry is not None and _voice(turn, entry) == "other":
            outer.echoes.append(entry["content"])
    return reply


def _says_nothing(entry: Message) -> bool:
    """Such as the empty summary of a nested chat that was stopped."""
    return is_blank(entry) and tool_parts(entry) is NO_TOOLS


def _answerer(turn: ReplyTurn, reply: Any) -> Link | None:
    asked: Link | None = turn.asked
    if reply is _HALTED:
        return None
    if reply is turn.agent._default_auto_reply and not turn.origin:
        ran_out = turn.visited is not turn.asked or turn.asked is turn.agent._reply_func_list[-1]
        return None if ran_out else asked
    return asked


def _origin(turn: ReplyTurn, answerer: Link | None, entry: Message | None) -> str:
    """A user's function may ask a model or a person for a verdict, and then answer in its own words."""
    if (
        answerer
        and answerer.is_users
        and turn.origin in ("model", "human")
        and isinstance(turn.produced, str)
    ):
        return turn.origin if entry and turn.produced.strip() in str(entry["content"]) else "rule"
    return turn.origin or "rule"


def _voice(turn: ReplyTurn, entry: Message) -> Voice:
    content = entry.get("content")
    if turn.origin in ("tool", "code") or (turn.echoes and any(same(content, echo) for echo in turn.echoes)):
        return "other"
    return "person" if turn.origin == "human" and same(content, turn.produced) else "agent"


def _cause(turn: ReplyTurn, answerer: Link | None, of_a_speaker: str | None) -> str:
    name = answerer.name.removeprefix("a_") if answerer else ""
    if name == "run_chat" and group_of(turn.agent):
        if turn.terminated:
            return "termination_message"
        return "no_speaker" if turn.no_speaker else of_a_speaker or "max_round"
    if name != "check_termination_and_human_reply":
        return "no_reply"
    if turn.origin == "human" and turn.produced == "exit" and not turn.terminated:
        return "human_exit"
    return "termination_message" if turn.terminated else "auto_reply_limit"


def is_termination_msg(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Watched, because asking the user's function a second time could change the chat."""
    verdict = original(*args, **kwargs)
    scope = scope_in(member.host)
    if scope.turn:
        scope.turn.terminated = bool(verdict)
    elif scope.chat and verdict:
        scope.chat.cause = "termination_message"
    return verdict


async def a_generate_oai_reply(
    member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """The program's own call. Of a shared agent, the host's thread would not know whose it is."""
    if not member.is_shared:
        return await original(*args, **kwargs)
    messages, sender = _asked(*args, **kwargs)
    turn = ReplyTurn(member.agent, sender, messages, after_hooks=messages)
    member.async_turns.append(scope := scope_in(member.host).for_turn(turn))
    try:
        return await original(*args, **kwargs)
    except Halted:
        return False, None
    finally:
        member.async_turns.remove(scope)


def _asked(messages: Any = None, sender: Agent | None = None, *_: Any, **__: Any) -> tuple[Any, Any]:
    return messages, sender


def generate_oai_reply(agent: Agent, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Async chats call this in a thread that knows nothing of the turn."""
    if (scope := current_scope()) and scope.turn:
        return original(*args, **kwargs)
    members: list[Any] = list(open_seats(agent).values())
    turns = [scope for member in members for scope in reversed(member.async_turns.copy())]
    with_sender = [scope for scope in turns if scope.turn.sender is kwargs.get("sender")]
    with_messages = [scope for scope in with_sender if scope.turn.after_hooks is kwargs.get("messages")]
    is_shared = any(member.is_shared for member in members)
    in_hosts_thread = "config" in kwargs and not (scope or any(runs_around()))
    found = with_messages or ([] if is_shared and in_hosts_thread else with_sender)
    if len({scope.host for scope in found}) > 1:
        raise LamportError(f"several runs ask {agent.name} with one and the same list: give each its own")
    is_no_runs = is_shared and in_hosts_thread
    with found[0].inner() if found else unattached() if is_no_runs else nullcontext():
        return original(*args, **kwargs)


def run_async_in_thread(member: Member, original: Callable[..., Any], coro: Any) -> Any:
    """Classic's sync chats run an async tool in such a thread too."""
    scope = scope_in(member.host)

    async def in_scope() -> Any:
        with scope.inner():
            return await coro

    return original(in_scope())
