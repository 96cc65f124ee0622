"""`Host`, which an adapter implements, and the seat that a run keeps for each agent."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, TypeVar

from ..log.rebuilding import HistoryKey
from ..protocol.errors import LamportError
from ..protocol.messages import Message
from ..protocol.records.base import Record
from . import client_state, nearby
from .journal import CURRENT
from .locks import new_lock
from .recorder import Recorder
from .reply_chain import ReplyChain
from .requests import RequestSeries

SEATS = "_lamport_seats"  # on an agent, so that they go when it does
UNATTACHED = ContextVar("autogen_lamport_unattached", default=False)
_NOTHING: dict[Any, Any] = {}
CLAIMING = new_lock()
_SHARED: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

H = TypeVar("H", bound="Host")


class Profile(NamedTuple):
    """Agents that agree in all of this only repeat each other."""

    instructions: Any
    description: Any
    tools: Any
    model: Any


class Seat:
    """What one run knows of one agent, or of the program around its agents."""

    def __init__(self, host: Host, agent: Any, name: str, holder: Any = None) -> None:
        self.host = host
        self.agent = agent
        self.name = name
        self.holder = holder  # the seat of the team or agent that it is part of
        self.requests: defaultdict[Hashable, RequestSeries] = defaultdict(RequestSeries)
        # One for each memory. It gets the prompt's texts, latest first, and what is quoted there already.
        self.notes: dict[Hashable, Callable[[Iterable[str], str], str]] = {}
        self.last_question: Future[None] | None = None  # done once a pattern has had its answer
        self.named = False  # by the user, rather than found by contact
        self.is_a_helper = False  # known only as part of a tool, which other conversations may have too
        self.has_served_others = False
        self.is_shared = False  # between runs, now or ever before: it may hold other conversations

    def is_serving_others(self) -> bool:
        """Whether the caller is a conversation that no run holds, and only shares a tool with this one."""
        if not self.is_a_helper or ((scope := CURRENT.get()) and scope.host.is_in_force()):
            return False
        is_elsewhere = UNATTACHED.get() or self.host.recorder not in nearby.in_sight()
        self.has_served_others |= is_elsewhere
        return is_elsewhere

    def taken(self, why: str) -> LamportError:
        source = self.host.journal.source
        return LamportError(
            f'the agent "{self.host.own_name(self.agent)}" belongs to another open run ({source}): {why}'
        )


def open_seats(agent: object) -> dict[Host, Seat]:
    seats = getattr(agent, "__dict__", _NOTHING).get(SEATS, _NOTHING)
    # A copy made straight from `__dict__` carries the original's.
    return {host: seat for host, seat in seats.items() if seat.agent is agent and not host.journal.closed}


def seat_of(agent: object) -> Any:
    """In the run of the current scope, or else in the only open run that holds the agent."""
    seats = getattr(agent, "__dict__", _NOTHING).get(SEATS)
    if not seats:
        return None
    scope = CURRENT.get()
    if scope and (seat := seats.get(scope.host)):
        return seat if seat.agent is agent and not scope.journal.closed else None
    held = list(open_seats(agent).values())
    return held[0] if len(held) == 1 else None


class Host:
    """One agent library's part in one run. An adapter overrides the methods up to `reply_chain`."""

    name: ClassVar[str] = "program"
    seat_class: ClassVar[type[Seat]] = Seat
    # Whether its chats lie within another host's call, and the other way round. Older recordings have not.
    joins_other_hosts: ClassVar[bool] = False
    # Whether to cancel its caller's task cancels each turn and call. A replay can then wait for that in them.
    passes_cancellation_on: ClassVar[bool] = False
    begins_steps_anew: ClassVar[bool] = False  # after a resume, from its last saved state

    @staticmethod
    def agents_in(given: object, /) -> list[tuple[Any, Any]]:
        """What an argument of `attach` stands for, itself first. Each comes with what holds it, or None."""
        return []

    @staticmethod
    def own_name(agent: Any, /) -> str:
        return str(getattr(agent, "name", type(agent).__name__))

    @staticmethod
    def require_attachable(agent: Any, /) -> None:
        """Raises `UnsupportedHost` if it lacks something that the adapter relies on."""

    @staticmethod
    def secrets_of(agent: Any, /) -> Iterable[str]:
        return ()

    @staticmethod
    def why_not_shared(agent: Any, /) -> str | None:
        """What keeps it from being in two runs at once, if anything."""
        return None

    @staticmethod
    def sharing_state_with(agent: Any, /) -> Sequence[Any]:
        """Other agents that it cannot be told from."""
        return ()

    @classmethod
    def instrument_classes(cls) -> None:
        """Called for each run that opens."""

    @classmethod
    def restore_classes(cls) -> None:
        """Called once no run is left."""

    def instrument(self, seat: Any, /) -> None:
        """Taps the agent. It is called again whenever the agent is met anew."""

    def uninstrument(self, seat: Any, /) -> None:
        """Called when the last run that holds the agent closes."""

    def clients_of(self, agent: Any) -> Sequence[Any]:
        """Its model client, and those to which that may pass a call on."""
        return ()

    def has_a_model(self, agent: Any) -> bool:
        """Whether, as far as can be told, it asks one for its replies."""
        return True

    def book_usage(self, clients: Sequence[Any], usages: list[Record]) -> None:
        """Counts a call that was not really made, as these clients would have."""

    def caller_of(self, client: Any) -> Seat | None:
        """Whose call it is, if this client is called outside any chat."""
        return self.holder_of(client)

    @staticmethod
    def host_of_stand_in(agent: Any, /) -> Host | None:
        """None for an agent of this process. Raises if it is something that cannot be asked afresh."""
        return None

    async def ask(self, seat: Seat, prompt: str, /) -> str | None:
        """The agent's answer in a fresh context, after any tools. Its own conversations stay as they were."""
        raise NotImplementedError

    @staticmethod
    def profile_of(agent: Any, /) -> Profile | None:
        """None if there is no telling what it does."""
        return None

    def reply_chain(self, name: str) -> ReplyChain | None:
        return None

    # What an adapter may call

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.journal = recorder.journal
        self.top: Any = None  # the scope of code that is in no chat, turn or call
        self.agents: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._seated: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._program: Seat | None = None

    @classmethod
    def among(cls: type[H], recorders: Iterable[Recorder | None]) -> list[H]:
        return [each.hosts[cls.name] for each in recorders if each and cls.name in each.hosts]

    def beside(self, kind: type[H]) -> H | None:
        """The host of that kind in the same run."""
        return next(iter(kind.among([self.recorder])), None)

    @classmethod
    def open_ones(cls: type[H]) -> list[H]:
        return cls.among(nearby.open_runs())

    @classmethod
    def collectors(cls: type[H]) -> list[H]:
        """That of the run with all_agents=True, if there is one."""
        return cls.among(each for each in nearby.taking_all() if each.options.all_agents)

    @classmethod
    def for_a_stranger(cls: type[H]) -> H | None:
        """The one that takes an agent that nobody has attached. A replay does, so that it cannot go live."""
        return next(iter(cls.collectors() or cls.among([nearby.replay_in_force()])), None)

    @classmethod
    def outlived(cls: type[H]) -> list[H]:
        return cls.among(list(nearby.OUTLIVED))

    @property
    def is_open(self) -> bool:
        return not self.journal.closed

    def is_in_force(self) -> bool:
        """As `is_open`, but raises if the run is closed and its chats must not go on without it."""
        if self.journal.closed and self.recorder.is_outlived:
            if self.recorder.outcomes.is_live:
                raise LamportError(
                    "this chat's run has been closed, so its calls would go unguarded: stop it first"
                )
            raise LamportError("this chat's replay has been closed: let the chat end before the replay does")
        return not self.journal.closed

    @property
    def takes_all_chats(self) -> bool:
        """A marked test does, since its agents may be older than its run."""
        return self.recorder.options.all_chats

    @property
    def program(self) -> Seat:
        self._program = self._program or Seat(self, None, self.mention("(program)"))
        return self._program

    def mention(self, name: str) -> str:
        """The log name of somebody who is only a name."""
        with self.journal as journal, journal.lock:
            return name if journal.closed else self.recorder.roster.enrol_name(name)

    def log_name(self, agent: object) -> str | None:
        return self.recorder.roster.find(agent)

    def seat(self, agent: object) -> Any:
        seat = getattr(agent, "__dict__", _NOTHING).get(SEATS, _NOTHING).get(self)
        return seat if seat and seat.agent is agent else None

    def has_held(self, agent: object) -> bool:
        return id(agent) in self._seated

    def seats(self) -> list[Any]:
        return list(filter(None, map(self.seat, list(self.agents.values()))))

    def holder_of(self, client: Any) -> Seat | None:
        holders = (seat for seat in self.seats() for own in self.clients_of(seat.agent)[:1] if own is client)
        return next(holders, None)

    def attach(self, agent: Any, holder: Seat | None = None) -> Any:
        """Attaches it and all that it holds. Gives its seat, or None if the run is closed."""
        with self.journal as journal, journal.lock:
            if journal.closed:
                return None
            found = self.agents_in(agent)
            for each, _ in found:
                self._require_free(each)
            seats = [
                self._seat(each, holder if around is None else self.seat(around)) for each, around in found
            ]
            self._attached(seats)
            return seats[0]

    # The run's own

    @classmethod
    def require_free(cls, agent: Any, counts: Callable[[Host], bool]) -> None:
        """Raises if a run that `counts` has it, and cannot share it."""
        why, taking_all = cls.why_not_shared(agent), cls.among(nearby.taking_all())
        for each in (agent, *cls.sharing_state_with(agent)) if why or taking_all else ():
            for host, seat in open_seats(each).items():
                if counts(host) and host in taking_all:
                    raise seat.taken(
                        "that run takes all agents, as `record` does, so close it or do not attach"
                    )
                if counts(host) and why:
                    raise seat.taken(
                        f"{why}, so it cannot be shared. Close that run first, or build one for each"
                    )

    def _require_free(self, agent: Any) -> None:
        if self.seat(agent) is None:
            self.require_free(agent, lambda host: host is not self)

    def _seat(self, agent: Any, holder: Seat | None) -> Seat:
        self.journal.hide(self.secrets_of(agent))
        seat: Seat | None = self.seat(agent)
        if seat is None:
            self.require_attachable(agent)
            name = self.name_after(holder.name if holder else None, agent)
            seat, self.agents[name] = self._new_seat(agent, name, holder), agent
        self.recorder.roster.keep(seat.name)
        with CLAIMING:  # another run may be tapping it too
            self.instrument(seat)
        return seat

    def name_after(self, holder: str | None, agent: Any) -> str:
        """Unless it has a log name already."""
        own = self.own_name(agent)
        return self.recorder.roster.enrol(agent, self._path_of(own, holder) if holder else None, own)

    def _path_of(self, own: str, holder: str) -> str:
        """An agent that several run keeps its name after a resume, whichever of them is now the first."""
        path, recorder = f"{holder}/{own}", self.recorder
        if not (resumption := recorder.resumption) or path in resumption.agents:
            return path
        earlier = resumption.shared_helpers.get(path)
        return (
            earlier
            if earlier and recorder.outcomes.version > 1 and recorder.roster.is_free(earlier)
            else path
        )

    def _new_seat(self, agent: Any, name: str, holder: Seat | None) -> Seat:
        seat = self.seat_class(self, agent, name, holder)
        with CLAIMING:
            self._require_free(agent)
            self._seated[id(agent)] = agent
            others = {host: each for host, each in vars(agent).get(SEATS, {}).items() if each.agent is agent}
            vars(agent)[SEATS] = others | {self: seat}
            if other := next((each for host, each in others.items() if not host.journal.closed), None):
                other.is_shared, _SHARED[id(agent)] = True, agent  # any more were shared already
            seat.is_shared = id(agent) in _SHARED
        return seat

    def _attached(self, seats: list[Any]) -> None:
        """For what a log that is being resumed holds of them."""

    def release(self) -> None:
        """Ctrl-C may cut it short, so it can be repeated."""
        for seat in filter(None, map(self.seat, list(self._seated.values()))):
            with CLAIMING:
                attributes = vars(seat.agent)
                if others := {host: each for host, each in attributes[SEATS].items() if host is not self}:
                    attributes[SEATS] = others
                else:
                    self.uninstrument(seat)
                    del attributes[SEATS]
        self.top = self._program = None  # both hold this host

    def report_unmatched(self) -> None:
        """Warns of what a resumed log holds for agents that are not there."""

    def settle(self) -> None:
        """Logs the changes to agents that no delivery has shown yet."""

    def settle_chat(self, chat: Any) -> None:
        """The same, for those of a chat that is ending."""

    def restore(self, after_crash: bool) -> None:
        """A replay has passed a resume. New agents are about to take over, or the old ones were cut off."""

    def reload_states(self) -> None:
        """At every resume that a replay passes, since the program may go on with the old agents."""

    def apply_served(self, records: list[Record], histories: dict[HistoryKey, list[Message]]) -> None:
        """Gives the agents what happened within a call that a replay served instead of making."""
        for record in (record for record in records if "usage" in record):
            effects = self.recorder.outcomes.effects_of(record)
            if clients := self.clients_of(self.agents.get(effects.get("holder", record["agent"]) or "")):
                self.book_usage(clients, record["usage"])
                client_state.apply(clients, effects.get("client", {}))
