"""The rules for an imported history. Unlike a live chat, it hides no other that could explain a result."""

from __future__ import annotations

from ..findings import Finding, finding
from ..messages import ToolParts
from ..providers import provider_for
from ..records.base import Record
from .pairing import Pairing, outline

UNJUDGED = "?"  # the thread of a message whose history the source does not show


class SavedHistories:
    """A record's `thread` names the history that it is part of."""

    def __init__(self) -> None:
        self._threads: dict[str, Pairing] = {}
        self._names: dict[int, str] = {}

    def add(self, record: Record, parts: ToolParts) -> list[Finding]:
        thread, seq = record["thread"], record["seq"]
        if thread == UNJUDGED:
            return []
        of_chat = f' of "{record["chat_id"]}"' if "chat_id" in record else ""
        self._names[seq] = f"message {record.get('number')}{of_chat}"
        if thread not in self._threads:
            self._threads[thread] = Pairing(provider_for(record.get("rules")))
        self._threads[thread].add(seq, outline(record.get("role"), parts))
        return self._taken_from(self._threads[thread])

    def end(self) -> list[Finding]:
        for pairing in self._threads.values():
            pairing.end()
        return [found for pairing in self._threads.values() for found in self._taken_from(pairing)]

    def _taken_from(self, pairing: Pairing) -> list[Finding]:
        faults, pairing.faults = pairing.faults, []
        return [
            finding(fault.code, fault.describe(self._names.__getitem__), *fault.places) for fault in faults
        ]
