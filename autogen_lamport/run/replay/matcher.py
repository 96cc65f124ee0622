"""Finds the recorded twin of each record that a replay makes, and diverges where there is none."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import takewhile

from ...log.bodies import BodyReader
from ...log.compare import Views, strand_of
from ...log.intact import IntactLog
from ...protocol.errors import ReplayDivergence
from ...protocol.records.base import Record
from ...protocol.records.kinds import CALLS, KINDS, WITH_INNER_EVENTS
from ..recorder import Recorder
from .copying import Copier
from .failed_branches import FailedBranches
from .forks import ReplayedPart
from .opening import Opening
from .pacing import Pacer
from .script import Script
from .settings import Settings
from .wording import Wording


class Matcher:
    def __init__(self, recording: IntactLog, part: ReplayedPart, settings: Settings, script: Script) -> None:
        self._recording, self._settings, self._script = recording, settings, script
        self._forks, self._edit = settings.forks, part.edit
        self.recorded = Views(recording.bodies, self._normalized)
        for record in recording.records:
            self.recorded.requests.add(record)
        self.actual = Views(BodyReader(), self._normalized)
        self.wording = Wording(recording, self.recorded, self.actual)
        self._twins: dict[int | None, int] = {}
        self.cut_off_calls: dict[int, Record] = {}  # by its seq in the replay, with the resume that follows
        self.divergence: ReplayDivergence | None = None

    def begin(
        self, recorder: Recorder, pacer: Pacer, failed_branches: FailedBranches, copier: Copier
    ) -> None:
        self._recorder, self._journal = recorder, recorder.journal
        self._pacer, self._failed_branches, self._copier = pacer, failed_branches, copier

    def twin_of(self, seq: int | None) -> int:
        """The recorded seq of the replay's call or turn, or 0 if it has none."""
        return self._twins.get(seq, 0)

    def recorded_call(self, call: Record) -> Record:
        return self._recording.records[self.twin_of(call["seq"]) - 1]

    def _normalized(self, text: str) -> str:
        """Masked on both sides, since the recording may have known fewer secrets, or spared more."""
        return self._settings.normalized(self._journal.masks.clean(text))

    def compare(self, actual: Record) -> None:
        script = self._script
        if actual["kind"] == "result":
            call = self.twin_of(actual["of"])
            if call in script.inner:
                return  # it was served
            recorded = script.results.get(call)
        else:
            recorded = script.next_in(self._strand(actual))
        if actual["kind"] == "turn":  # parallel ones begin in any order; their ticks still show a wrong one
            waiting = script.waiting_in(self._strand(actual))
            recorded = next(
                (turn for turn in waiting if self.recorded.same(turn, self.actual, actual)), recorded
            )
        within = self.twin_of(actual.get("within"))
        if within and self._failed_branches.is_past_its_log(within, actual, recorded):
            self._twins[actual["seq"]] = within  # what it holds counts as that turn's too
            return
        is_tick = KINDS[actual["kind"]].is_tick
        if is_tick and not script.is_due(recorded) and self._pacer.alone():
            raise self.diverge(script.next_of_all, actual)
        if recorded is None:
            if script.ends_in_a_crash and not self._pacer.alone():  # it was outrun by parallel calls
                if actual["kind"] in CALLS:
                    self.cut_off_calls[actual["seq"]] = script.resumes[0]
                return
            if self._forks and not script.resumes:
                return
            raise self.diverge(script.next_of_all if self._pacer.alone() else None, actual)
        is_replaced = self._edit and (recorded["seq"], recorded["kind"]) == (self._edit.seq, actual["kind"])
        if is_replaced and "edited" not in actual:
            raise self.diverge(recorded, actual, "it cannot be replaced here: edit an event before it")
        try:
            same = is_replaced or self.recorded.same(recorded, self.actual, actual)
        except ValueError as error:
            raise self.wording.unreadable(recorded, error) from None
        if not same:
            raise self.diverge(recorded, actual)
        script.mark_done(recorded)
        self._copier.pair(recorded, actual)
        if actual["kind"] in WITH_INNER_EVENTS:
            self._twins[actual["seq"]] = recorded["seq"]
            if actual["kind"] in CALLS and recorded["seq"] not in script.results:
                self._lacks_outcome(recorded, actual)

    def _lacks_outcome(self, recorded: Record, actual: Record) -> None:
        if self._script.resumes:
            if recorded["seq"] in self._script.inner:
                self.cut_off_calls[actual["seq"]] = self._script.resumes[0]
        elif not self._forks:
            raise self.diverge(
                recorded, actual, "the recording holds no outcome for it: that run ended first"
            )

    def _strand(self, record: Record) -> Hashable:
        within = record.get("within")
        return strand_of(record, record.get("chat_id"), within and self._twins.get(within, -1))

    def _strand_here(self, agent: str | None, chat_id: str | None) -> Hashable:
        within = self._journal.place().within
        return self._strand({"kind": "", "agent": agent, "chat_id": chat_id, "within": within})

    def recorded_next(self, agent: str | None, chat_id: str | None) -> Record | None:
        return self._script.next_in(self._strand_here(agent, chat_id))

    def follows_another_tool(self, agent: str, call_id: str) -> bool:
        """Whether the recording has this call, or one that a stop prevented, after one that is to come."""
        strand = self._strand_here(agent, self._journal.place().chat_id)
        if (self._script.next_in(strand) or {}).get("call_id", call_id) == call_id:
            return False
        parallel = takewhile(
            lambda one: "call_id" in one or one.get("what") == "tool", self._script.waiting_in(strand)
        )
        return any(one.get("call_id", call_id) == call_id for one in parallel)

    def diverge(self, recorded: Record | None, actual: Record | None, why: str = "") -> ReplayDivergence:
        redacts = self._recorder.options.redact is not None
        self.divergence = self._journal.failure = self.wording.divergence(recorded, actual, why, redacts)
        return self.divergence

    def result_of(self, call: Record) -> Record:
        return self._script.results.get(self.twin_of(call["seq"]), {})

    def next_within(self, request: Record) -> Record | None:
        return self._script.next_in(self._strand(request | {"within": request["seq"]}))

    def claim_chat(self, names: tuple[str, str], parent: str | None, task: Iterable[object]) -> str | None:
        within, opening = (
            self._journal.place().within,
            Opening(task, self._recording.bodies, self._normalized),
        )
        return self._script.claim_chat(names, parent, within and self._twins.get(within, -1), opening)
