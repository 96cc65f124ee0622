"""Which of a lone agent's sessions the log keeps, and which session gets a logged one."""

from __future__ import annotations

import re
from typing import Any

from agent_framework import AgentSession

from ...protocol.lists import same
from ..port import Scope
from .member import Member
from .stored_values import Reader

_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_SESSIONS = 16


def read_sessions(member: Member, reader: Reader) -> dict[str, Any]:
    return member.unclaimed | {
        key: reader.session(one, (key, "session")) for key, one in member.sessions.items()
    }


def load_sessions(member: Member, stored: dict[str, Any]) -> None:
    member.unclaimed = dict(stored)
    for key in member.sessions.keys() & member.unclaimed.keys():
        _restore(member.sessions[key], member.unclaimed.pop(key))


async def enter_session(scope: Scope, member: Member, session: Any) -> None:
    """Runs without a session count as one."""
    key = "" if session is None else _key_of(member, session)
    scope.enter_session(member, str(key))
    if session is None:
        return
    is_new = key not in member.sessions and key not in member.unclaimed
    if (stored := member.unclaimed.pop(key, None)) and not _has_a_history(session):
        preset = session.state
        _restore(session, stored)
        session.state |= preset
    member.sessions.pop(key, None)
    member.sessions[key] = session
    for oldest in list(member.sessions)[:-_MOST_SESSIONS]:
        del member.sessions[oldest]
        member.lists.pop((oldest, "session"), None)
    if is_new and _MADE_UP_ID.fullmatch(key):  # or after a crash in its first run, none could take its place
        await scope.save_state(member, in_mid_chat=True)


def _key_of(member: Member, session: Any) -> Any:
    """Its ID. Where the host has made that up, the one of the only logged session, if that is like it."""
    key = next((key for key, known in member.sessions.items() if known is session), session.session_id)
    if len(member.unclaimed) == 1 and not member.sessions:
        ((only, stored),) = member.unclaimed.items()
        is_like = all(same(stored["state"].get(name), part) for name, part in session.state.items())
        return only if is_like and _MADE_UP_ID.fullmatch(only) and _MADE_UP_ID.fullmatch(key) else key
    return key


def _has_a_history(session: Any) -> bool:
    parts = session.state.values()
    return bool(session.service_session_id) or any(
        isinstance(one, dict) and "messages" in one for one in parts
    )


def _restore(session: Any, stored: Any) -> None:
    loaded = AgentSession.from_dict(stored)
    session.state, session.service_session_id = loaded.state, loaded.service_session_id
