"""A chat that one turn's error ended while others were under way. Those must get just as far as they did."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from ...log.compare import is_compared
from ...protocol.records.base import Record
from ...protocol.records.kinds import CALLS, KINDS
from ..outcomes import Outrun
from .pacing import Pacer
from .script import Script, was_cancelled, was_given_up

_HEAD_START = 100  # short sleeps, for the error to reach the host first; a stall could use up a long one


@dataclass(slots=True)
class _Failure:
    result: Record  # the error that ended the chat
    path: set[int]  # the turns and calls that it went out through
    end: Record
    meanwhile: list[Record]  # what the other turns did before the chat ended
    caught: set[int]  # the errors that those went on from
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
        if not (_has_failed(end) and (uncaught := self._uncaught_among(records))):
            return
        path = self._path_of(result := uncaught[0])
        if all(one["within"] in path for one in records):
            return
        steps = [one for one in records if one["kind"] != "result" and "error" not in one]
        meanwhile = [one for one in steps if one["within"] not in path]
        caught = {one["seq"] for one in records if _has_failed(one)} - {one["seq"] for one in uncaught}
        failure = _Failure(result, path, end, meanwhile, caught)
        for chat_id in {end["chat_id"], *(one.get("chat_id") for one in records)}:
            if (inner := self._failures.get(chat_id)) is None or inner.result is result:
                self._failures[chat_id] = failure

    def _uncaught_among(self, records: list[Record]) -> list[Record]:
        """The calls' errors that nothing around them has gone on from."""
        steps = (one for one in records if "error" not in one and one["kind"] != "turn")
        last = {step["within"]: step["seq"] for step in steps}
        errors = (one for one in records if one["kind"] == "result" and _has_failed(one))
        return [
            error
            for error in errors
            if error["within"] not in self._script.in_served_calls
            and all(last.get(seq, 0) < error["seq"] for seq in self._path_of(error))
        ]

    def _around(self, within: int | None) -> _Failure | None:
        """That which has ended this turn or call, once it has nothing more in the log."""
        if not (within and self._failures):
            return None
        failure = self._failures.get(self._records[within - 1].get("chat_id"))
        return failure if failure and within not in failure.path else None

    def was_ended(self, within: int | None) -> bool:
        return self._around(within) is not None

    def explains(self, cancelled: Record) -> bool:
        failure = self._failures.get(cancelled.get("chat_id"))
        return failure is not None and cancelled["seq"] > failure.result["seq"]

    def is_past_its_log(self, within: int | None, actual: Record, recorded: Record | None) -> bool:
        """Whether a turn logs this on its way to being ended, or out. That comes before any tick or call."""
        is_unrecorded = recorded is None or was_given_up(recorded)
        is_a_step = actual["kind"] in CALLS or KINDS[actual["kind"]].is_tick
        return is_unrecorded and not is_a_step and self.was_ended(within)

    def may_serve(self, result: Record) -> bool:
        """The error waits for the other turns, and any later one that is not caught for that."""
        failure = self._failures.get(result.get("chat_id"))
        if failure is None or "error" not in result or result["seq"] < failure.result["seq"]:
            return True
        if result is failure.result:
            failure.was_served = all(map(self._script.is_done, failure.meanwhile))
        return failure.was_served or result["seq"] in failure.caught

    async def hold_back(self, result: Record, call: Record, is_usable: Callable[[], bool]) -> None:
        """An error that came of the chat's end, or after it, must not reach the host before its cause."""
        failure = self._failures.get(result.get("chat_id"))
        if failure is None or "error" not in result or result["seq"] <= failure.result["seq"]:
            return
        is_late = was_cancelled(result) or result["seq"] > failure.end["seq"]
        if is_late and await self._has_ended(failure, is_usable) and was_given_up(result):
            raise _end_of(failure, call["chat_id"], call["kind"])

    async def end_turn(
        self, within: int | None, chat_id: str | None, before: str, is_usable: Callable[[], bool]
    ) -> None:
        """A host may not cancel it, and notice the error only once this turn has moved."""
        if (failure := self._around(within)) and await self._has_ended(failure, is_usable):
            raise _end_of(failure, chat_id, before)

    async def _has_ended(self, failure: _Failure, is_usable: Callable[[], bool]) -> bool:
        await self._pacer.a_wait(lambda: failure.was_served or not is_usable())
        for _ in range(_HEAD_START if failure.was_served else 0):
            await asyncio.sleep(0.001)
        return failure.was_served


def _end_of(failure: _Failure, chat_id: str | None, before: str) -> BaseException:
    """An agent hangs if its tool is cancelled, and so does a team within its turn."""
    if before == "tool" or chat_id != failure.end["chat_id"]:
        return Outrun("another turn's error has ended this chat")
    return asyncio.CancelledError()


def _has_failed(record: Record) -> bool:
    return "error" in record and not was_cancelled(record)
