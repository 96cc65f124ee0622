"""Asks the call stack how an unexpected message arrived.

Wrapping `send` and `receive` would tell the same, but would halve the length at which a two-agent
chat overflows the stack. An ordinary delivery never comes here.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from .internals import Agent, ConversableAgent

# Past one of these, an enclosing `send` is that of an earlier message.
_NEW_BUSINESS = frozenset(
    {"generate_reply", "a_generate_reply", "initiate_chat", "a_initiate_chat", "_process_message_before_send"}
)


class SendUnderWay(NamedTuple):
    """The host's `send` is calling `addressee.receive`. `callee` is the object that really got that call."""

    sender: Agent
    addressee: Agent
    message: Any
    callee: object


def _frames() -> Iterator[tuple[FrameType, str]]:
    """Each caller, with its name if it is the host's own code."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        name = frame.f_code.co_name if _is_hosts(frame) else ""
        if name in _NEW_BUSINESS:
            return
        yield frame, name


def send_under_way() -> SendUnderWay | None:
    inner = None
    for frame, name in _frames():
        if name in ("send", "a_send") and inner:
            values, code = frame.f_locals, inner.f_code
            callee = inner.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            return SendUnderWay(values["self"], values["recipient"], values["message"], callee)
        inner = frame
    return None


def reply_follows(recipient: Agent, sender: Agent) -> bool:
    """Whether the `receive` under way will go on to reply."""
    for frame, name in _frames():
        if name in ("receive", "a_receive"):
            asked = frame.f_locals["request_reply"]
            return bool(recipient.reply_at_receive.get(sender)) if asked is None else asked is not False
    return False


def overrides(agent: Agent, *names: str) -> list[Any]:
    """The code of each of these methods that is not the host's own."""
    found, kind = [], type(agent)
    for name in names:
        if name in agent.__dict__ or getattr(kind, name) is not getattr(ConversableAgent, name):
            found.append(getattr(getattr(agent, name), "__code__", None))
    return found


def came_through(code: list[Any]) -> bool:
    return any(frame.f_code in code for frame, name in _frames() if not name)


def sending_frame() -> FrameType | None:
    """Kept with a stamp, since an override may carry the message on in another task or thread."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name in ("send", "a_send") and _is_hosts(frame)):
        frame = frame.f_back
    return frame


def has_returned(frame: FrameType) -> bool:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RETURN_VALUE", "RETURN_CONST")


def _is_hosts(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).endswith(".conversable_agent")
