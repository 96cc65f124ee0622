"""The lists that a log stores as differences: agents' histories, and the messages of model requests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ..protocol.lists import patched
from ..protocol.messages import Message, history_entry
from ..protocol.records.base import Record
from .bodies import BodyReader
from .v1 import list_name

LIST = "$list"  # in a saved state, it refers to one that is stored apart
OUTLINE = ""  # the name of the list that holds all the rest
T = TypeVar("T")
# An owner and its peer, by log name. The peer is None for the messages of a manager's group.
HistoryKey = tuple[str, str | None]


def _pieces(pieces: list[Any], item: Callable[[Record], T]) -> list[T | slice]:
    return [slice(*piece) if isinstance(piece, list) else item(piece) for piece in pieces]


class HistoryBook:
    """Give it every record in order, each after `bodies` has learnt it."""

    def __init__(self, bodies: BodyReader) -> None:
        self.agents: dict[str, str] = {}
        self.histories: dict[HistoryKey, list[Message]] = {}
        self.states: dict[str, dict[str, list[Message]]] = {}  # the lists of each owner's saved state
        self._bodies = bodies
        self._in_flight: dict[str, Record] = {}

    def add(self, record: Record) -> HistoryKey | None:
        """Says which history the record changed."""
        kind = record["kind"]
        if kind == "agent":
            self.agents[record["agent"]] = record["name"]
        elif kind == "history":
            key = record["owner"], None if record.get("group") else record["peer"]
            self.histories[key] = patched(
                self.histories.get(key, []), _pieces(record["pieces"], self._bodies.message)
            )
            return key
        elif kind == "saved_state":
            lists = self.states.setdefault(record["owner"], {})
            for name, pieces in record["lists"].items():
                lists[name] = patched(lists.get(name, []), _pieces(pieces, self._bodies.message))
        elif kind == "send":
            self._in_flight[record["message_id"]] = record
            return self._append(record, record, "assistant", record["agent"])
        elif kind == "receive":
            send = self._in_flight.get(record.get("message_id", ""), record)
            return self._append(record, record if "body" in record else send, "user", record["peer"])
        return None

    def _append(self, record: Record, holder: Record, role: str, author: str) -> HistoryKey | None:
        # Only a delivery by the host's own `send` or `receive` writes to a history.
        if "via" in record or record["peer"] is None or "body" not in holder:
            return None
        key = record["agent"], record["peer"]
        entry = history_entry(self._bodies.message(holder), role, self.agents.get(author, author))
        self.histories.setdefault(key, []).append(entry)
        return key


def lists_in_use(lists: dict[str, list[Message]]) -> dict[str, list[Message]]:
    """Those of a saved state that its outline still leads to."""
    used, unopened = {OUTLINE}, dict(lists)
    parts = list[Any](unopened.pop(OUTLINE, ()))
    for part in parts:
        if isinstance(part, dict) and isinstance(name := part.get(LIST), (int, str)):
            used.add(list_name(str(name)))
            parts += unopened.pop(str(name), ()) if "whole" in part else ()
        if isinstance(part, (dict, list)):  # the program's own data may have such a key too
            parts += part.values() if isinstance(part, dict) else part
    return {name: entries for name, entries in lists.items() if name in used}


class Requests(Generic[T]):
    """Each request's whole list of messages, as `item` makes them. Cheap when asked for in order."""

    def __init__(self, item: Callable[[Record], T]) -> None:
        self._item = item
        self._records: dict[int, Record] = {}
        self._latest: dict[int, list[T]] = {}

    def add(self, record: Record) -> None:
        if record["kind"] == "model":
            self._records[record["seq"]] = record

    def messages(self, seq: int) -> list[T]:
        steps: list[Record] = []
        base: Any = seq
        while base is not None and base not in self._latest:
            if base not in self._records or (steps and base >= steps[-1]["seq"]):
                raise ValueError(f"record {base} is no earlier model request")
            steps.append(self._records[base])
            base = steps[-1].get("base")
        messages = self._latest.pop(base, [])
        for record in reversed(steps):
            messages = patched(messages, _pieces(record["pieces"], self._item))
        self._latest[seq] = messages
        return messages
