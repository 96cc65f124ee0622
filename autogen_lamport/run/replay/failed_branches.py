"""A chat that one turn's error ended while others were under way. Those must get just as far as they did."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from ...log.compare import is_compared
from ...protocol.records.base import Record
from ..outcomes import Outrun
from .pacing import Pacer
from .script import Script, was_cancelled

_HEAD_START = 100  # short sleeps, for the error to reach the host first; a stall could use up a long one


@dataclass(slots=True)
class _Failure:
    result: Record  # the error that ended the chat
    path: set[int]  # the turns and calls that it went out through
    end: Record
    meanwhile: list[Record]  # what the other turns did before the chat ended
    was_served: bool = False


class FailedBranches:
    def __init__(self, records: list[Record], script: Script, pacer: Pacer) -> None:
        self._script, self._pacer, self._records = script, pacer, records
        self._failures: dict[str | None, _Failure] = {}  # by its chat, and by each within that
        self._parents: dict[str | None, str | None] = {}
        in_turns: dict[str | None, list[Record]] = {}  # by each chat around them, since all turns were over
        for record in records:
            if record["kind"] == "chat_start":
                self._parents[record["chat_id"]] = record.get("parent")
            if record["kind"] == "saved_state" and "within" not in record:
                in_turns.clear()
            elif record["kind"] == "chat_end":
                self._add(record, in_turns.pop(record["chat_id"], []))
            if "within" in record and is_compared(record):
                for chat_id in self._chats_around(record.get("chat_id")):
                    in_turns.setdefault(chat_id, []).append(record)

    def _chats_around(self, chat_id: str | None) -> list[str]:
        """It too."""
        chats: list[str] = []
        while chat_id and chat_id not in chats:
            chats.append(chat_id)
            chat_id = self._parents.get(chat_id)
        return chats

    def _path_of(self, record: Record) -> set[int]:
        path = set()
        while 0 < record.get("within", 0) < record["seq"]:
            record = self._records[record["within"] - 1]
            path.add(record["seq"])
        return path

    def _add(self, end: Record, records: list[Record]) -> None:
        if not (_has_failed(end) and (result := self._cause_among(records))):
            return
        path = self._path_of(result)
        if all(one["within"] in path for one in records):
            return
        steps = [one for one in records if one["kind"] != "result" and "error" not in one]
        failure = _Failure(result, path, end, [one for one in steps if one["within"] not in path])
        for chat_id in {end["chat_id"], *(one.get("chat_id") for one in records)}:
            if (inner := self._failures.get(chat_id)) is None or inner.result is result:
                self._failures[chat_id] = failure

    def _cause_among(self, records: list[Record]) -> Record | None:
        """The first error that nothing around it has gone on from."""
        steps = (one for one in records if "error" not in one and one["kind"] != "turn")
        last = {step["within"]: step["seq"] for step in steps}
        for result in (one for one in records if one["kind"] == "result" and _has_failed(one)):
            went_on = any(last.get(seq, 0) > result["seq"] for seq in self._path_of(result))
            if not (went_on or result["within"] in self._script.in_served_calls):
                return result
        return None

    def was_ended(self, chat_id: str | None, within: int | None) -> bool:
        """Whether this turn, if it has nothing more in the log, was ended by another's error."""
        failure = self._failures.get(chat_id)
        return bool(failure and within and within not in failure.path)

    def outlasted_its_chat(self, result: Record) -> bool:
        failure = self._failures.get(result.get("chat_id"))
        return bool(failure and "error" in result and result["seq"] > failure.end["seq"])

    def is_winding_up(self, chat_id: str | None, within: int | None, recorded: Record | None) -> bool:
        """Whether what the turn logs here comes of `end_turn`, and so is in no recording."""
        is_past_its_log = recorded is None or self.outlasted_its_chat(recorded)
        return is_past_its_log and self.was_ended(chat_id, within) and self._failures[chat_id].was_served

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
            for _ in range(_HEAD_START):
                await asyncio.sleep(0.001)
            # An agent hangs if its tool is cancelled, and so does a team within its turn.
            if before == "tool" or chat_id != failure.end["chat_id"]:
                raise Outrun("another turn's error has ended this chat")
            raise asyncio.CancelledError


def _has_failed(record: Record) -> bool:
    return "error" in record and not was_cancelled(record)
