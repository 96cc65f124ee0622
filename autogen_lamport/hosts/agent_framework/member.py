"""What a run knows of a workflow, an executor or an agent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agent_framework import Executor, Message, Workflow

from ..port import Host, Part, PublishingSeat, innermost, run_for, scope_in, seat_of
from ..shared.dumps import Dumps, StateDumps
from ..shared.patching import ClassPatches
from .internals import everyone_in, is_an_orchestrator, is_the_programs, parts_of

PATCHES = ClassPatches()
Owner = tuple[str | None, str]


class Member(PublishingSeat):
    """Its log name is its path."""

    host: Any

    def __init__(self, host: Host, agent: Any, name: str, holder: Member | None = None) -> None:
        super().__init__(host, agent, name, holder)
        is_a_part = holder is not None and any(part is agent for part in parts_of(holder.agent))
        self.is_a_helper = holder is not None and (holder.is_a_helper or not is_a_part)
        # That of one within another is saved with the other's, or a crash could undo only one of them.
        is_nested = is_a_part and holder and holder.holder and isinstance(holder.holder.agent, Workflow)
        is_apart = not is_nested or self.host.has_state_in_the_log(name)
        self.keeps_own_state = holder is None or (isinstance(agent, Workflow) and is_apart)
        self.is_an_orchestrator = is_an_orchestrator(agent)
        self.is_the_programs = is_the_programs(agent)
        self.last_ref: str | None = None  # of what it has last said or been given
        self.was_cut_off = False  # a workflow, by a stop or a crash
        self.broadcasts: list[Any] | None = None  # those on their way then, until a new task is sent
        self.untold_requests: Sequence[str] = ()  # the IDs of an earlier process's, until they are emitted
        self.is_set_aside = False  # while it answers a question of a pattern
        self.lost_payload: str | None = None  # the class of one that was on its way, and is not restored
        self.prompts: Dumps | None = None
        self.sessions: dict[str, Any] = {}  # a lone agent's
        self.tasks: dict[str, list[Any]] = {}  # by session: one under way that is more than a user's texts
        self.unsaved: set[str] = set()  # those of them whose last run has not ended well
        self.last_read: dict[str, Any] = {}  # the dump that the log holds of each, or None
        self.executors: dict[str, Any] = {}  # a workflow's, by their names in the log
        self.nested: dict[str, Member] = {}  # the workflows that are saved with it
        self.lists: dict[Owner, dict[str, StateDumps]] = {}  # the conversations in its state
        self.seen: dict[Owner, tuple[Any, Part]] = {}  # each part as it was when last read, and its dump
        self.acted: set[str] = set()  # the IDs of the executors that have done more than collect since
        self.kept_for_later: dict[str, int] = {}  # how many messages each agent's executor has between turns
        self.unclaimed: dict[str, Any] = {}  # the logged states of sessions or executors that are not here

    def __deepcopy__(self, memo: object) -> Member:
        return self


class FrameworkHost(Host):
    """By which the wrappers find the open runs. `Adapter` is the rest."""

    name = "agent_framework"
    seat_class = Member
    joins_other_hosts = passes_cancellation_on = True

    @staticmethod
    def why_not_shared(party: Any) -> str | None:
        """An agent keeps its conversations in sessions."""
        is_stateful = isinstance(party, (Workflow, Executor))
        return "a workflow and its executors hold one conversation" if is_stateful else None

    @property
    def only_stops_clients(self) -> bool:
        """A replay has every host, though its recording had only those of its agents."""
        return not (self.agents or self.takes_all_chats or self in self.collectors())

    def __deepcopy__(self, memo: object) -> FrameworkHost:
        return self


def meet(runner: Any, task: Any = None) -> Member | None:
    """Its member. It is attached now if it is run from within a run, or while one takes all agents."""
    scope = innermost()
    parties = [each for each, _ in everyone_in(runner)] if isinstance(runner, Workflow) else [runner]
    host, beside = run_for(FrameworkHost, *parties), scope and scope.host.beside(FrameworkHost)
    if not host and beside and beside.only_stops_clients:
        return None
    if not (host := host or beside or FrameworkHost.for_a_stranger()):
        return None
    holder = seat_of(scope.turn.agent) if scope and scope.turn and scope.host is host else None
    member: Member | None = host.seat(runner)
    if member and not isinstance(runner, Workflow):
        return member
    last = task[-1] if task and isinstance(task, (list, tuple)) else task
    met: Member | None = scope_in(host).meet(runner, holder, last.text if isinstance(last, Message) else last)
    return met
