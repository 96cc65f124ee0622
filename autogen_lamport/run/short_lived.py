"""Agents and teams that a turn builds for itself, and so builds anew after a resume.

No state of theirs is saved, for the next task's would be given it. A step that begins anew gives them the
names that their likes had in it, suffix and all, or their tools would run again. One that its builder has
in an attribute may last, so the agents that are its tools are saved, as in the release that wrote format 1.
"""

from __future__ import annotations

import weakref
from collections import Counter
from typing import Any

from ..log.compare import own_name
from .host import Host, Seat
from .journal import CURRENT
from .place import Place

# One that the program has cached must not count as lasting in the next run.
_OF_ANY_RUN: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_built(kind: type[Host], agent: Any) -> None:
    """An adapter calls it for each agent, team and part of a team that is made while a run is open."""
    if (place := CURRENT.get()) and place.is_under_way and (host := place.host.beside(kind)):
        host.built_in_a_chat[id(agent)] = agent


def attach_as_met(place: Place, runner: Any, holder: Seat | None, task: object) -> Any:
    host, turns = place.host, place.turns()
    with place.journal as journal, journal.lock:
        if journal.closed or host.seat(runner) or not (turns and host.is_past_format_1):
            return host.attach(runner, holder)
        new = [(each, around) for each, around in host.agents_in(runner) if not host.seat(each)]
        built = [each for each, _ in new if _is_built(host, each)]
        if holder:
            _name(place, runner, holder.name, task)
        elif _is_built(host, runner):  # by a turn of another host
            _name(place, runner, host.log_name(turns[0].agent), task)
        if team := host.log_name(runner):
            _name_members(place, team, new[1:])
        met = host.attach(runner, holder)
        is_kept = any(runner is kept for turn in turns for kept in host.may_hold(turn.agent))
        for each in built:
            _OF_ANY_RUN[id(each)] = each
            host.seat(each).keeps_own_state &= is_kept and each is not runner
        return met


def _is_built(host: Any, agent: Any) -> bool:
    return id(agent) in host.built_in_a_chat or id(agent) in _OF_ANY_RUN


def _name_members(place: Place, team: str, members: list[tuple[Any, Any]]) -> None:
    """One that outlasts the teams that are built around it was named after the first of them."""
    host = place.host
    namesakes = Counter((id(around), host.own_name(member)) for member, around in members)
    for member, around in members:
        if namesakes[id(around), host.own_name(member)] == 1:
            _name(place, member, host.log_name(around), None, team)
        else:
            host.name_after(host.log_name(around), member)


def _name(place: Place, agent: Any, owner: str | None, task: object, team: str | None = None) -> None:
    """One with a state in the log keeps to the order of attaching, by which that state is found."""
    host, roster, resumption = place.host, place.recorder.roster, place.recorder.resumption
    path = f"{owner}/{(own := host.own_name(agent))}"

    def may_be(name: str) -> bool:
        is_alike = own_name(name) == own_name(path) and (team is not None or name.startswith(path))
        return is_alike and roster.is_free(name)

    if resumption and (_is_built(host, agent) or not resumption.had_state_within(path)):
        text = place.journal.masks.clean(task) if isinstance(task, str) else None
        if name := resumption.cut_off_tasks.take(may_be, place.session, team, text, resumption.bodies):
            roster.enrol(agent, name, own)
    host.name_after(owner, agent)
