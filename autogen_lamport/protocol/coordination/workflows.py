"""A workflow moves only along its table, and only by those whom the table names."""

from __future__ import annotations

from ..findings import Finding
from ..records import Record
from .parts import Breach, Mark, is_among, listed


class WorkflowRules:
    def __init__(self, definition: Record) -> None:
        self.name: str = definition["piece"]
        self.table: dict[str, dict[str, list[str] | None]] = definition["table"]
        self.state: str = definition["start"]
        self.last: Mark | None = None

    def cause(self, record: Record) -> Mark | None:
        return None

    def judge(self, record: Record) -> Breach | None:
        agent, to, onward = record["agent"], record["to"], self.table.get(self.state, {})
        attempt = f'{agent} cannot move "{self.name}" from {record["was"]} to {to}'
        if to not in self.table:
            text = f"{attempt}: there is no such state (it has: {listed(self.table)})"
            return Breach("illegal-transition", text, senseless=True)
        if record["was"] != self.state:
            why = f"it is in {self.state}"
        elif to not in onward:
            why = f"from there it goes only to {listed(onward)}" if onward else "it has ended there"
        elif (movers := onward[to]) is not None and not is_among(agent, movers):
            why = f"only {listed(movers, 'nobody')} may"
        else:
            return None
        return Breach("illegal-transition", f"{attempt}: {why}", self.last)

    def apply(self, record: Record) -> list[Finding]:
        self.state, self.last = record["to"], Mark.of(record)
        return []
