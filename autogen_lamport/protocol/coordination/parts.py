"""What the rules of all pieces share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..findings import Finding, finding
from ..records import Record


class Mark(NamedTuple):
    """Who took a step, and where in the log."""

    seq: int
    agent: str
    clock: int
    time: float
    body: int | None

    @classmethod
    def of(cls, record: Record) -> Mark:
        return cls(record["seq"], record["agent"], record["clock"], record["time"], record.get("body"))


class Breach(NamedTuple):
    """One that is `senseless`, such as a move to a state that does not exist, can never be let through."""

    code: str
    message: str
    witness: Mark | None = None
    senseless: bool = False

    def at(self, record: Record) -> Finding:
        return finding(self.code, self.message, record["seq"], *([self.witness.seq] if self.witness else []))


class Cast:
    """What the pieces need to know of the rest of the log."""

    def __init__(self) -> None:
        self.objects: set[str] = set()  # the log names of real agents, as against mere names
        self.redacted = False

    def is_among(self, agent: str, names: Iterable[str | None]) -> bool:
        """A team's member answers to its own name as well as its path, unless another has that name."""
        return any(
            name == agent or (name and (self._stands_for(name, agent) or self._stands_for(agent, name)))
            for name in names
        )

    def _stands_for(self, name: str, path: str) -> bool:
        return name == path.rpartition("/")[2] and name not in self.objects


def listed(names: Iterable[str], otherwise: str = "none") -> str:
    return ", ".join(names) or otherwise
