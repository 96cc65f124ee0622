"""The taps around `generate_reply` and tool runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...protocol.values import safe_name
from .gate import pin
from .host import Agent
from .member import Member
from .scope import Scope, Turn, entered, scope_in


def generate_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    scope = _begin(member, *args, **kwargs)
    if scope is None:
        return None
    with entered(scope):
        return original(*args, **kwargs)


async def a_generate_reply(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    scope = _begin(member, *args, **kwargs)
    if scope is None:
        return None
    with entered(scope):
        return await original(*args, **kwargs)


def _begin(
    member: Member, messages: Any = None, sender: Agent | None = None, *_: Any, **__: Any
) -> Scope | None:
    if sender is not None and member.owes_no_reply_to is sender:  # its message was a retransmission
        member.owes_no_reply_to = None
        return None
    pin(member.agent)  # classic's patterns, and some users, edit the list directly
    outer = scope_in(member.session)
    return Scope(member.session, outer, outer.chat_id, Turn(member.agent, sender, messages))


def execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _log_tool(member, original(*args, **kwargs), *args, **kwargs)


async def a_execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _log_tool(member, await original(*args, **kwargs), *args, **kwargs)


def _log_tool(member: Member, outcome: Any, func_call: Any, *_: Any, **__: Any) -> Any:
    tool = safe_name(func_call.get("name", "")) if isinstance(func_call, Mapping) else ""
    failed = isinstance(outcome, tuple) and outcome[:1] == (False,)
    fields = {"missing": True} if failed and tool not in member.agent._function_map else {}
    with member.session.journal as journal:
        if not journal.closed:
            chat_id = scope_in(member.session).chat_id
            journal.append(journal.draft_tick("tool", member.name, chat_id, tool=tool, **fields))
    return outcome
