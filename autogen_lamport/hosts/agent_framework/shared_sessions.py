"""Lone agents may share a session, and each saves a copy of it. A resume needs the latest.

So a copy says which object it is of, and how many turns each agent has had in it. One that the program has
filled itself is the program's to load, and says neither.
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


def begin_to_count(member: Member, session: Any) -> None:
    """The object goes by a fraction, since `redact` could make two texts or integers the same."""
    if not version_of(member, session):
        take_version(member, session, {_VERSION: {"object": member.host.random.random(), "turns": {}}})


def count_turn(member: Member, session: Any) -> None:
    if version := version_of(member, session).get(_VERSION):
        turns = version["turns"] | {member.name: version["turns"].get(member.name, 0) + 1}
        take_version(member, session, {_VERSION: version | {"turns": turns}})


def is_begun_by_others(member: Member, session: Any) -> bool:
    turns = version_of(member, session).get(_VERSION, {}).get("turns")
    return bool(turns) and member.name not in turns


def has_gone_on(member: Member, session: Any, stored: dict[str, Any]) -> bool:
    """Whether others have had turns in it since this copy was saved."""
    now = version_of(member, session)
    return _goes_on_from(now, stored) and not _goes_on_from(stored, now)


def _object_of(stored: dict[str, Any]) -> Any:
    return stored.get(_VERSION, {}).get("object")


def _goes_on_from(later: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """Runs that each had only one of the agents have gone separate ways."""
    return _object_of(later) == _object_of(earlier) is not None and all(
        later[_VERSION]["turns"].get(name, 0) >= count for name, count in earlier[_VERSION]["turns"].items()
    )


async def latest_copy(scope: Scope, member: Member, key: str, own: dict[str, Any]) -> dict[str, Any]:
    """Agents that have shared it may each have an object of their own by now. The second gets no version."""
    latest, is_taken = own, False
    for other in member.host.seats() if _object_of(own) is not None else ():
        if other.holder is None and key in member.host.sessions_in_the_log(other):
            await scope.before_use(other)
            copy = other.unclaimed.get(key, {})
            latest = copy if _goes_on_from(copy, latest) else latest
            is_taken |= _object_of(version_of(member, other.sessions.get(key))) == _object_of(own)
    return {name: part for name, part in latest.items() if not (is_taken and name == _VERSION)}


def warn_if_displaced(member: Member, key: str, session: Any, stored: dict[str, Any]) -> None:
    if _object_of(version_of(member, session)) not in (None, _object_of(stored)):
        text = (
            f'session "{key}" goes on without the history that {member.name} has logged for it, since '
            "another agent has begun it afresh: after a resume, let one that has had a turn in it run first"
        )
        warnings.warn(text, RuntimeWarning, stacklevel=2)
