"""Agents and teams that a turn builds for itself, and so builds anew after a resume.

Each takes over the name of its like in an earlier turn. As `name#2`, which a resume gives to nobody, it
would run its tools again. No state of theirs is saved, for the next task's would be given it.
"""

from __future__ import annotations

import weakref
from typing import Any

from .host import Host, Seat
from .journal import CURRENT
from .place import Place, Turn


def note_built(kind: type[Host], agent: Any) -> None:
    """An adapter calls it for each agent, team and part of a team that is made while a run is open."""
    place = CURRENT.get()
    if place and place.is_under_way and (host := place.host.beside(kind)) and host.is_past_format_1:
        host.short_lived.built[id(agent)] = agent


class ShortLived:
    def __init__(self) -> None:
        self.built: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._names: list[tuple[Turn, str]] = []

    def attach(self, place: Place, runner: Any, holder: Seat | None) -> Any:
        """As `Host.attach`, for one that is met as it is run."""
        host, turns = place.host, place.turns()
        with place.journal as journal, journal.lock:
            if journal.closed or not turns:
                return host.attach(runner, holder)
            self._take_back_names(place, turns[0])
            new = [
                each for each, _ in host.agents_in(runner) if id(each) in self.built and not host.seat(each)
            ]
            builder = host.log_name(turns[0].agent)
            if builder and not (holder or host.seat(runner)) and self._is_new_throughout(host, runner):
                host.name_after(builder, runner)  # parallel branches of another host begin in any order
            met = host.attach(runner, holder)
            for seat in map(host.seat, new):
                self._names.append((turns[0], seat.name))
                seat.keeps_own_state &= not self._is_new_throughout(host, seat.agent)
            return met

    def _take_back_names(self, place: Place, now: Turn) -> None:
        for turn, name in self._names:
            if turn.precedes(now):
                place.recorder.roster.give_up(name)
        self._names = [(turn, name) for turn, name in self._names if not turn.precedes(now)]

    def _is_new_throughout(self, host: Any, runner: Any) -> bool:
        """A team's state holds that of its parts, which may be older."""
        parts = host.parts_with_state(runner)
        return id(runner) in self.built and all(self._is_new_throughout(host, part) for part in parts)
