"""A chat that one turn's error ended while others were under way. Those must get just as far as they did."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from ...log.compare import is_compared
from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from .pacing import Pacer
from .script import Script, was_cancelled

_HEAD_START = 0.1  # seconds for the error to reach the host first


@dataclass(slots=True)
class _Failure:
    result: Record  # the error that ended the chat
    end: Record
    meanwhile: list[Record]  # what the other turns did before the chat ended
    was_served: bool = False


class FailedBranches:
    def __init__(self, records: list[Record], script: Script, pacer: Pacer) -> None:
        self._script, self._pacer = script, pacer
        self._failures: dict[str | None, _Failure] = {}
        in_turns: dict[str | None, list[Record]] = {}  # by chat, since its turns were last all over
        turns = {record["seq"] for record in records if record["kind"] == "turn"}
        for record in records:
            if record["kind"] == "saved_state" and "within" not in record:
                in_turns.clear()
            elif record["kind"] == "chat_end":
                self._add(record, in_turns.pop(record["chat_id"], []))
            elif record.get("within") in turns and is_compared(record):
                in_turns.setdefault(record.get("chat_id"), []).append(record)

    def _add(self, end: Record, records: list[Record]) -> None:
        last = {record["within"]: record for record in records}
        errors = [one for one in last.values() if one["kind"] == "result" and _has_failed(one)]
        if _has_failed(end) and errors and len(last) > 1:
            result = min(errors, key=lambda one: one["seq"])
            others = [one for one in records if one["within"] != result["within"] and one["kind"] != "result"]
            self._failures[end["chat_id"]] = _Failure(result, end, others)

    def was_ended(self, chat_id: str | None, within: int | None) -> bool:
        """Whether this turn, if it has nothing more in the log, was ended by another's error."""
        failure = self._failures.get(chat_id)
        return bool(failure and within and within != failure.result["within"])

    def outlasted_its_chat(self, result: Record) -> bool:
        failure = self._failures.get(result.get("chat_id"))
        return bool(failure and "error" in result and result["seq"] > failure.end["seq"])

    def may_serve(self, result: Record) -> bool:
        """The error waits for the other turns, and any later one for that."""
        failure = self._failures.get(result.get("chat_id"))
        if failure is None or "error" not in result or result["seq"] < failure.result["seq"]:
            return True
        if result is failure.result:
            failure.was_served = all(map(self._script.is_done, failure.meanwhile))
        return failure.was_served

    async def end_turn(self, chat_id: str | None, before: str, is_usable: Callable[[], bool]) -> None:
        """A host may not cancel it, and notice the error only once this turn has moved."""
        failure = self._failures[chat_id]
        await self._pacer.a_wait(lambda: failure.was_served or not is_usable())
        if failure.was_served:
            await asyncio.sleep(_HEAD_START)
            if before == "tool":  # an agent would wait for ever for one that was cancelled
                raise LamportError("another turn's error has ended this chat")
            raise asyncio.CancelledError


def _has_failed(record: Record) -> bool:
    return "error" in record and not was_cancelled(record)
