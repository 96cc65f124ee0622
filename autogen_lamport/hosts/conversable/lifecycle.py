"""Opening and closing a session, and the wrappers that sit on the host's classes meanwhile."""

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
from . import chats, models
from .chain import describe_chain
from .contact import on_first_contact
from .equipment import AGENT_TAPS, CLASS_PATCHES, equip, unequip
from .host import Agent, ConversableAgent, GroupChat, GroupChatManager, OpenAIWrapper, require_attachable
from .member import Actor, member_of
from .patching import Taps
from .scope import innermost
from .sdk import guard_sdk
from .session import Session, taken

_PEER_ARGUMENTS = {
    "_process_message_before_send": "recipient",
    "_a_process_message_before_send": "recipient",
    "_process_received_message": "sender",
}

_LOCK = threading.RLock()
_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()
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
    session = Session(recorder, equip)
    with _LOCK:
        _SESSIONS.add(session)
        if recorder.options.all_agents:
            _COLLECTORS.append(session)
        if recorder.options.all_chats:
            chats.CATCH_ALL.append(session)
        for name, peer in _PEER_ARGUMENTS.items():
            CLASS_PATCHES.add(ConversableAgent, name, on_first_contact(AGENT_TAPS[name], peer))
        CLASS_PATCHES.add(ConversableAgent, "__init__", _create_agent)
        CLASS_PATCHES.add(ConversableAgent, "initiate_chat", chats.initiate_chat)
        CLASS_PATCHES.add(ConversableAgent, "a_initiate_chat", chats.a_initiate_chat)
        CLASS_PATCHES.add(GroupChatManager, "resume", chats.resume)
        CLASS_PATCHES.add(GroupChatManager, "a_resume", chats.a_resume)
        CLASS_PATCHES.add(GroupChat, "_create_internal_agents", _create_helpers)
        CLASS_PATCHES.add(OpenAIWrapper, "create", partial(models.create, _owner_of))
        CLASS_PATCHES.add(OpenAIWrapper, "_update_usage", models.update_usage)
        guard_sdk(CLASS_PATCHES, _replaying)
    return session


def close_session(session: Session) -> None:
    for member in session.members():
        if member.session is session:
            session.final_chains[member.name] = describe_chain(member.agent)
            unequip(member)
    with _LOCK:
        _SESSIONS.discard(session)
        for sessions in (_COLLECTORS, chats.CATCH_ALL):
            if session in sessions:
                sessions.remove(session)
        if not _SESSIONS:
            CLASS_PATCHES.remove()


def _owner_of(client: Any) -> Actor | None:
    """Whose model call it is, when it is made outside any chat."""
    with _LOCK:
        sessions = list(_SESSIONS)
    for session in sessions:
        for member in session.members():
            if getattr(member.agent, "client", None) is client:
                return member
    # A replay takes even a stranger's call, so that it fails rather than goes out.
    return next((session.program for session in (*_COLLECTORS, _replaying()) if session), None)


def _replaying() -> Session | None:
    with _LOCK:
        return next((session for session in _SESSIONS if not session.director.is_live), None)


def _create_agent(original: Callable[..., None], agent: Agent, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    scope = innermost()
    if _BUILDING_HELPERS.get():
        agent.__dict__[chats.HELPER] = True
        if scope and scope.turn and (manager := member_of(scope.turn.agent)):
            Taps(agent).add(
                "_generate_oai_reply_from_client", partial(models.speaker_from_client, manager, scope)
            )
        return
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
