"""Where a timeout cancelled a recorded chat or call, a replay waits for the program's own to do so again."""

from __future__ import annotations

from ...log.intact import IntactLog
from ...protocol.records.base import Record
from ..journal import Journal
from .failed_branches import FailedBranches
from .matcher import Matcher
from .pacing import Pacer
from .script import Script, was_cancelled, was_given_up


class RecordedCancellations:
    def __init__(
        self,
        recording: IntactLog,
        script: Script,
        matcher: Matcher,
        journal: Journal,
        pacer: Pacer,
        failed_branches: FailedBranches,
    ) -> None:
        self._recording, self._script, self._matcher = recording, script, matcher
        self._journal, self._pacer, self._failed_branches = journal, pacer, failed_branches

    async def wait_at_end_of_chat(self, agent: str) -> None:
        with self._journal as journal, journal.lock:
            end = self._matcher.recorded_next(agent, journal.place().chat_id) if journal.usable else None
        if end and end["kind"] == "chat_end" and was_cancelled(end):
            await self._pacer.until_cancelled(self._seconds_until(end))

    async def wait_before_step(self) -> None:
        with self._journal as journal, journal.lock:
            place = journal.place()
            end = self._script.cancelled_chats.get(place.chat_id)
            within = place.within and self._matcher.twin_of(place.within)
            if not (end and self._script.has_nothing_left(end, within)):
                return
        await self._until_cancelled(end)

    async def wait_within_call(self, result: Record, even_with_its_chat: bool) -> None:
        if was_cancelled(result) and (
            even_with_its_chat or not self._script.cancellations_around(result)[-1]
        ):
            await self._until_cancelled(result)

    async def outlast_its_chat(self, kind: str, result: Record) -> None:
        """A tool that ran on past a timeout gives nothing until that has come again, nor does its chat."""
        own, *outer = self._script.cancellations_around(result)
        if own and kind != "tool":
            return
        if end := next((one for one in (own, *outer) if one and one["seq"] < result["seq"]), None):
            # A chat that was still open when the run was closed must not end by this call's error.
            may_end = bool(own or self._script.resumes) or not was_given_up(result)
            await self._pacer.a_wait(
                lambda: (may_end and self._script.is_done(end)) or not self._journal.usable,
                self._seconds_until(end if may_end else result),
            )

    async def _until_cancelled(self, recorded: Record) -> None:
        if self._journal.usable and not self._failed_branches.explains(recorded):
            await self._pacer.until_cancelled(self._seconds_until(recorded))

    def _seconds_until(self, recorded: Record) -> float:
        """From when its process opened the log, before which no timeout can have begun."""
        resumes = [one for one in self._recording.records[: recorded["seq"]] if one["kind"] == "resume"]
        return float(recorded["time"] - (resumes[-1] if resumes else self._recording.header)["time"])
