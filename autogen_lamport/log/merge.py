"""The logs of one distributed run as one `Log`, in an order that never puts a receive before its send."""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from ..protocol.errors import LamportError
from ..protocol.findings import Finding
from ..protocol.messages import Message
from ..protocol.records.base import Event
from ..protocol.records.kinds import renumbered
from ..protocol.stamps import message_id
from .reader import Log


class MergedLog(Log):
    """Events are numbered anew; `details` has each one's `source` and `source_seq`.

    A name that acts in several logs stands for several agents, and becomes `name@file`.
    """

    def __init__(self, parts: Sequence[Log]) -> None:
        super().__init__(" + ".join(part.source for part in parts))
        self._parts = list(parts)
        self.header = parts[0].header
        _require_distinct(parts)
        stems = [PurePath(part.source).stem for part in parts]
        self._labels = stems if len(set(stems)) == len(stems) else [part.source for part in parts]
        self._actors = [{event.agent for event in part.events if event.agent} for part in parts]
        self._logs_of = Counter(name for names in self._actors for name in names)
        self._numbers: list[dict[int, int]] = [{} for _ in parts]
        self._origins: list[tuple[Log, int]] = []
        for index, part in enumerate(parts):
            self.agents |= {self._name(index, name): own for name, own in part.agents.items()}
        for index, event in _merged(parts):
            self._take(index, event)

    @property
    def parts(self) -> list[Log]:
        return self._parts

    def _name(self, index: int, name: Any) -> Any:
        shared = self._logs_of[name] > 1 and name in self._actors[index]
        return f"{name}@{self._labels[index]}" if shared else name

    def _take(self, index: int, event: Event) -> None:
        numbers, part = self._numbers[index], self.parts[index]
        seq = numbers[event.seq] = len(self.events) + 1
        details = {**event.details, "source": part.source, "source_seq": event.seq}
        if event.kind == "stop":  # it has a `source` of its own
            details["source"] = event.details["source"]
        details |= renumbered(details, event.kind, numbers)
        if details.get("parent"):
            details["parent"] = f"{details['parent']}@{self._labels[index]}"
        if self._logs_of[details.get("stands_for", "")]:  # the agent's own log has the message
            details["relay"] = True
        send = self.send_of(event) if event.kind == "receive" else None
        if send and send.message == event.message:
            event = dataclasses.replace(event, message=send.message)
        event = dataclasses.replace(
            event,
            seq=seq,
            agent=self._name(index, event.agent),
            peer=send.agent
            if send
            else event.peer
            if details.get("remote")
            else self._name(index, event.peer),
            chat_id=event.chat_id and f"{event.chat_id}@{self._labels[index]}",
            details=details,
        )
        self.events.append(event)
        self._origins.append((part, details["source_seq"]))
        if event.kind == "send" and event.message_id:
            self._sends[event.message_id] = event

    def placed(self, findings: Sequence[Finding]) -> list[Finding]:
        numbers = {part.source: known for part, known in zip(self.parts, self._numbers, strict=True)}
        return [
            found.model_copy(update={"events": tuple(known[seq] for seq in found.events if seq in known)})
            for found in findings
            for known in [numbers.get(found.source or "", {})]
        ]

    def _origin(self, event: Event) -> tuple[Log, Event]:
        part, seq = self._origins[event.seq - 1]
        return part, part.event(seq)

    def request(self, event: Event | int) -> list[Message]:
        part, seq = self._origins[self.event(event).seq - 1]
        return part.request(seq)

    def history(self, agent: Any, peer: Any = None) -> list[Message]:
        wanted = self.name_of(agent)
        for index, part in enumerate(self.parts):
            for name in self._actors[index]:
                if self._name(index, name) == wanted:
                    if peer is None:
                        return part.history(name)
                    own_names = {self._name(index, known): known for known in part.agents}
                    other = own_names.get(self.name_of(peer))
                    return part.history(name, other) if other else []
        return []

    def _stored_at(self) -> Path:
        raise LamportError(f"{self.source} are several logs, each with its own chain: copy the files")


def _require_distinct(parts: Sequence[Log]) -> None:
    seen: dict[str, Log] = {}
    for part in parts:
        if part.reconstructed:
            raise LamportError(f"{part.source} is a saved history, which has no stamps to join it by")
        if (twin := seen.setdefault(part.header.get("run_id", ""), part)) is not part:
            raise LamportError(f"{twin.source} and {part.source} are logs of the same process: give one")


def _merged(parts: Sequence[Log]) -> Iterator[tuple[int, Event]]:
    """Each log's own order is kept. Among the events that may come next, the lowest clock does."""
    waiting = {index: deque(part.events) for index, part in enumerate(parts) if part.events}
    unsent = {_issued(part, event) for part in parts for event in part.events} - {None}

    def rank(index: int) -> tuple[bool, int]:
        event = waiting[index][0]
        return event.kind in ("receive", "stop") and event.message_id in unsent, event.clock or 0

    while waiting:
        index = min(waiting, key=rank)
        event = waiting[index].popleft()
        if not waiting[index]:
            del waiting[index]
        unsent.discard(_issued(parts[index], event))
        yield index, event


def _issued(part: Log, event: Event) -> str | None:
    """The ID by which other logs know this send or stop."""
    if event.kind == "stop":
        return message_id(part.header.get("run_id", ""), event.seq)
    return event.message_id if event.kind == "send" else None
