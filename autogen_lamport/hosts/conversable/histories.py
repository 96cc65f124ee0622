"""Keeps the log's idea of an agent's histories true, whatever the user does to the real ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...protocol.diffs import difference, patched, same
from ...protocol.messages import Message, history_entry
from ...run.journal import Journal
from .host import snapshot

_SAID = ("content", "tool_calls", "function_call", "tool_responses")


class _Delivered(dict[str, Any]):
    """An entry that came by a stamped delivery, not by an edit."""

    __slots__ = ()


class Histories:
    """One agent's histories as a reader of the log would rebuild them, by the peer's log name."""

    def __init__(self, journal: Journal, owner: str) -> None:
        self._journal = journal
        self._owner = owner
        self._logged: dict[str, list[Any]] = {}

    def peers(self) -> list[str]:
        return list(self._logged)

    def add(self, peer: str, message: Message, role: str, author: str) -> None:
        self._logged.setdefault(peer, []).append(_Delivered(history_entry(message, role, author)))

    def glance(self, peer: str, real: list[Any]) -> None:
        """Constant time, for each delivery. An edit that keeps the length waits for the next `compare`."""
        if len(real) != len(self._logged.get(peer, ())):
            self.compare(peer, real)

    def compare(self, peer: str, real: list[Any]) -> None:
        logged = self._logged.get(peer, [])
        real = [entry if isinstance(entry, dict) else {"content": entry} for entry in real]
        if same(real, logged):
            return
        pieces = [p if isinstance(p, slice) else snapshot(p, 5) for p in difference(logged, real)]
        journal = self._journal
        stored = [[p.start, p.stop] if isinstance(p, slice) else journal.store(p) for p in pieces]
        journal.append(journal.draft("history", owner=self._owner, peer=peer, pieces=stored))
        self._logged[peer] = patched(logged, pieces)

    def was_delivered(self, message: Mapping[str, Any], peer: str | None) -> bool:
        """Whether the message is in the history with `peer` or, given None, ends any history."""
        if peer is None:
            entries: Any = (history[-1] for history in self._logged.values() if history)
        else:
            entries = reversed(self._logged.get(peer, ()))
        return any(
            type(entry) is _Delivered and all(same(entry.get(key), message.get(key)) for key in _SAID)
            for entry in entries
        )
