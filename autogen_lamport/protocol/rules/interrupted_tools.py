"""The rule that a tool which began has ended. Of one that a crash cut off, nobody knows the effect."""

from __future__ import annotations

from typing import NamedTuple

from ..findings import Finding, finding
from ..messages import CallKey
from ..records.base import Record
from .tool_calls import OpenCall, ToolCalls


class _Start(NamedTuple):
    seq: int
    agent: str
    tool: str
    arguments: int
    call: OpenCall | None


class InterruptedTools:
    """One that a resumed run was allowed to run again, and did, is settled."""

    def __init__(self, tool_calls: ToolCalls) -> None:
        self._tool_calls = tool_calls
        self._running: dict[int, _Start] = {}
        self._interrupted: list[_Start] = []

    def start(self, record: Record) -> None:
        if not record.get("transparent"):  # an agent or a team, whose own tools count
            agent, tool = record["agent"], record["tool"]
            keys = [CallKey(record.get("call_id", "")), CallKey(tool, legacy=True)]
            call = self._tool_calls.given_to(agent, keys, tool)
            self._running[record["seq"]] = _Start(record["seq"], agent, tool, record["body"], call)

    def end(self, result: Record) -> list[Finding]:
        start = self._running.pop(result["of"], None)
        earlier = start and next((one for one in self._interrupted if one[1:4] == start[1:4]), None)
        if not earlier:
            return []
        self._interrupted.remove(earlier)
        return (
            _findings([earlier], "a crash interrupted it", result["seq"]) if "interrupted" in result else []
        )

    def resume(self) -> None:
        self._interrupted += self._running.values()
        self._running.clear()

    def seal(self) -> list[Finding]:
        findings = self.so_far(writer_is_alive=False)
        self._running.clear()
        self._interrupted.clear()
        return findings

    def so_far(self, writer_is_alive: bool) -> list[Finding]:
        cut_off = [] if writer_is_alive else list(self._running.values())
        return [
            *_findings(self._interrupted, "a crash interrupted it"),
            *_findings(cut_off, "it was interrupted, or outlasts the log"),
        ]


def _findings(starts: list[_Start], why: str, *witnesses: int) -> list[Finding]:
    return [
        finding(
            "unanswered-tool-call",
            f"{start.agent}'s run of {start.tool} has no result: {why}, and it may have taken effect",
            start.seq,
            *witnesses,
        )
        for start in starts
        if not (start.call and start.call.reported)
    ]
