"""Opening and closing a session, and the wrappers that sit on the host's classes meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from ...run.recorder import Recorder
from ..shared.patching import Taps, renew_class_patches
from ..shared.scope import innermost
from . import chats, models
from .chain import describe_chain
from .contact import on_first_contact
from .equipment import AGENT_TAPS, equip, unequip
from .host import (
    CLASSIC,
    Agent,
    ConversableAgent,
    GroupChat,
    GroupChatManager,
    OpenAIWrapper,
    agents_of,
    is_stand_in,
    require_attachable,
    secrets_of,
)
from .member import holder_of as member_of
from .session import SESSIONS, Session

__all__ = [
    "SESSIONS",
    "agents_of",
    "close_session",
    "member_of",
    "open_session",
    "require_attachable",
    "secrets_of",
]

_PEER_ARGUMENTS = {
    "_process_message_before_send": "recipient",
    "_a_process_message_before_send": "recipient",
    "_process_received_message": "sender",
}
_STEPS_OF_A_TURN = (
    "_match_trigger",  # before each reply function
    "execute_function",
    "a_execute_function",
    "execute_code_blocks",
    "get_human_input",
    "a_get_human_input",
)

_BUILDING_HELPERS = ContextVar("autogen_lamport_building_helpers", default=False)


def open_session(recorder: Recorder) -> Session:
    return SESSIONS.add(Session(recorder, equip), _patch_classes)


def _patch_classes() -> None:
    patches = SESSIONS.patches
    for name, peer in _PEER_ARGUMENTS.items():
        patches.add(ConversableAgent, name, on_first_contact(AGENT_TAPS[name], peer), idle_under_a_tap=True)
    patches.add(ConversableAgent, "_generate_oai_reply_from_client", models.unattached_reply, True)
    for kind in (ConversableAgent, GroupChatManager):  # a manager has its group only after both
        patches.add(kind, "__init__", _create_agent)
    patches.add(ConversableAgent, "_validate_name" if CLASSIC else "_validate_llm_config", _notice_agent)
    patches.add(ConversableAgent, "initiate_chat", chats.initiate_chat)
    patches.add(ConversableAgent, "a_initiate_chat", chats.a_initiate_chat)
    patches.add(GroupChatManager, "resume", chats.resume)
    patches.add(GroupChatManager, "a_resume", chats.a_resume)
    patches.add(GroupChat, "_create_internal_agents", _create_helpers)
    patches.add(OpenAIWrapper, "create", models.create)
    patches.renew_on_lookup(OpenAIWrapper, "create")
    patches.add(OpenAIWrapper, "_update_usage", models.update_usage)


def close_session(session: Session) -> None:
    for member in (*session.replaced_members(), *session.members()):
        if member.session is session:
            session.final_chains[member.name] = describe_chain(member.agent)
            if member.async_turns:
                session.closed_in_mid_turn.append(member)
            unequip(member)
    for name in _STEPS_OF_A_TURN if session.is_outlived else ():
        SESSIONS.patches.add(ConversableAgent, name, _unless_outlived)
    SESSIONS.remove(session)


def _unless_outlived(original: Callable[..., Any], agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    innermost()  # which ends a chat that has outlived its replay
    return original(*args, **kwargs)


def _notice_agent(original: Callable[..., Any], agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    """Within `__init__`, whose own wrapper another library may have taken away."""
    renew_class_patches()
    for session in [] if _BUILDING_HELPERS.get() else _collectors():
        session.newcomers[id(agent)] = agent
    return original(*args, **kwargs)


def _collectors() -> list[Session]:
    scope = innermost()  # what another run's chat creates is that run's
    return [session for session in SESSIONS.collectors if scope is None or scope.session is session]


def _create_agent(original: Callable[..., None], agent: Agent, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    scope = innermost()
    if is_stand_in(agent):
        return
    if _BUILDING_HELPERS.get():
        agent.__dict__[chats.HELPER] = True
        if scope and scope.turn and (manager := member_of(scope.turn.agent)):
            Taps(agent).add(
                "_generate_oai_reply_from_client", partial(models.speaker_from_client, manager, scope)
            )
        return
    for session in _collectors():
        with session.journal as journal, journal.lock:
            if session.is_open:
                session.adopt(agent).named = True


def _create_helpers(original: Callable[..., Any], group: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Automatic speaker selection makes two throwaway agents each round. Their talk is no delivery."""
    token = _BUILDING_HELPERS.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _BUILDING_HELPERS.reset(token)
