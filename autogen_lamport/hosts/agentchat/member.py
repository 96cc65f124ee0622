"""What a run knows of an agent or a team."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..port import Host, PublishingSeat, Scope, innermost, scope_in, seat_of
from ..shared.patching import ClassPatches
from .internals import everyone_in, is_part_of, kept_by, tools_of

PATCHES = ClassPatches()
ONE_CONTEXT = "in AgentChat an agent or a team has one context for all its conversations"


class Member(PublishingSeat):
    """Its log name is its path."""

    host: Any

    def __init__(self, host: Host, agent: Any, name: str, holder: Member | None = None) -> None:
        super().__init__(host, agent, name, holder)
        self.scope: Scope | None = None  # a team's, while it runs
        self.task: list[Any] = []  # until its first speaker is chosen
        self.undelivered: list[Any] = []
        self.unread: list[Any] = []  # what its team had for it, when a stop kept its turn from beginning
        self.is_served = False  # in the turn at hand, to a stand-in
        self.reader: Any = None
        self.unmatched: dict[str, Any] = {}  # the states of members that a team no longer has
        self.was_stopped = False
        self.was_cut_off = False  # a team, by an error of ours
        self.counted_from: int | None = None  # where in its thread a team's termination condition began
        self.passed_over: list[dict[str, int]] = []  # the turns since then that it was not given
        self.is_uncounted = False  # its state has been loaded, and its condition knows nothing of that
        self.goes_on = False  # it has no task, and is yet to choose its first speaker
        self.cut_short: Member | None = None  # the member whose turn a stop has just ended early
        self.is_a_helper = holder is not None and (holder.is_a_helper or not is_part_of(agent, holder.agent))
        self.keeps_own_state = holder is None or id(agent) in holder._saved_apart
        # Its `save_state` leaves its tools out, and may those that a custom agent keeps for itself.
        self._saved_apart: dict[int, Any] = {id(held): held for held in (*tools_of(agent), *kept_by(agent))}


member_of: Callable[[object], Member | None] = seat_of


class AgentChatHost(Host):
    """By which the wrappers find the open runs. `Adapter` is the rest."""

    name = "agentchat"
    seat_class = Member

    @staticmethod
    def why_not_shared(agent: Any) -> str:
        return ONE_CONTEXT


def _first_member_of(runner: Any) -> Member | None:
    members = (member_of(each) for each, _ in everyone_in(runner))
    return next((one for one in members if one and not one.is_a_helper), None)


def note_replaced_stranger(runner: Any) -> None:
    """The program resets or loads it. To attach it now would change the order by which names are given."""
    hosts: list[Any] = [inner.host] if (inner := _first_member_of(runner)) else AgentChatHost.collectors()
    for host in hosts:
        if host.goes_on_from_the_log and host.is_past_format_1:
            host.replaced[id(runner)] = runner


def meet(runner: Any, task: Any = None) -> Member | None:
    """Its member. It is attached now if it is run from within a run, or while one takes all agents."""
    member, scope = member_of(runner), innermost()
    host = scope.host if scope and isinstance(scope.host, AgentChatHost) else None
    beside = scope.host.beside(AgentChatHost) if scope and scope.host.joins_other_hosts else None
    if member:
        if (host or beside) not in (None, member.host) and not member.named:
            raise member.taken(f"{ONE_CONTEXT}, so it cannot be shared. Build one for each run")
        return None if member.is_serving_others() else member
    inner = _first_member_of(runner)
    holder = member_of(scope.turn.agent) if host and scope and scope.turn else None
    host = host or (inner.host if inner else beside or AgentChatHost.for_a_stranger())
    met = _attached(host, runner, holder, task) if host else None
    if met and host is beside:
        met.is_a_helper = True
    return met


def _attached(host: Any, runner: Any, holder: Member | None, task: Any) -> Member | None:
    last = task[-1] if task and isinstance(task, (list, tuple)) else task
    met: Member | None = (scope := scope_in(host)).meet(runner, holder, getattr(last, "content", last))
    if met and host.replaced.pop(id(runner), None) is not None and holder is None:
        scope.note_replaced_state(met)
        scope.before_reset(met)
    return met
