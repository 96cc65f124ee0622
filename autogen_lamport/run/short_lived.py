"""Agents and teams that a turn builds for itself, and so builds anew after a resume.

Each takes over the name of its like in an earlier turn, or a long run would have names without end. No state
of theirs is saved, for the next task's would be given it.
"""

from __future__ import annotations

import weakref
from typing import Any

from .host import Seat
from .journal import CURRENT
from .place import Place, Turn

# Of all runs: one that the program has cached must not count as another kind in the next.
_BUILT: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note_built(agent: Any) -> None:
    """An adapter calls it for each agent, team and part of a team that is made while a run is open."""
    if (place := CURRENT.get()) and place.is_under_way:
        _BUILT[id(agent)] = agent


class ShortLived:
    def __init__(self) -> None:
        self._used_by: dict[str, Turn] = {}  # each of their names

    def attach(self, place: Place, runner: Any, holder: Seat | None, task: object) -> Any:
        """As `Host.attach`, for one that is met as it is run."""
        host, turns = place.host, place.turns()
        with place.journal as journal, journal.lock:
            if journal.closed or not (turns and host.is_past_format_1):
                return host.attach(runner, holder)
            self._give_up_names(place, turns[0])
            new = [each for each, _ in host.agents_in(runner) if id(each) in _BUILT and not host.seat(each)]
            is_built = id(runner) in _BUILT
            builder = holder.name if holder else host.log_name(turns[0].agent) if is_built else None
            if builder and not host.seat(runner):
                _name(place, runner, builder, task, is_built)
            met = host.attach(runner, holder)
            for seat in map(host.seat, new):
                seat.is_short_lived, seat.keeps_own_state = True, False
            self.keep_names(place, runner)
            return met

    def keep_names(self, place: Place, runner: Any) -> None:
        """For as long as the turn at hand lasts. The program may have kept it from an earlier one."""
        seats = (place.host.seat(each) for each, _ in place.host.agents_in(runner))
        with place.journal as journal, journal.lock:
            for name in (seat.name for seat in seats if seat and seat.is_short_lived):
                if (turns := place.turns()) and (name not in self._used_by or self._used_by[name].is_over):
                    self._used_by[name] = turns[0]
                    place.recorder.roster.take_back(name)

    def _give_up_names(self, place: Place, now: Turn) -> None:
        for name in [name for name, turn in self._used_by.items() if turn.precedes(now)]:
            del self._used_by[name]
            place.recorder.roster.give_up(name)


def _name(place: Place, runner: Any, builder: str, task: object, is_built: bool) -> None:
    """In a step that begins anew it needs the suffix that its like had, or its tools would run again."""
    host, roster, resumption = place.host, place.recorder.roster, place.recorder.resumption
    path = f"{builder}/{(own := host.own_name(runner))}"
    if resumption and (is_built or not host.has_state_in_the_log(path)):
        text = place.journal.masks.clean(task) if isinstance(task, str) else None
        if name := resumption.cut_off_tasks.take(
            path, place.session, text, resumption.bodies, roster.is_free
        ):
            roster.enrol(runner, name, own)
    host.name_after(builder, runner)
