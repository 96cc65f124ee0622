"""Which of a lone agent's sessions the log keeps, and which session gets a logged one."""

from __future__ import annotations

import warnings
from typing import Any

from agent_framework import AgentSession, Message

from ..port import Scope
from .internals import UUID
from .member import Member
from .payloads import is_a_conversation, is_only_text, to_state
from .shared_sessions import (
    begin_to_count,
    count_turn,
    has_gone_on,
    is_begun_by_others,
    latest_copy,
    take_version,
    version_of,
    warn_if_displaced,
)
from .stored_values import Reader

_MOST_SESSIONS = 16
_MOST_IN_MID_TURN = 256  # some of which may have failed long ago


def read_sessions(member: Member, reader: Reader) -> dict[str, Any]:
    """Half a turn of one must not be saved with the whole turn of another."""
    dumps = member.last_read
    for key, one in member.sessions.items():
        if not (key in member.unsaved and key in dumps):
            dumps[key] = reader.session(one, (key, "session")) | version_of(member, one)
    return member.unclaimed | {key: dumps[key] for key in member.sessions if dumps[key]}


def load_sessions(member: Member, stored: dict[str, Any]) -> None:
    """A program that is replayed may go on with the same objects, or make new ones."""
    for key in member.unsaved & member.sessions.keys():
        session = member.sessions[key]
        if key in stored:
            if not has_gone_on(member, session, stored[key]):
                _restore(member, session, stored[key])
        else:
            session.service_session_id = None
            session.state = {name: part for name, part in session.state.items() if not _is_a_history(part)}
    member.unclaimed, member.sessions, member.unsaved, member.last_read = dict(stored), {}, set(), {}


def _key_of(session: Any) -> str:
    """Runs without a session count as one."""
    return "" if session is None else str(session.session_id)


async def enter_session(scope: Scope, member: Member, session: Any) -> None:
    scope.enter_session(member, key := _key_of(session))
    if session is None:
        return
    stored = member.unclaimed.pop(key, None)
    if not (session.service_session_id or any(map(_is_a_history, session.state.values()))):
        if stored:
            preset = session.state
            _restore(member, session, await latest_copy(scope, member, key, stored))
            session.state |= preset
        elif not member.sessions:
            _warn_if_unnamed(member, key)
        elif member.sessions.get(key, session) is not session:
            _warn_if_logged(member, key)
        if not stored:
            begin_to_count(member, session)
    elif stored:
        warn_if_displaced(member, key, session, stored)
    _keep(member, key, session)
    if not stored and is_begun_by_others(member, session):  # its first turn may fail, and save nothing
        await scope.save_state(member)
    member.unsaved.add(key)
    member.last_read.setdefault(key, stored)


async def save_task(scope: Scope, member: Member, session: Any, task: list[Any]) -> None:
    """Its send has only words, which would not do for a decision on an approval, or for a result."""
    had_one = member.tasks.pop(key := _key_of(session), None) is not None
    if is_a_conversation(task) and not all(one.role == "user" and is_only_text(one) for one in task):
        member.tasks[key] = list(map(to_state, task))
    if had_one or key in member.tasks:
        member.last_read.pop(key, None)
        await scope.save_state(member)


def drop_task(member: Member, session: Any) -> None:
    """One that has failed. Its key stays, since the log holds it until the next save."""
    if (key := _key_of(session)) in member.tasks:
        member.tasks[key] = []


def was_dropped(member: Member, session: Any) -> bool:
    return member.tasks.get(_key_of(session)) == []


def saved_task(member: Member, session: Any) -> list[Any]:
    return list(map(Message.from_dict, member.tasks.get(_key_of(session), ())))


async def save_session(scope: Scope, member: Member, session: Any) -> None:
    member.tasks.pop(key := _key_of(session), None)
    if session is not None:
        _keep(member, key, session)  # many may have come while it ran
        member.last_read.pop(key, None)
        count_turn(member, session)
    await scope.save_state(member)
    if session is not None:
        member.unsaved.discard(key)


def _keep(member: Member, key: str, session: Any) -> None:
    member.sessions.pop(key, None)
    member.sessions[key] = session
    older = list(member.sessions)[:-_MOST_SESSIONS]
    spared = set([one for one in older if one in member.unsaved][-_MOST_IN_MID_TURN:])
    for oldest in (one for one in older if one not in spared):
        del member.sessions[oldest]
        member.lists.pop((oldest, "session"), None)
        member.tasks.pop(oldest, None)
        member.last_read.pop(oldest, None)
        member.unsaved.discard(oldest)


def _warn_if_unnamed(member: Member, key: str) -> None:
    """It may be meant to go on with the logged one, or be another customer's: there is no telling."""
    logged = member.host.sessions_in_the_log(member) | member.unclaimed.keys()
    if len(logged) == 1 and key not in logged and all(map(UUID.fullmatch, (key, *logged))):
        text = (
            f"this session of {member.name} begins afresh, since the log holds another: "
            f'to go on with that one, use create_session(session_id="{logged.pop()}")'
        )
        warnings.warn(text, RuntimeWarning, stacklevel=2)


def _warn_if_logged(member: Member, key: str) -> None:
    """Without the plugin it would be empty too, so to fill it would change the chat."""
    if key in member.host.sessions_in_the_log(member):
        text = (
            f'session "{key}" of {member.name} begins afresh, since its logged history went to an earlier '
            "object: keep that one, or attach anew with each"
        )
        warnings.warn(text, RuntimeWarning, stacklevel=2)


def _is_a_history(part: Any) -> bool:
    return isinstance(part, dict) and "messages" in part


def _restore(member: Member, session: Any, stored: Any) -> None:
    take_version(member, session, stored)
    loaded = AgentSession.from_dict(stored)
    session.state, session.service_session_id = loaded.state, loaded.service_session_id
