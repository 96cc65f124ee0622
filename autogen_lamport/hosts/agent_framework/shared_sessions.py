"""Lone agents may share a session, and each saves a copy of it. A resume needs the latest.

So a copy says which object it is of, by the log's length at its first save, and how many turns that has had.
Numbers, since `redact` could make two texts the same.
"""

from __future__ import annotations

import warnings
import weakref
from functools import partial
from typing import Any

from agent_framework import AgentSession

from ..port import Scope
from .member import Member

_VERSION = "autogen_lamport_version"


def version_of(member: Member, session: Any) -> dict[str, Any]:
    """To add to its dump."""
    _, version = member.host.versions.get(id(session), (None, None))
    return {_VERSION: version} if version else {}


def take_version(member: Member, session: Any, stored: dict[str, Any]) -> None:
    """It is kept by identity, since a subclass may compare by value."""
    if _VERSION in stored and isinstance(session, AgentSession):
        versions = member.host.versions
        versions[id(session)] = weakref.ref(session, partial(versions.pop, id(session))), stored[_VERSION]


def count_turn(scope: Scope, member: Member, session: Any) -> None:
    since, turns = version_of(member, session).get(_VERSION, (scope.journal.count, 0))
    take_version(member, session, {_VERSION: [since, turns + 1]})


def _object_of(stored: dict[str, Any]) -> Any:
    return stored.get(_VERSION, [None])[0]


async def latest_copy(scope: Scope, member: Member, key: str, own: dict[str, Any]) -> dict[str, Any]:
    """Agents that have shared it may each have an object of their own by now, which then begins to count."""
    if _VERSION not in own:
        return own
    copies, is_taken = [own], False
    for other in member.host.seats():
        if other.holder is None and key in member.host.sessions_in_the_log(other):
            await scope.before_use(other)
            copies.append(other.unclaimed.get(key, {}))
            is_taken |= _object_of(version_of(member, other.sessions.get(key))) == _object_of(own)
    shared = (one for one in copies if _object_of(one) == _object_of(own))
    latest = max(shared, key=lambda one: one[_VERSION][1])
    return {name: part for name, part in latest.items() if not (is_taken and name == _VERSION)}


def warn_if_displaced(member: Member, key: str, session: Any, stored: dict[str, Any]) -> None:
    if _object_of(version_of(member, session)) not in (None, _object_of(stored)):
        text = (
            f'session "{key}" goes on without the history that {member.name} has logged for it, since '
            "another agent has begun it afresh: after a resume, let one that has had a turn in it run first"
        )
        warnings.warn(text, RuntimeWarning, stacklevel=2)
