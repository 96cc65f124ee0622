"""A replay: it holds the program to the recorded order, and serves it the recorded outcomes."""

from __future__ import annotations

import bisect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ...log.bodies import BodyReader
from ...log.compare import STOPS, is_compared
from ...log.intact import IntactLog
from ...log.rebuilding import HistoryBook, HistoryKey
from ...protocol.errors import ReplayDivergence
from ...protocol.messages import Message, as_text
from ...protocol.records.base import VERSION, Record
from ..options import Options
from ..outcomes import Outcome, OutcomeSource, effects_of, outcome_of
from ..recorder import Recorder
from ..stops import Stop
from .cancellations import RecordedCancellations
from .copying import Copier
from .decisions import RecordedDecisions
from .failed_branches import FailedBranches
from .forks import ReplayedPart
from .matcher import Matcher
from .pacing import Pacer
from .recorded_stops import RecordedStops
from .resumes import CutOff, Resumes
from .script import Script, was_cancelled
from .settings import Settings


class Replayer(OutcomeSource):
    paces = True

    def __init__(
        self,
        recording: IntactLog,
        part: ReplayedPart,
        settings: Settings,
        options_at: Callable[[Record], Options],
        has_own_commands: bool,
    ) -> None:
        """`options_at` gives those to go on with after a `resume` record."""
        self._recording = recording
        self.version = recording.header["version"]
        self.scripts_recording = os.path.realpath(recording.source) if settings.reruns_program else None
        self._forks, self._edit, self._last = settings.forks, part.edit, part.records[-1]
        self._script = Script(part.records, settings.run_tools)
        self._matcher = Matcher(recording, part, settings, self._script)
        self._actual = self._matcher.actual
        self.passes_resumes = bool(self._script.resumes)
        self._resumes = Resumes(
            recording.records, self._script, self._actual.bodies, options_at, settings.reruns_program
        )
        self._stops = RecordedStops(
            part.records,
            recording.bodies,
            self._script,
            has_own_commands,
            self._unchecked,
        )
        self._book = HistoryBook(self._actual.bodies)
        self._rebuilds_histories = any(self._script.inner.values())  # for chats within served call
        self._to_copy = self._script.stray_replies.copy()
        self._changed: set[HistoryKey] = set()
        self._from_the_log = False
        self._over = self._went_live = False

    def begin(self, recorder: Recorder) -> None:
        self._recorder, self._journal = recorder, recorder.journal
        self._resumes.begin(recorder)
        self._stops.begin(recorder)
        self._copier = Copier(recorder, self._matcher.recorded, self._script.decisions)
        self._decisions = RecordedDecisions(recorder, self._script, self._copier, self._matcher.next_within)
        self._pacer = Pacer(lambda: self._journal.count)
        whole = [] if self._forks else self._recording.records  # in a fork, the other turns go on live
        self._failed_branches = FailedBranches(whole, self._script, self._pacer)
        self._cancellations = RecordedCancellations(
            self._recording, self._script, self._matcher, self._journal, self._pacer, self._failed_branches
        )
        self._matcher.begin(recorder, self._pacer, self._failed_branches, self._copier)
        recorder.chats = sum(record["kind"] == "chat_start" for record in self._recording.records)
        recorder.roster.reserved = self._script.names_only_in_served_calls()

    def header_fields(self) -> Record:
        last, edit = self._last, {"edit": self._edit.given} if self._edit else {}
        parent = {"run_id": self._recording.header["run_id"], "checkpoint": f"{last['seq']}:{last['hash']}"}
        return {
            "parent": parent
            | {"source": self._recording.source.replace("\\", "/").rpartition("/")[2], **edit}
        }

    @property
    def is_live(self) -> bool:
        return self._forks and not self.divergence and not self._script.has_ticks_left

    @property
    def divergence(self) -> ReplayDivergence | None:
        return self._matcher.divergence

    @property
    def bodies(self) -> BodyReader:
        return self._actual.bodies

    @property
    def may_go_live(self) -> bool:
        return self._forks

    def recorded_body(self, number: int) -> Message:
        return self._recording.bodies.message({"body": number})

    def take_lookup(self, what: str, subject: str) -> Record | None:
        waiting = self._script.lookups.get((what, subject))
        return waiting.popleft() if waiting and not self.is_live else None

    def inspect(self, record: Record) -> None:
        is_the_programs = not (self._from_the_log or self._over)
        if is_the_programs and self.passes_resumes:
            was_recorded = self._matcher.twin_of(record.get("of")) in self._script.results
            self._resumes.require_alive(record, record["kind"] == "result" and was_recorded)
        self._actual.bodies.learn(record)
        self._actual.requests.add(record)
        if is_the_programs and is_compared(record):
            self._matcher.compare(record)
        if self.passes_resumes:
            self._resumes.add(record)
        if self._rebuilds_histories and (changed := self._book.add(record)) and self._from_the_log:
            self._changed.add(changed)
        if not self._from_the_log and (
            self._to_copy or self._stops.records or self._forks or self._script.resumes
        ):
            self._journal.when_idle(self._go_on)

    def recorded_next(self, agent: str | None, chat_id: str | None) -> Record | None:
        return self._matcher.recorded_next(agent, chat_id)

    def next_of_all(self) -> Record | None:
        return self._script.next_of_all

    def upcoming(self, kind: str) -> Iterable[Record]:
        return (record for record in self._script.upcoming() if record["kind"] == kind)

    def take_resumed_pattern(self, is_alike: Callable[[str], bool]) -> str | None:
        return self._script.take_resumed_pattern(is_alike)

    def chat_id(self, names: tuple[str, str], parent: str | None, task: Iterable[object]) -> str | None:
        return self._matcher.claim_chat(names, parent, task)

    def end(self, interrupted: bool) -> Exception | None:
        if not (interrupted or self._journal.failure) and (missed := self._script.next_of_all):
            self._matcher.diverge(missed, None)
        self._over = True
        if self._journal.failure is self.divergence:
            self._journal.failure = None  # the replay's own log is sound, and gets its seal
        return self.divergence

    # Order

    def wait(self, agent: str | None) -> None:
        if not self._pacer.alone():
            self._pacer.wait(lambda: self._is_due(agent))

    async def a_wait(self, agent: str | None) -> None:
        await self.a_end_if_outrun(agent, "tick")
        await self._pacer.a_wait(lambda: self._is_due(agent))

    async def a_wait_for_earlier_tools(self, agent: str, call_id: str) -> None:
        def is_due() -> bool:
            with self._journal as journal, journal.lock:
                return not (journal.usable and self._matcher.follows_another_tool(agent, call_id))

        await self._pacer.a_wait(is_due)

    async def a_end_if_outrun(self, agent: str | None, before: str) -> None:
        with self._journal as journal, journal.lock:
            place = journal.place()
            within = self._matcher.twin_of(place.within)
            if not self._failed_branches.was_ended(within):
                return
            if (recorded := self.recorded_next(agent, place.chat_id)) and not was_cancelled(recorded):
                return
        await self._failed_branches.end_turn(within, place.chat_id, before, lambda: journal.usable)

    async def a_wait_for_cancellation(self, agent: str) -> None:
        await self._cancellations.wait_at_end_of_chat(agent)

    async def a_wait_if_cut_off(self) -> None:
        await self._cancellations.wait_before_step()

    async def a_wait_if_cancelled(self, call: Record, even_with_its_chat: bool) -> None:
        await self._cancellations.wait_within_call(self._matcher.result_of(call), even_with_its_chat)

    def _is_due(self, agent: str | None) -> bool:
        with self._journal as journal, journal.lock:
            recorded = self.recorded_next(agent, journal.place().chat_id)
            if journal.usable and recorded is None and self._script.ends_in_a_crash:
                return self._script.is_at_a_resume
            return not journal.usable or self._script.is_due(recorded) or not (recorded or self._forks)

    def outermost(self) -> AbstractContextManager[None]:
        return self._resumes.outermost(self._go_on) if self._script.resumes else super().outermost()

    @property
    def has_resumes_left(self) -> bool:
        return bool(self._script.resumes) and self._journal.usable

    @property
    def ends_in_a_crash(self) -> bool:
        """Whether the process that recorded this part died, and another went on."""
        return self._script.ends_in_a_crash

    @property
    def awaits_next_process(self) -> bool:
        return self._resumes.just_passed and self._script.next_of_all is not None and self._journal.usable

    def _go_on(self) -> None:
        """Does whatever has become due and needs no agent."""
        while self._journal.usable and not self._over:
            stop = self._script.next_in(STOPS)
            if self._resumes.is_due:
                self.version = self._script.resumes[0].get("version", 1)
                with self._unchecked():
                    self._resumes.write_resume()
                self._resumes.restore()
            elif stop and stop is self._script.next_of_all and self._stops.came_from_outside(stop):
                self._stops.enact(stop)
            elif self._to_copy and self._script.is_due_to_be_copied(self._to_copy[0]):
                self._copy(self._to_copy.pop(0))
            else:
                break
        if self.is_live and not (self._went_live or self._over):
            self._went_live, self.version = True, VERSION
            self._recorder.stop_signal.start_timer()

    @contextmanager
    def _unchecked(self) -> Iterator[None]:
        self._from_the_log = True
        try:
            yield
        finally:
            self._from_the_log = False

    # Stops

    def stop_for(self, what: str, agent: str, chat_id: str | None, current: Stop | None) -> Stop | None:
        """The log decides, for a stop may have fallen between any two steps."""
        recorded = self.recorded_next(agent, chat_id)
        if recorded is None:  # a parallel turn may have brought the stop about before its time
            return None if current and self._stops.is_early() else current
        if recorded["kind"] != "cancelled" or recorded["what"] != what:
            return None
        if what == "reply" and self._script.has_a_chat_before(recorded):  # it was stopped only after that
            return None
        self._stops.enact_before(recorded)
        if not self._recorder.stop_signal.current and self._pacer.alone():
            return None  # the command or limit of the recording has not come about
        return self._stops.last_before(recorded)

    def obeys_stop_call(self) -> bool:
        """A recorded call takes effect at its recorded place, not when a timer fires this time."""
        calls = [stop for stop in self._stops.records if stop["source"] == "call"]
        # Between two processes, it is the earlier one's, and has come late.
        return not calls or (all(map(self._script.is_done, calls)) and not self.awaits_next_process)

    # Serving

    def records_within(self, call: Record) -> list[Record]:
        return self._script.inner.get(self._matcher.twin_of(call["seq"]), [])

    def knows_next(self, agent: str, chat_id: str | None) -> bool:
        recorded = self.recorded_next(agent, chat_id)
        return recorded is not None and recorded["seq"] in self._script.inner

    def serves(self, call: Record) -> bool:
        seq = call["seq"]
        if self._matcher.twin_of(seq) not in self._script.inner and seq not in self._matcher.cut_off_calls:
            return False
        self._matcher.wording.served_a_tool |= call["kind"] == "tool"
        for record in self.records_within(call):
            bisect.insort(self._to_copy, record, key=lambda record: record["seq"])
        if self._to_copy:
            self._journal.when_idle(self._go_on)
        return True

    def edit_of_result(self, call: Record) -> str | None:
        seq = self._matcher.twin_of(call["seq"])
        return self._text_for(self._script.results.get(seq), is_served=seq in self._script.inner)

    def edit_of_message(self, agent: str, chat_id: str | None) -> str | None:
        send = self.recorded_next(agent, chat_id)
        return self._text_for(send) if send and send["kind"] == "send" else None

    def _text_for(self, recorded: Record | None, is_served: bool = False) -> str | None:
        """The recording may be a fork itself, whose edit the program knows nothing of."""
        if recorded and self._edit and recorded["seq"] == self._edit.seq:
            return self._edit.text
        if not recorded or "edited" not in recorded or is_served:
            return None
        content = self._recording.bodies.message(recorded).get("content")
        return as_text(content[0] if isinstance(content, list) and content else content)  # as its only part

    def serve_decision(self, request: Record) -> bool:
        recorded = self._matcher.recorded_call(request) if self._matcher.twin_of(request["seq"]) else None
        return self._decisions.serve(request, recorded, self._forks)

    def lacks_decision(self, request: Record) -> Exception:
        if self._script.ends_in_a_crash and self._script.is_at_a_resume:
            return self._resumes.cut_off()
        recorded = self._matcher.recorded_call(request)
        return self._matcher.diverge(
            recorded, request, "the recording holds no decision: its chat or run ended first"
        )

    def wait_for(self, call: Record) -> None:
        self._pacer.wait(lambda: self._is_applied(call))

    async def a_wait_for(self, call: Record) -> None:
        await self._cancellations.outlast_its_chat(call["kind"], self._matcher.result_of(call))
        await self._pacer.a_wait(lambda: self._is_applied(call))
        await self._failed_branches.hold_back(
            self._matcher.result_of(call), call, lambda: self._journal.usable
        )

    def _is_applied(self, call: Record) -> bool:
        with self._journal as journal, journal.lock:
            if journal.usable and call["kind"] == "approval_request":
                return self._decisions.has_waited(call)
            if journal.usable and (resume := self._matcher.cut_off_calls.get(call["seq"])):
                return self._script.is_done(resume) or self._script.is_at_a_resume
            is_complete = all(map(self._script.is_done, self.records_within(call)[-1:]))
            return not journal.usable or (
                is_complete and self._failed_branches.may_serve(self._matcher.result_of(call))
            )

    def _copy(self, recorded: Record) -> None:
        self._stops.enact_before(recorded)
        self._script.mark_done(recorded)
        with self._unchecked():
            self._copier.copy(recorded)
        self._copier.count_towards_limits(recorded)

    def take(self, call: Record) -> tuple[Outcome, list[Record], dict[HistoryKey, list[Message]]]:
        for record in self.records_within(call):
            if not self._script.is_done(record):  # the wait was given up
                self._to_copy.remove(record)
                self._copy(record)
        if resume := self._matcher.cut_off_calls.get(call["seq"]):
            if self._script.is_done(resume):  # the chats that are under way by now are the next process's
                raise CutOff
            if self._script.is_at_a_resume:
                raise self._resumes.cut_off()
            raise self._matcher.diverge(self._script.next_of_all, None)
        changed, self._changed = self._changed, set()
        result = self._matcher.result_of(call)
        try:
            outcome = outcome_of(result, self._recording.bodies)
        except ValueError as error:
            raise self._matcher.wording.unreadable(result, error) from None
        return outcome, result.get("usage", []), {key: self._book.histories[key] for key in changed}

    def effects_of(self, result: Record) -> Message:
        return effects_of(result, self._recording.bodies)

    def give_up(self, call: Record, why: str) -> Exception:
        return self._matcher.diverge(self._matcher.recorded_call(call), call, why)

    def allows_request(self, call: Record | None) -> bool:
        """In a fork, a call that had not ended runs live, even while other chats are still replayed."""
        if call is None or call.get("transparent"):
            return self.is_live
        return self._forks and not (
            self.divergence or self._matcher.twin_of(call["seq"]) in self._script.results
        )

    def refuse_request(self, why: str) -> Exception:
        return self.divergence or self._matcher.diverge(self._script.next_of_all, None, why)
