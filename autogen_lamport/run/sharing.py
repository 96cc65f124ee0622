"""Which run an agent is acting in, of all that hold it. Where that leaves two, nobody guesses."""

from __future__ import annotations

from typing import Any

from ..protocol.errors import LamportError
from . import nearby
from .host import UNATTACHED, Host, Seat, open_seats
from .scope import Scope, current_scope, innermost, scope_in

_Seats = dict[Host, Seat]


def run_for(kind: type[Host], *parties: Any) -> Any:
    """The host that these agents meet in, which may not hold them all yet. None if no run holds any."""
    scope = innermost()
    held = [seats for party in parties if (seats := _seats_at_hand(party))]
    if not held:
        return None
    common = [host for host in min(held, key=len) if all(host in seats for seats in held)]
    if scope and kind.joins_other_hosts and (beside := scope.host.beside(kind)):
        scope = scope_in(beside)
    if scope and isinstance(scope.host, kind):
        return _from_within(scope, held, common)
    blocks = kind.among(nearby.entered())
    if not common:
        return _between_runs(kind, held)
    if block := next((host for host in blocks if host in common), None):
        return block
    if blocks and not any(nearby.is_near(host.recorder) for host in common):
        return blocks[0]  # those that hold it are other conversations
    near = common if len(common) == 1 else [host for host in kind.among(nearby.around()) if host in common]
    if len(near) != 1:
        name = kind.own_name(held[0][common[0]].agent)
        raise LamportError(
            f'the agent "{name}" is in several open runs, and this could be any: '
            "use it within its run's `with` block, in the task or thread that has entered that, "
            "or with an agent that only that run has"
        )
    return near[0]


def _seats_at_hand(agent: Any) -> _Seats:
    seats, scope = open_seats(agent), current_scope()
    if scope and scope.journal.closed and scope.is_under_way and scope.host.has_held(agent):
        # Its run was closed in mid-chat, and the rest of that chat is no other conversation's business.
        return {
            host: seat for host, seat in seats.items() if nearby.began_within(host.recorder, scope.recorder)
        }
    is_elsewhere = UNATTACHED.get() and scope is None
    return {
        host: seat
        for host, seat in seats.items()
        if not ((seat.is_a_helper and seat.is_serving_others()) or (seat.is_shared and is_elsewhere))
    }


def _from_within(scope: Scope, held: list[_Seats], common: list[Host]) -> Any:
    """They join the chat's run, unless they were given to one that it has opened, or to the program's."""
    if scope.host in common:
        return scope.host
    given = [host for host in common if any(seats[host].named for seats in held)]
    inner = [host for host in given if nearby.began_within(host.recorder, scope.recorder)]
    if not inner and len(given) == 1 and not any(scope.host in seats for seats in held):
        inner = [host for host in given if nearby.is_near(host.recorder)]
    entered = [host for host in scope.host.among(nearby.entered()) if host in inner]
    return entered[0] if entered else inner[0] if len(inner) == 1 else scope.host


def _between_runs(kind: type[Host], held: list[_Seats]) -> Host:
    """No run holds them all. One of them may have only one run, or the caller only one of theirs."""
    own = list(dict.fromkeys(host for seats in held if len(seats) == 1 for host in seats))
    near = [host for host in kind.among(nearby.around()) if any(host in seats for seats in held)]
    for hosts in (own, near):
        if len(hosts) == 1:
            return hosts[0]
    raise next(iter(held[-1].values())).taken("to share it, give it to each run's attach()")
