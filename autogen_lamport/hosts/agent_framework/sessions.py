"""Which of a lone agent's sessions the log keeps, and which session gets a logged one."""

from __future__ import annotations

import re
from typing import Any

from agent_framework import AgentSession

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


def claim(member: Member, session: Any) -> None:
    """An empty session gets the logged one of its ID. Where the host has made both IDs up, the only one."""
    if session is None:
        return
    key = next((key for key, known in member.sessions.items() if known is session), session.session_id)
    if len(member.unclaimed) == 1 and not member.sessions:
        (only,) = member.unclaimed
        key = only if _MADE_UP_ID.fullmatch(only) and _MADE_UP_ID.fullmatch(key) else key
    if (stored := member.unclaimed.pop(key, None)) and not (session.state or session.service_session_id):
        _restore(session, stored)
    member.sessions.pop(key, None)
    member.sessions[key] = session
    for oldest in list(member.sessions)[:-_MOST_SESSIONS]:
        del member.sessions[oldest]
        member.lists.pop((oldest, "session"), None)


def _restore(session: Any, stored: Any) -> None:
    loaded = AgentSession.from_dict(stored)
    session.state, session.service_session_id = loaded.state, loaded.service_session_id
