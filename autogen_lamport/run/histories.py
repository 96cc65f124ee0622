"""Keeps the log's idea of an agent's histories true, whatever the user does to the real ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..protocol.lists import difference, patched, same, snapshot
from ..protocol.messages import Message, history_entry
from .journal import Journal

_SAID = ("content", "tool_calls", "function_call", "tool_responses")


class _Delivered(dict[str, Any]):
    """An entry that came by a stamped delivery, not by an edit."""

    __slots__ = ()


class _Sent(_Delivered):
    __slots__ = ()


class Histories:
    """One agent's histories as a reader of the log would rebuild them, by the peer's log name."""

    def __init__(self, journal: Journal, owner: str) -> None:
        self._journal = journal
        self._owner = owner
        self._interruptions = journal.interruptions
        self._in_doubt: set[str | None] = set()  # the log may have one message more than is known here
        self._logged: dict[str | None, list[Any]] = {}  # under None, the messages of a manager's group

    def peers(self) -> list[str]:
        return [peer for peer in self._logged if peer is not None]

    def has_any(self, peer: str) -> bool:
        return bool(self._logged.get(peer))

    def assume(self, peer: str | None, history: list[Message]) -> None:
        """Takes a history that the log holds already."""
        self._is_in_doubt(peer)
        self._in_doubt.discard(peer)
        self._logged[peer] = list(map(_Delivered, history))

    def _is_in_doubt(self, peer: str | None) -> bool:
        if self._interruptions != self._journal.interruptions:
            self._in_doubt.update(self._logged)
            self._interruptions = self._journal.interruptions
        return peer in self._in_doubt

    def follow_group(self, real: list[Any]) -> None:
        """Constant time, for each round."""
        logged = self._logged.setdefault(None, [])
        count = len(logged)
        if self._is_in_doubt(None):
            self.compare(None, real)
        elif len(real) == count:
            if count and not same(real[-1], logged[-1]):
                self.compare(None, real)
        elif len(real) == count + 1 and isinstance(real[-1], dict) and same(real[-2:-1], logged[-1:]):
            new = snapshot(real[-1])
            self._log(None, [slice(0, count), new] if count else [new])
            logged.append(new)
        else:
            self.compare(None, real)

    def add(self, peer: str, message: Message, role: str, author: str) -> None:
        """Call `sync_if_resized` first."""
        self._logged[peer].append(
            (_Sent if role == "assistant" else _Delivered)(history_entry(message, role, author))
        )

    def spoke_last(self, peer: str | None) -> bool:
        history = self._logged.get(peer or "")
        return bool(history and isinstance(history[-1], _Sent))

    def has_grown(self, peer: str, real: list[Any]) -> bool:
        return len(real) > len(self._logged.get(peer, ())) > 0

    def ends_in_a_delivery(self, peer: str) -> bool:
        """Even if a hook or the user has edited that message in place since."""
        history = self._logged.get(peer)
        return bool(history and isinstance(history[-1], _Delivered))

    def sync_if_resized(self, peer: str, real: list[Any]) -> None:
        """Constant time, for each delivery. An edit that keeps the length waits for the next `compare`."""
        if len(real) != len(self._logged.setdefault(peer, [])) or self._is_in_doubt(peer):
            self.compare(peer, real)

    def compare(self, peer: str | None, real: list[Any]) -> None:
        in_doubt, logged = self._is_in_doubt(peer), self._logged.setdefault(peer, [])
        if not in_doubt and same(real, logged):
            return
        changes = difference([] if in_doubt else logged, list(map(_as_entry, real)))
        if not (len(changes) == 1 and changes[0] == slice(0, len(logged))):
            pieces = [piece if isinstance(piece, slice) else snapshot(piece) for piece in changes]
            self._log(peer, pieces)
            self._logged[peer] = patched(logged, pieces)
            self._in_doubt.discard(peer)

    def _log(self, peer: str | None, pieces: list[Any]) -> None:
        journal = self._journal
        whose = {"peer": self._owner, "group": True} if peer is None else {"peer": peer}
        stored = journal.store_pieces(pieces)
        journal.append(journal.draft("history", owner=self._owner, **whose, pieces=stored))

    def was_delivered(self, message: Mapping[str, Any], peer: str | None) -> bool:
        """Whether the message is in the history with `peer` or, given None, ends any history."""
        if peer is None:
            entries: Any = (history[-1] for history in self._logged.values() if history)
        else:
            entries = reversed(self._logged.get(peer, ()))
        return any(
            isinstance(entry, _Delivered) and all(same(entry.get(key), message.get(key)) for key in _SAID)
            for entry in entries
        )


def _as_entry(item: Any) -> Any:
    return item if isinstance(item, dict) else {"content": item}
