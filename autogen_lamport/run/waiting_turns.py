"""The turns that a resumed log shows as waiting for approval, for a host that begins such a turn anew.

Its model must not be asked anew, for it might not make the same call.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from ..protocol.records.base import Record, outline


@dataclass(eq=False, slots=True)
class WaitingTurn:
    seq: int
    given: list[str]  # the IDs of its messages
    results: list[Record] = field(default_factory=list)  # of its model calls
    approvals: list[str] = field(default_factory=list)
    asking: int | None = None


class WaitingTurns:
    def __init__(self) -> None:
        self._latest: dict[str, WaitingTurn] = {}
        self._waiting: dict[str, WaitingTurn] = {}
        self._in_open_chats: dict[str | None, dict[str, WaitingTurn]] = {}

    def add(self, record: Record) -> None:
        kind, agent = record["kind"], record.get("agent", "")
        if kind == "turn":
            earlier = self._waiting.get(agent)
            self._latest[agent] = WaitingTurn(record["seq"], earlier.given.copy() if earlier else [])
            self._in_open_chats.setdefault(record.get("chat_id"), {})[agent] = self._latest[agent]
        elif kind == "chat_end":
            self._in_open_chats.pop(record["chat_id"], None)
        elif (turn := self._latest.get(agent)) and record.get("within") == turn.seq:
            if kind == "receive":
                if self._waiting.pop(agent, None):
                    turn.given.clear()
                turn.given.append(record.get("message_id", ""))
            elif kind == "model":
                turn.asking = record["seq"]
            elif kind == "result" and record["of"] == turn.asking and "error" not in record:
                turn.results.append(outline(record))
            elif kind == "approval_request":
                turn.approvals.append(record["approval_id"])
                self._waiting[agent] = turn

    def of(self, agent: str, still_open: Container[str]) -> WaitingTurn | None:
        turn = self._waiting.get(agent)
        return turn if turn and any(key in still_open for key in turn.approvals) else None

    def cut_off(self, agent: str) -> WaitingTurn | None:
        """Its last turn, if a crash has kept that one's chat from ending."""
        latest = self._latest.get(agent)
        return latest if any(turns.get(agent) is latest for turns in self._in_open_chats.values()) else None

    def forget(self, agent: str) -> None:
        self._waiting.pop(agent, None)
