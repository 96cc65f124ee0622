"""Two agents have one history with each other. If several runs hold both, it is one run's at a time."""

from __future__ import annotations

from typing import Any

from ..protocol.errors import LamportError
from .host import CLAIMING, open_seats

_Pair = frozenset[str]


class SharedHistories:
    """One run's claims. Each method takes the two agents' seats in that run."""

    def __init__(self) -> None:
        self._is_ours: dict[_Pair, bool] = {}
        self._chats: dict[object, _Pair] = {}  # those under way

    def is_ours(self, seat: Any, peer: Any) -> bool:
        return not (seat.is_shared and peer and peer.is_shared) or self._has_used(seat, peer)

    def _has_used(self, seat: Any, peer: Any) -> bool:
        pair = frozenset((seat.name, peer.name))
        is_logged = seat.histories.has_any(peer.name) or peer.histories.has_any(seat.name)
        return self._is_ours.get(pair, is_logged or pair in list(self._chats.values()))

    def chat_begins(self, chat: object, seat: Any, peer: Any, clears: bool) -> None:
        if seat and peer:
            with CLAIMING:
                self.claim(seat, peer, clears)
                self._chats[chat] = frozenset((seat.name, peer.name))

    def chat_ends(self, chat: object) -> None:
        self._chats.pop(chat, None)

    def may_restore(self, seat: Any, peer: Any) -> bool:
        """Not over another conversation's, such as that of a nested chat, which begins by clearing it."""
        if self.is_ours(seat, peer):
            return True
        if seat.host.history(seat.agent, peer.agent) or seat.host.history(peer.agent, seat.agent):
            return False
        try:
            self.claim(seat, peer)
        except LamportError:  # its first use will say so
            return False
        return True

    def claim(self, seat: Any, peer: Any, clears: bool = False) -> None:
        """Raises if another run is using it, or has left messages there that this one would see."""
        if self.is_ours(seat, peer):
            return
        with CLAIMING:
            is_empty = not (
                seat.host.history(seat.agent, peer.agent) or seat.host.history(peer.agent, seat.agent)
            )
            for host, theirs in open_seats(seat.agent).items():
                other: Any = host
                their_peer = other.seat(peer.agent)
                if host is seat.host or not (their_peer and other.shared._has_used(theirs, their_peer)):
                    continue
                pair = frozenset((theirs.name, their_peer.name))
                if pair in list(other.shared._chats.values()) or not (clears or is_empty):
                    raise LamportError(
                        f'AutoGen keeps one history for "{seat.agent.name}" and "{peer.agent.name}", '
                        f"which cannot be shared, and another open run ({host.journal.source}) is using it: "
                        "give each conversation its own agent on at least one side"
                    )
                other.shared._is_ours[pair] = False
            self._is_ours[frozenset((seat.name, peer.name))] = True
