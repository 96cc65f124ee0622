"""Agents and teams that a turn builds for itself, and so builds anew after a resume.

Each takes over the name of its like in an earlier turn, or a long run would have names without end. No state
of theirs is saved, for the next task's would be given it.
"""

from __future__ import annotations

import weakref
from typing import Any

from .host import Host, Seat
from .journal import CURRENT
from .place import Place, Turn

_ById = weakref.WeakValueDictionary[int, Any]
_OF_ANY_RUN = _ById()  # one that the program has cached must not count as lasting in the next run


def note_built(kind: type[Host], agent: Any) -> None:
    """An adapter calls it for each agent, team and part of a team that is made while a run is open."""
    if (place := CURRENT.get()) and place.is_under_way and (host := place.host.beside(kind)):
        host.short_lived.built[id(agent)] = agent


class ShortLived:
    def __init__(self) -> None:
        self.built = _ById()
        self._users: dict[str, list[Turn]] = {}  # of each name that one of them has

    def _is_built(self, agent: Any) -> bool:
        return id(agent) in self.built or id(agent) in _OF_ANY_RUN

    def attach(self, place: Place, runner: Any, holder: Seat | None, task: object) -> Any:
        """As `Host.attach`, for one that is met as it is run."""
        host, turns = place.host, place.turns()
        with place.journal as journal, journal.lock:
            if journal.closed or not (turns and host.is_past_format_1):
                return host.attach(runner, holder)
            new = [each for each, _ in host.agents_in(runner) if self._is_built(each) and not host.seat(each)]
            if not host.seat(runner):
                self._give_up_names(place)
                is_built = self._is_built(runner)
                if builder := holder.name if holder else is_built and host.log_name(turns[0].agent):
                    _name(place, runner, builder, task, is_built)
            met = host.attach(runner, holder)
            for seat in map(host.seat, new):
                seat.is_short_lived, seat.keeps_own_state = True, False
                _OF_ANY_RUN[id(seat.agent)], self._users[seat.name] = seat.agent, []
            self.use(place, runner, task)
            return met

    def use(self, place: Place, runner: Any, task: object) -> None:
        """If the program has kept it past the loss of its name, it is named anew."""
        host, turns = place.host, place.turns()
        with place.journal as journal, journal.lock:
            for each, around in host.agents_in(runner) if turns and not journal.closed else ():
                if not ((seat := host.seat(each)) and seat.is_short_lived):
                    continue
                if seat.name not in self._users or host.agents.get(seat.name) is not each:
                    self._give_up_names(place)
                    builder = seat.name.rpartition(f"/{host.own_name(each)}")[0]
                    place.recorder.roster.forget(each)
                    seat.name = _name(place, each, host.log_name(around) or builder, task, is_built=True)
                    host.agents[seat.name] = each
                    seat.requests.clear()
                others = (one for one in self._users.get(seat.name, ()) if one is not turns[0])
                self._users[seat.name] = [turns[0], *(one for one in others if not one.is_over)]

    def _give_up_names(self, place: Place) -> None:
        now = place.turns()[0]
        for name, users in list(self._users.items()):
            if users and all(turn.precedes(now) for turn in users):
                del self._users[name]
                place.recorder.roster.give_up(name)


def _name(place: Place, runner: Any, builder: str, task: object, is_built: bool) -> str:
    """In a step that begins anew it needs the suffix that its like had, or its tools would run again."""
    host, roster, resumption = place.host, place.recorder.roster, place.recorder.resumption
    path = f"{builder}/{(own := host.own_name(runner))}"
    if resumption and (is_built or not resumption.had_state_within(path)):
        text = place.journal.masks.clean(task) if isinstance(task, str) else None
        tasks = resumption.cut_off_tasks
        if name := tasks.take(path, place.session, text, resumption.bodies, roster.is_free):
            roster.enrol(runner, name, own)
    return str(host.name_after(builder, runner))
