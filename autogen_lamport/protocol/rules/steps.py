"""What the rules of all pieces share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..findings import Finding, finding
from ..records.base import Record


class Cause(NamedTuple):
    """Who took a step, and where in the log."""

    seq: int
    agent: str
    clock: int
    time: float
    body: int | None

    @classmethod
    def of(cls, record: Record) -> Cause:
        return cls(record["seq"], record["agent"], record["clock"], record["time"], record.get("body"))


class Breach(NamedTuple):
    """One that is `senseless`, such as a move to a state that does not exist, can never be let through."""

    code: str
    message: str
    witness: Cause | None = None
    senseless: bool = False

    def at(self, record: Record) -> Finding:
        return finding(self.code, self.message, record["seq"], *([self.witness.seq] if self.witness else []))


class Cast:
    """What the pieces need to know of the rest of the log."""

    def __init__(self, clocks: dict[str, int], latest: dict[str, int]) -> None:
        self._clocks, self._latest = clocks, latest
        self.objects: dict[str, str] = {}  # real agents, as against mere names: their own names by log name
        self.redacted = False

    def last_events(self, names: Iterable[str]) -> list[Cause]:
        """Of those among these agents who have had any."""
        found = [
            agent
            for name in names
            for agent in ([name] if name in self._latest else self._latest)
            if self.is_among(agent, [name])
        ]
        return [Cause(self._latest[agent], agent, self._clocks.get(agent, 0), 0, None) for agent in found]

    def is_among(self, agent: str, names: Iterable[str | None]) -> bool:
        """A team's member answers to its own name as well as its path, unless another has that name."""
        return any(
            name == agent or (name and (self._stands_for(name, agent) or self._stands_for(agent, name)))
            for name in names
        )

    def _stands_for(self, name: str, path: str) -> bool:
        return name == path.rpartition("/")[2] and name not in self.objects
