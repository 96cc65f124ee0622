"""What a seal says of its whole log, so that a listing need read nothing between that and the header."""

from __future__ import annotations

from collections.abc import Iterable

from ..records.base import Record
from ..usage import Usage


class Totals:
    def __init__(self) -> None:
        self.messages = self.exceptions = self.stops = 0
        self.has_errors = False
        self.tools: set[str] = set()
        self.bystanders: dict[str, int] = {}  # who had done nothing but stop the run, up to this seq

    def summary(self, agents: Iterable[str], usage: Usage) -> Record:
        """Users' logs hold these, so what each one counts can never change."""
        return {
            "agents": sorted(set(agents)),
            "tools": sorted(self.tools),
            "messages": self.messages,
            "tokens": usage.tokens,
            "cost": usage.cost,
            "exceptions": self.exceptions,
            "stops": self.stops,
            "has_errors": self.has_errors,
        }
