"""Two agents have one history with each other, which is one conversation's at a time.

Each function takes the two agents' seats in one run.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..protocol.errors import LamportError
from .host import CLAIMING, Host


@dataclass(eq=False, slots=True)
class Use:
    host: weakref.ref[Host]
    run_id: str  # which a resume keeps
    chats: int = 0  # under way
    first_message: object = None  # of the history, as its last chat left it
    is_over: bool = False  # since another run has taken the history over


# The latest of each agent with each peer.
_USES: weakref.WeakKeyDictionary[Any, weakref.WeakKeyDictionary[Any, Use]] = weakref.WeakKeyDictionary()


def _last_use(seat: Any, peer: Any) -> Use | None:
    return _USES.get(seat.agent, {}).get(peer.agent) if peer else None


def is_another_conversations(seat: Any, peer: Any) -> bool:
    use = _last_use(seat, peer)
    return use is not None and use.run_id != seat.host.recorder.run_id


def is_with_a_namesake(seat: Any, peer: Any) -> bool:
    """In a replay past a resume, a new object may have the name of the peer that this agent talked to."""
    own = seat.uses.get(peer.name) if peer else None
    return own is not None and own is not peer.uses.get(seat.name)


def _rival(seat: Any, peer: Any) -> Host | None:
    host = (use := _last_use(seat, peer)) and use.host()
    return host if host and host is not seat.host and host.is_open else None


def may_restore(seat: Any, peer: Any) -> bool:
    """Not what another open run has in use, such as a nested chat's, which begins by clearing it."""
    with CLAIMING:
        if peer and not _rival(seat, peer):
            claim(seat, peer)
        return not _rival(seat, peer)


def claim(seat: Any, peer: Any, clears: bool = False) -> None:
    """Raises if another open run is using the history, or has left messages there that this one would see."""
    if peer is None or (
        (own := seat.uses.get(peer.name)) and not own.is_over and own is peer.uses.get(seat.name)
    ):
        return
    with CLAIMING:
        host, last = seat.host, _last_use(seat, peer)
        is_empty = not (host.history(seat.agent, peer.agent) or host.history(peer.agent, seat.agent))
        if last and (rival := _rival(seat, peer)) and (last.chats or not (clears or is_empty)):
            raise LamportError(
                f'AutoGen keeps one history for "{seat.agent.name}" and "{peer.agent.name}", '
                f"which cannot be shared, and another open run ({rival.journal.source}) is using it: "
                "give each conversation its own agent on at least one side"
            )
        if last:
            last.is_over = True
        use = seat.uses[peer.name] = peer.uses[seat.name] = Use(weakref.ref(host), host.recorder.run_id)
        for agent, other in ((seat.agent, peer.agent), (peer.agent, seat.agent)):
            _USES.setdefault(agent, weakref.WeakKeyDictionary())[other] = use


@contextmanager
def in_a_chat(seat: Any, peer: Any, clears: bool) -> Iterator[None]:
    if not (seat and peer):
        yield
        return
    with CLAIMING:
        last = _last_use(seat, peer) if is_another_conversations(seat, peer) and not clears else None
        is_left_over = last and any(
            one is last.first_message for one in seat.host.history(seat.agent, peer.agent)[:1]
        )
        claim(seat, peer, clears)
        use = seat.uses[peer.name]
        use.chats += 1
    try:
        if is_left_over and seat.host.recorder.options.resume:
            text = (
                f'"{seat.agent.name}" and "{peer.agent.name}" go on from a history that another log\'s run '
                "has left: give each conversation its own agent on at least one side"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        yield
    finally:
        with CLAIMING:
            use.chats -= 1
            use.first_message = next(iter(seat.host.history(seat.agent, peer.agent)), None)
