"""The rules for an imported history, which is judged as a provider would judge it.

Unlike a live chat it hides no other history that could explain a result: each must directly follow its call.
"""

from __future__ import annotations

from ..findings import Finding, finding
from ..messages import CallKey, ToolParts
from ..records.base import Record
from .tool_calls import Move, OpenCall, take_call

UNJUDGED = "?"  # the thread of a message whose history the source does not show
_REJECTED = "providers answer such a history with a 400"


class SavedHistories:
    """A record's `thread` names the history that it is part of."""

    def __init__(self) -> None:
        self._open: dict[str, list[OpenCall]] = {}
        self._answered: dict[str, dict[CallKey, int]] = {}  # since the last message that was no result
        self._given_up: dict[tuple[str, CallKey], OpenCall] = {}
        self._names: dict[int, str] = {}

    def add(self, record: Record, parts: ToolParts) -> list[Finding]:
        thread, seq = record["thread"], record["seq"]
        if thread == UNJUDGED:
            return []
        of_chat = f' of "{record["chat_id"]}"' if "chat_id" in record else ""
        self._names[seq] = f"message {record.get('number')}{of_chat}"
        findings = [found for key in parts.results for found in self._answer(thread, key, seq)]
        if parts.calls or not parts.results:
            findings += self._give_up(thread, seq, f"{self._name(seq)} came first")
            self._answered.pop(thread, None)
        waiting = self._open.setdefault(thread, [])
        for key, tool in parts.calls:
            if not key.legacy and (not key.id or any(call.key == key for call in waiting)):
                flaw = f'the ID "{key.id}" of another open call' if key.id else "no ID"
                text = f"{self._name(seq)} calls {tool} with {flaw}; results are paired by position"
                findings.append(finding("ambiguous-tool-call-id", text, seq))
            waiting.append(OpenCall(key, tool, Move(seq, record.get("agent"), "", parts)))
        return findings

    def _answer(self, thread: str, key: CallKey, seq: int) -> list[Finding]:
        answered = self._answered.setdefault(thread, {})
        if take_call(self._open.get(thread, []), key):
            answered[key] = seq
            return []
        what = f"{self._name(seq)} answers {key}"
        if key in answered:
            text = f"{what} again, after {self._name(answered[key])}; {_REJECTED}"
            return [finding("duplicate-tool-result", text, seq, answered[key])]
        if call := self._given_up.pop((thread, key), None):
            text = (
                f"{what} of {self._name(call.made.seq)}, but another message stands between them; {_REJECTED}"
            )
            return [finding("orphan-tool-result", text, seq, call.made.seq)]
        return [
            finding("orphan-tool-result", f"{what}, but no such call is open before it; {_REJECTED}", seq)
        ]

    def _give_up(self, thread: str, seq: int | None, why: str) -> list[Finding]:
        findings = []
        for call in self._open.pop(thread, []):
            self._given_up[thread, call.key] = call
            text = f"{call.key} in {self._name(call.made.seq)} has no result: {why}; {_REJECTED}"
            findings.append(finding("unanswered-tool-call", text, call.made.seq, seq or call.made.seq))
        return findings

    def end(self) -> list[Finding]:
        return [
            found for thread in list(self._open) for found in self._give_up(thread, None, "the history ends")
        ]

    def _name(self, seq: int) -> str:
        return self._names[seq]
