"""The agents and teams of one run."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from autogen_agentchat.base import ChatAgent, Team

from ...protocol.corrections import Evidence
from ...protocol.errors import UnsupportedHost
from ...protocol.records import Record
from ...run.recorder import Recorder
from ..shared.open_sessions import OpenSessions
from ..shared.scope import Scope, innermost
from ..shared.secrets import secrets_in
from ..shared.session import Actor, BaseSession

_MEMBER = "_lamport_member"
# No public hook shows who receives what, or lets a team be ended between two speakers.
_OF_A_TEAM = ("_participants", "_runtime", "_team_id", "_group_chat_manager_topic_type", "_initialized")


class Member(Actor):
    """An agent or a team. Its log name is its path."""

    session: Session

    def __init__(self, session: Session, runner: Any, name: str, parent: Member | None) -> None:
        super().__init__(session, name)
        self.runner = runner
        self.parent = parent
        self.stands_in = False  # for an agent of another process
        self.named = False  # by the user, rather than found by contact
        self.scope: Scope | None = None  # a team's, while it runs
        self.task: list[Any] = []
        self.keeper: Any = None
        self.keeps_own_state = parent is None or any(runner is held for held in _tools_of(parent.runner))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of its agent is not attached


class Session(BaseSession):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.sends: dict[str, Record] = {}  # by `ref`, which survives `save_state`
        self.placeholders: set[str] = set()
        self.from_the_bus: set[str] = set()  # the IDs of the messages that served agents are answering
        self._runners: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        if recorder.resumption:
            self.sends = recorder.resumption.published
            self._drop_calls_of_cut_turns()

    def _drop_calls_of_cut_turns(self) -> None:
        """Such a turn begins anew from the saved state, so no history holds its calls."""
        with self.journal as journal:
            for between in list(journal.rules.tool_calls.unanswered(None)):
                for name in between - {None} if None in between else ():
                    self.guard.reconcile(None, str(name), Evidence(()), gate=True)

    def adopt(self, runner: Any, parent: Member | None = None) -> Member:
        member = member_of(runner)
        if member and member.session is not self:
            raise member.session.taken(runner.name)
        if member is None:
            require_attachable(runner)
            path = f"{parent.name}/{runner.name}" if parent else None
            member = runner.__dict__[_MEMBER] = Member(
                self, runner, self.recorder.roster.enrol(runner, path), parent
            )
            self._runners[member.name] = runner
        self.journal.masks.hide(secrets_of(runner))
        for inner in _held_by(runner):
            self.adopt(inner, member)
        return member

    def add_stand_in(self, runner: Any) -> None:
        name = self.recorder.roster.alias(runner, runner.name)
        member = runner.__dict__[_MEMBER] = Member(self, runner, name, None)
        member.stands_in, member.keeps_own_state = True, False

    def runners(self) -> list[Any]:
        return list(self._runners.values())

    def release(self) -> None:
        for runner in self.runners():
            if (member := runner.__dict__.get(_MEMBER)) and member.session is self:
                del runner.__dict__[_MEMBER]


SESSIONS: OpenSessions[Session] = OpenSessions()


def member_of(runner: object) -> Member | None:
    member: Member | None = getattr(runner, "__dict__", {}).get(_MEMBER)
    return member if member and member.runner is runner and member.session.is_open else None


def meet(runner: Any) -> Member | None:
    """Its member. It is attached now if it is run from within a run, or while one takes all agents."""
    member, scope = member_of(runner), innermost()
    session = scope.session if scope and isinstance(scope.session, Session) else None
    if member:
        if session and session is not member.session and not member.named:
            raise member.session.taken(runner.name)
        return member
    inner = next(filter(None, map(member_of, everyone_in(runner))), None)
    session = (
        session or (inner and inner.session) or next(iter(SESSIONS.collectors), None) or SESSIONS.replaying()
    )
    if session is None:
        return None
    with session.journal:
        return session.adopt(runner, member_of(scope.turn.agent) if scope and scope.turn else None)


def everyone_in(runner: Any) -> list[Any]:
    """It and all that it holds, or nothing if it is no agent or team."""
    if not isinstance(runner, (ChatAgent, Team)):
        return []
    return [runner, *(each for inner in _held_by(runner) for each in everyone_in(inner))]


def _held_by(runner: Any) -> Iterator[Any]:
    held = [
        *getattr(runner, "_participants", ()),
        getattr(runner, "_team", None),
        getattr(runner, "_wrapped_agent", None),
    ]
    held += _tools_of(runner)
    return (inner for inner in held if isinstance(inner, (ChatAgent, Team)) and inner is not runner)


def _tools_of(runner: Any) -> list[Any]:
    """The agents and teams that it has as tools. Its `save_state` leaves them out."""
    benches = getattr(runner, "_workbench", None)
    tools = (
        [tool for bench in benches for tool in getattr(bench, "_tools", ())]
        if isinstance(benches, list)
        else []
    )
    return [getattr(tool, "_task_runner", None) for tool in tools]


def require_attachable(runner: Any) -> None:
    if isinstance(runner, Team) and not all(hasattr(runner, name) for name in _OF_A_TEAM):
        raise UnsupportedHost(f"this {type(runner).__name__} is no BaseGroupChat: attach its agents instead")


def secrets_of(runner: Any) -> Iterator[str]:
    client = getattr(runner, "_model_client", None)
    for each in (client, getattr(client, "client", None)):  # a cache holds the real one
        yield from secrets_in(getattr(each, "_raw_config", None))
