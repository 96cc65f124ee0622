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


def is_among(agent: str, names: Iterable[str]) -> bool:
    """A team's member has a path for its log name, and answers to its own name too."""
    own = agent.rpartition("/")[2]
    return any(name in (agent, own) for name in names)


def listed(names: Iterable[str], otherwise: str = "none") -> str:
    return ", ".join(names) or otherwise
