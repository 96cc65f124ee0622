"""A workflow moves only along its table, and only by those whom the table names."""

from __future__ import annotations

from ..findings import Finding
from ..records.base import Record, listed
from .steps import Breach, Cast, Cause


class WorkflowRules:
    def __init__(self, definition: Record, cast: Cast) -> None:
        self._cast = cast
        self.name: str = definition["piece"]
        self.table: dict[str, dict[str, list[str] | None]] = definition["table"]
        self.state: str = definition["start"]
        self.last: Cause | None = None
        self.concluded = False

    def judge(self, record: Record) -> Breach | None:
        if record["kind"] == "conclusion":
            text = f'{record["agent"]} cannot conclude "{self.name}": {self.state} is not a final state'
            return (
                Breach("illegal-transition", text, self.last, senseless=True)
                if self.table.get(self.state)
                else None
            )
        agent, to, onward = record["agent"], record["to"], self.table.get(self.state, {})
        attempt = f'{agent} cannot move "{self.name}" from {record["was"]} to {to}'
        if to not in self.table:
            text = f"{attempt}: there is no such state (it has: {listed(self.table)})"
            return Breach("illegal-transition", text, senseless=True)
        if record["was"] != self.state:
            why = f"it is in {self.state}"
        elif to not in onward:
            why = f"from there it goes only to {listed(onward)}" if onward else "it has ended there"
        elif (movers := onward[to]) is not None and not self._cast.is_among(agent, movers):
            why = f"only {listed(movers, 'nobody')} may"
        else:
            return None
        return Breach("illegal-transition", f"{attempt}: {why}", self.last)

    def apply(self, record: Record) -> list[Finding]:
        self.concluded = record["kind"] == "conclusion"
        self.state, self.last = self.state if self.concluded else record["to"], Cause.of(record)
        return []
