"""The agents and teams of one run."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from autogen_agentchat.base import ChatAgent, Team
from autogen_core.models import ChatCompletionClient

from ...protocol.errors import UnsupportedHost
from ...protocol.records.base import Record
from ...protocol.rules.corrections import Evidence
from ...run.recorder import Recorder
from ..shared import client_state
from ..shared.open_sessions import OpenSessions
from ..shared.patching import Taps
from ..shared.scope import Scope, innermost
from ..shared.secrets import secrets_in
from ..shared.session import Actor, BaseSession
from .usage import book_usage

_MEMBER = "_lamport_member"
_TAPS = "_lamport_taps"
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
        self.was_stopped = False
        self.cut_short: Member | None = None  # the team within it whose turn a stop has just ended early
        self.is_a_helper = parent is not None and (
            parent.is_a_helper or not _is_part_of(runner, parent.runner)
        )
        self.keeps_own_state = parent is None or id(runner) in parent._saved_apart
        # Its `save_state` leaves its tools out, and may those that a custom agent keeps for itself.
        self._saved_apart: dict[int, Any] = {
            id(held): held for held in (*_tools_of(runner), *_kept_by(runner))
        }


class Session(BaseSession):
    def __init__(self, recorder: Recorder, wrap_clients: Callable[[Any], None]) -> None:
        super().__init__(recorder)
        self.sends: dict[str, Record] = {}  # by `ref`, which survives `save_state`
        self.placeholders: set[str] = set()
        self.from_the_bus: set[str] = set()  # the IDs of the messages that served agents are answering
        self._wrap_clients = wrap_clients
        self._runners: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._tapped: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        if recorder.resumption:
            self.restore(after_crash=False)

    def restore(self, after_crash: bool) -> None:
        self.sends |= self.recorder.resumption.published if self.recorder.resumption else {}
        self._drop_calls_of_cut_turns()
        for member in filter(None, map(member_of, self.runners() if after_crash else ())):
            if member.keeper:
                member.keeper.start_over()

    def apply_served(self, records: list[Record], histories: object) -> None:
        for record, effects in self.model_results_in(records):
            if clients := clients_of(client_of(self._runners.get(effects.get("holder") or ""))):
                book_usage(clients, record["usage"][-1])
                client_state.apply(clients, effects.get("client", {}))

    def tap(self, runner: Any) -> None:
        """Its own methods put the class's wrappers back, should another library have taken them away."""
        if _TAPS not in vars(runner):
            vars(runner)[_TAPS] = taps = Taps(runner, _as_unattached)
            for name in ("run", "run_stream", "on_messages", "on_messages_stream"):
                taps.add(name)
        self._tapped[id(runner)] = runner

    def holder_of(self, client: Any) -> Actor | None:
        held = (value for runner in self.runners() for value in list(vars(runner).values()))
        clients = (each for value in held if hasattr(type(value), "create") for each in clients_of(value))
        return self.program if any(each is client for each in clients) else None

    def _drop_calls_of_cut_turns(self) -> None:
        """Such a turn begins anew from the saved state, so no history holds its calls."""
        with self.journal as journal, journal.lock:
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
        self.recorder.roster.keep(member.name)
        self.journal.hide(secrets_of(runner))
        self._wrap_clients(runner)
        self.tap(runner)
        for inner in _held_by(runner):
            self.adopt(inner, member)
        # Otherwise these are met when they first run, by when the program may have reset them.
        resumed = self.recorder.resumption.agents if self.recorder.resumption else {}
        for inner in _kept_by(runner) if resumed else ():
            if member_of(inner) is None and f"{member.name}/{inner.name}" in resumed:
                self.adopt(inner, member)
        return member

    def add_stand_in(self, runner: Any) -> None:
        name = self.recorder.roster.alias(runner, runner.name)
        member = runner.__dict__[_MEMBER] = Member(self, runner, name, None)
        member.stands_in, member.keeps_own_state = True, False

    def runners(self) -> list[Any]:
        return list(self._runners.values())

    def release(self) -> None:
        for runner in list(self._tapped.values()):
            attributes = vars(runner)
            if (member := attributes.get(_MEMBER)) is None or member.session is self:
                attributes.pop(_MEMBER, None)
                if taps := attributes.get(_TAPS):
                    taps.remove()
                    del attributes[_TAPS]


def _as_unattached(state: dict[str, Any]) -> None:
    state.pop(_MEMBER, None)
    state.pop(_TAPS, None)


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
        return None if member.is_serving_others() else member
    inner = next((one for one in map(member_of, everyone_in(runner)) if one and not one.is_a_helper), None)
    session = (
        session or (inner and inner.session) or next(iter(SESSIONS.collectors), None) or SESSIONS.replaying()
    )
    if session is None:
        return None
    with session.journal as journal, journal.lock:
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


def _is_part_of(runner: Any, whole: Any) -> bool:
    return any(runner is held for held in _held_by(whole)) and all(runner is not t for t in _tools_of(whole))


def _kept_by(runner: Any) -> list[Any]:
    """The agents and teams in its attributes that the host knows nothing of."""
    if type(runner).__module__.startswith("autogen_agentchat"):
        return []
    values = [
        each
        for value in list(vars(runner).values())
        for each in (
            value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        )
    ]
    known = {id(held) for held in (runner, *_held_by(runner))}
    return [value for value in values if isinstance(value, (ChatAgent, Team)) and id(value) not in known]


def client_of(runner: Any) -> Any:
    return getattr(runner, "_model_client", None)


def clients_of(client: Any) -> list[Any]:
    """It, and those that it wraps, as a cache does."""
    clients = [] if client is None else [client]
    for outer in clients:
        parts = getattr(outer, "__dict__", {}).values()
        clients += [part for part in parts if isinstance(part, ChatCompletionClient) and part not in clients]
    return clients


def _tools_of(runner: Any) -> list[Any]:
    """The agents and teams that it has as tools."""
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
    """A custom agent keeps its client under a name of its own."""
    for value in list(vars(runner).values()):
        for client in clients_of(value) if hasattr(type(value), "create") else ():
            yield from secrets_of_client(client)


def secrets_of_client(client: Any) -> Iterator[str]:
    """Its SDK may have taken the key from the environment."""
    key = getattr(getattr(client, "_client", None), "api_key", None)
    yield from secrets_in(getattr(client, "_raw_config", None))
    yield from [key] if isinstance(key, str) else ()
