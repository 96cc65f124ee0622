"""Putting the taps on agents and classes when a run opens, and taking them off when it closes."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from ...protocol.errors import LamportError
from ...run.recorder import Recorder
from . import chats, gate, receiving, sending, turns
from .contact import on_first_contact
from .host import Agent, ConversableAgent, GroupChat, GroupChatManager, require_attachable
from .member import MEMBER, Member, member_of
from .patching import ClassPatches, Taps
from .scope import innermost
from .session import Session, taken

_AGENT_TAPS: dict[str, Callable[..., Any]] = {
    "_process_message_before_send": sending.before_send,
    "_a_process_message_before_send": sending.a_before_send,
    "_process_received_message": receiving.before_receive,
    "register_reply": gate.register_reply,
    "generate_reply": turns.generate_reply,
    "a_generate_reply": turns.a_generate_reply,
    "execute_function": turns.execute_function,
    "a_execute_function": turns.a_execute_function,
}
_DELIVERY_TAPS = {
    "_process_message_before_send": "recipient",
    "_a_process_message_before_send": "recipient",
    "_process_received_message": "sender",
}

_LOCK = threading.RLock()
_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()
_CLASS_PATCHES = ClassPatches()
_COLLECTORS: list[Session] = []  # the run with all_agents=True, if there is one
_BUILDING_HELPERS = ContextVar("autogen_lamport_building_helpers", default=False)


def require_free(agents: Iterable[Agent], all_agents: bool, replacing: Path | None) -> None:
    """`replacing` is the log of a run that is about to be closed, whose agents count as free."""

    def stays(session: Session) -> bool:
        return replacing is None or session.journal.sink.path != replacing

    for agent in agents:
        require_attachable(agent)
        member = member_of(agent)
        if member and stays(member.session):
            raise taken(member)
    if all_agents and (other := next(filter(stays, _COLLECTORS), None)):
        raise LamportError(f"another open run ({other.journal.source}) has all_agents=True: close it first")


def open_session(recorder: Recorder) -> Session:
    session = Session(recorder, _equip)
    with _LOCK:
        _SESSIONS.add(session)
        if recorder.options.all_agents:
            _COLLECTORS.append(session)
        _CLASS_PATCHES.add(ConversableAgent, "__init__", _create_agent)
        for name, peer in _DELIVERY_TAPS.items():
            _CLASS_PATCHES.add(ConversableAgent, name, on_first_contact(_AGENT_TAPS[name], peer))
        _CLASS_PATCHES.add(ConversableAgent, "initiate_chat", chats.initiate_chat)
        _CLASS_PATCHES.add(ConversableAgent, "a_initiate_chat", chats.a_initiate_chat)
        _CLASS_PATCHES.add(GroupChatManager, "resume", chats.resume)
        _CLASS_PATCHES.add(GroupChatManager, "a_resume", chats.a_resume)
        _CLASS_PATCHES.add(GroupChat, "_create_internal_agents", _create_helpers)
    return session


def close_session(session: Session) -> None:
    for member in session.members():
        if member.session is session:
            member.taps.remove()
            gate.unpin(member.agent)
            del member.agent.__dict__[MEMBER]
    with _LOCK:
        _SESSIONS.discard(session)
        if session in _COLLECTORS:
            _COLLECTORS.remove(session)
        if not _SESSIONS:
            _CLASS_PATCHES.remove()


def _equip(member: Member) -> None:
    member.taps = Taps(member.agent, _as_unattached)
    for name, around in _AGENT_TAPS.items():
        member.taps.add(name, partial(around, member))
    gate.pin(member.agent)


def _as_unattached(state: dict[str, Any]) -> None:
    state.pop(MEMBER, None)
    if "_reply_func_list" in state:
        state["_reply_func_list"] = gate.without_gate(state["_reply_func_list"])


def _create_agent(original: Callable[..., None], agent: Agent, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    if _BUILDING_HELPERS.get():
        agent.__dict__[chats.HELPER] = True
        return
    scope = innermost()
    for session in list(_COLLECTORS):
        if scope is None or scope.session is session:  # what another run's chat creates is that run's
            with session.journal:
                if session.is_open:
                    session.adopt(agent).named = True


def _create_helpers(original: Callable[..., Any], group: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Automatic speaker selection makes two throwaway agents each round. Their talk is no delivery."""
    token = _BUILDING_HELPERS.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _BUILDING_HELPERS.reset(token)
