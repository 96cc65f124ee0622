"""A replay: it compares each record with the recording, and serves outcomes from it."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ...log.bodies import BodyReader
from ...log.compare import STOPS, Views, is_compared, strand_of
from ...log.intact import IntactLog
from ...log.rebuilding import HistoryBook, HistoryKey
from ...protocol.errors import ReplayDivergence
from ...protocol.messages import CARRYOVER, Message, as_text
from ...protocol.records.base import VERSION, Record
from ...protocol.records.kinds import CALLS, KINDS, WITH_INNER_EVENTS
from ..options import Options
from ..outcomes import Outcome, OutcomeSource, effects_of, outcome_of
from ..recorder import Recorder
from ..stops import Stop
from .copying import Copier
from .decisions import RecordedDecisions
from .failed_branches import FailedBranches
from .forks import ReplayedPart
from .pacing import Pacer
from .recorded_stops import RecordedStops
from .resumes import Resumes
from .script import Script, was_cancelled
from .settings import Settings
from .wording import Wording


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
        self._settings = settings
        self.version = recording.header["version"]
        self._forks, self._edit, self._last = settings.forks, part.edit, part.records[-1]
        self._script = Script(part.records, settings.run_tools)
        self._recorded = Views(recording.bodies, self._normalized)
        self._actual = Views(BodyReader(), self._normalized)
        self._wording = Wording(recording, self._recorded, self._actual)
        self.passes_resumes = bool(self._script.resumes)
        self._resumes = Resumes(
            recording.records, self._script, self._actual.bodies, options_at, settings.reruns_program
        )
        self._cut_off_calls: dict[int, Record] = {}  # by its seq in the replay, with the resume that follows
        for record in recording.records:
            self._recorded.requests.add(record)
        self._stops = RecordedStops(
            part.records,
            recording.bodies,
            self._script,
            has_own_commands,
            self._unchecked,
        )
        self._book = HistoryBook(self._actual.bodies)
        self._rebuilds_histories = any(self._script.inner.values())  # for chats within served call
        self._calls: dict[int, int] = {}  # the seq of a call in the replay, and in the recording
        self._to_copy: list[Record] = []
        self._changed: set[HistoryKey] = set()
        self._from_the_log = False
        self._over = self._went_live = False
        self._divergence: ReplayDivergence | None = None

    def begin(self, recorder: Recorder) -> None:
        self._recorder, self._journal = recorder, recorder.journal
        self._resumes.begin(recorder)
        self._stops.begin(recorder)
        self._copier = Copier(recorder, self._recorded, self._script.decisions)
        self._decisions = RecordedDecisions(recorder, self._script, self._copier, self._next_within)
        self._pacer = Pacer(lambda: self._journal.count)
        whole = [] if self._forks else self._recording.records  # in a fork, the other turns go on live
        self._failed_branches = FailedBranches(whole, self._script, self._pacer)
        recorder.chats = sum(record["kind"] == "chat_start" for record in self._recording.records)
        recorder.roster.reserved = self._script.names_only_in_served_calls()

    def _normalized(self, text: str) -> str:
        """Masked on both sides, since the recording may have known fewer secrets, or spared more."""
        return self._settings.normalized(self._journal.masks.clean(text))

    def header_fields(self) -> Record:
        last, edit = self._last, {"edit": self._edit.given} if self._edit else {}
        parent = {"run_id": self._recording.header["run_id"], "checkpoint": f"{last['seq']}:{last['hash']}"}
        return {
            "parent": parent
            | {"source": self._recording.source.replace("\\", "/").rpartition("/")[2], **edit}
        }

    @property
    def is_live(self) -> bool:
        return self._forks and not self._divergence and not self._script.has_ticks_left

    @property
    def divergence(self) -> ReplayDivergence | None:
        return self._divergence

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

    # Comparing

    def inspect(self, record: Record) -> None:
        is_the_programs = not (self._from_the_log or self._over)
        if is_the_programs and self._script.resumes:
            was_recorded = self._calls.get(record.get("of", 0)) in self._script.results
            self._resumes.require_alive(record, record["kind"] == "result" and was_recorded)
        self._actual.bodies.learn(record)
        self._actual.requests.add(record)
        if is_the_programs and is_compared(record):
            self._compare(record)
        if self.passes_resumes:
            self._resumes.add(record)
        if self._rebuilds_histories and (changed := self._book.add(record)) and self._from_the_log:
            self._changed.add(changed)
        if not self._from_the_log and (
            self._to_copy or self._stops.records or self._forks or self._script.resumes
        ):
            self._journal.when_idle(self._go_on)

    def _compare(self, actual: Record) -> None:
        script = self._script
        if actual["kind"] == "result":
            call = self._calls.get(actual["of"], 0)
            if call in script.inner:
                return  # it was served
            recorded = script.results.get(call)
        else:
            recorded = script.next_in(self._strand(actual))
        if actual["kind"] == "turn":  # parallel ones begin in any order; their ticks still show a wrong one
            waiting = script.waiting_in(self._strand(actual))
            recorded = next(
                (turn for turn in waiting if self._recorded.same(turn, self._actual, actual)), recorded
            )
        within = self._calls.get(actual.get("within", 0))
        if within and self._failed_branches.is_past_its_log(within, actual, recorded):
            self._calls[actual["seq"]] = within  # what it holds counts as that turn's too
            return
        is_tick = KINDS[actual["kind"]].is_tick
        if is_tick and not script.is_due(recorded) and self._pacer.alone():
            raise self._diverge(script.next_of_all, actual)
        if recorded is None:
            if script.ends_in_a_crash and not self._pacer.alone():  # it was outrun by parallel calls
                if actual["kind"] in CALLS:
                    self._cut_off_calls[actual["seq"]] = script.resumes[0]
                return
            if self._forks and not script.resumes:
                return
            raise self._diverge(script.next_of_all if self._pacer.alone() else None, actual)
        is_replaced = self._edit and (recorded["seq"], recorded["kind"]) == (self._edit.seq, actual["kind"])
        if is_replaced and "edited" not in actual:
            raise self._diverge(recorded, actual, "it cannot be replaced here: edit an event before it")
        try:
            same = is_replaced or self._recorded.same(recorded, self._actual, actual)
        except ValueError as error:
            raise self._wording.unreadable(recorded, error) from None
        if not same:
            raise self._diverge(recorded, actual)
        script.mark_done(recorded)
        self._copier.pair(recorded, actual)
        if actual["kind"] in WITH_INNER_EVENTS:
            self._calls[actual["seq"]] = recorded["seq"]
            if actual["kind"] in CALLS and recorded["seq"] not in script.results:
                self._lacks_outcome(recorded, actual)

    def _lacks_outcome(self, recorded: Record, actual: Record) -> None:
        if self._script.resumes:
            if recorded["seq"] in self._script.inner:
                self._cut_off_calls[actual["seq"]] = self._script.resumes[0]
        elif not self._forks:
            raise self._diverge(
                recorded, actual, "the recording holds no outcome for it: that run ended first"
            )

    def _strand(self, record: Record) -> Hashable:
        within = record.get("within")
        return strand_of(record, record.get("chat_id"), within and self._calls.get(within, -1))

    def recorded_next(self, agent: str | None, chat_id: str | None) -> Record | None:
        within = self._journal.place().within
        return self._script.next_in(
            self._strand({"kind": "", "agent": agent, "chat_id": chat_id, "within": within})
        )

    def next_of_all(self) -> Record | None:
        return self._script.next_of_all

    def _diverge(self, recorded: Record | None, actual: Record | None, why: str = "") -> ReplayDivergence:
        redacts = self._recorder.options.redact is not None
        self._divergence = self._journal.failure = self._wording.divergence(recorded, actual, why, redacts)
        return self._divergence

    def chat_id(self, names: tuple[str, str], parent: str | None, opener: object) -> str | None:
        def opens_alike(send: Record | None) -> bool:
            if send is None:  # a team that goes on without a task
                return opener is None
            if "edited" in send:  # the program still gives the text that was replaced
                return True
            said = self._recording.bodies.message(send).get("content")
            said = said.get("task") if send["kind"] == "pattern" and isinstance(said, dict) else said
            if not (isinstance(said, str) and isinstance(opener, str)):
                return opener is None
            return self._normalized(opener) == self._normalized(said.partition(CARRYOVER)[0])

        within = self._journal.place().within
        return self._script.claim_chat(names, parent, within and self._calls.get(within, -1), opens_alike)

    def end(self, interrupted: bool) -> Exception | None:
        if not (interrupted or self._journal.failure) and (missed := self._script.next_of_all):
            self._diverge(missed, None)
        self._over = True
        if self._journal.failure is self._divergence:
            self._journal.failure = None  # the replay's own log is sound, and gets its seal
        return self._divergence

    # Order

    def wait(self, agent: str | None) -> None:
        if not self._pacer.alone():
            self._pacer.wait(lambda: self._is_due(agent))

    async def a_wait(self, agent: str | None) -> None:
        await self.a_end_if_outrun(agent, "tick")
        await self._pacer.a_wait(lambda: self._is_due(agent))

    async def a_end_if_outrun(self, agent: str | None, before: str) -> None:
        with self._journal as journal, journal.lock:
            place = journal.place()
            within = self._calls.get(place.within or 0)
            if not self._failed_branches.was_ended(within):
                return
            if (recorded := self.recorded_next(agent, place.chat_id)) and not was_cancelled(recorded):
                return
        await self._failed_branches.end_turn(within, place.chat_id, before, lambda: journal.usable)

    async def a_wait_for_cancellation(self, agent: str) -> None:
        with self._journal as journal, journal.lock:
            end = self.recorded_next(agent, journal.place().chat_id) if journal.usable else None
        if end and end["kind"] == "chat_end" and was_cancelled(end):
            await self._pacer.until_cancelled(end["time"] - self._recording.header["time"])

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
        """Whether all so far is what one process has recorded, and another has added more."""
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
            elif self._to_copy and self._script.is_due(self._to_copy[0]):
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
        if recorded is None:
            return current
        if recorded["kind"] != "cancelled" or recorded["what"] != what:
            return None
        self._stops.enact_before(recorded)
        if not self._recorder.stop_signal.current and self._pacer.alone():
            return None  # the command or limit of the recording has not come about
        return self._stops.last_before(recorded)

    def obeys_stop_call(self) -> bool:
        """A recorded call takes effect at its recorded place, not when a timer fires this time."""
        pending = (stop for stop in self._stops.records if not self._script.is_done(stop))
        return not any(stop["source"] == "call" for stop in pending)

    # Serving

    def records_within(self, call: Record) -> list[Record]:
        return self._script.inner.get(self._calls.get(call["seq"], 0), [])

    def knows_next(self, agent: str, chat_id: str | None) -> bool:
        recorded = self.recorded_next(agent, chat_id)
        return recorded is not None and recorded["seq"] in self._script.inner

    def serves(self, call: Record) -> bool:
        seq = call["seq"]
        if self._calls.get(seq) not in self._script.inner and seq not in self._cut_off_calls:
            return False
        self._wording.served_a_tool |= call["kind"] == "tool"
        for record in self.records_within(call):
            bisect.insort(self._to_copy, record, key=lambda record: record["seq"])
        if self._to_copy:
            self._journal.when_idle(self._go_on)
        return True

    def edit_of_result(self, call: Record) -> str | None:
        seq = self._calls.get(call["seq"], 0)
        return self._text_for(self._script.results.get(seq), is_served=seq in self._script.inner)

    def edit_of_message(self, agent: str, chat_id: str | None) -> str | None:
        send = self.recorded_next(agent, chat_id)
        return self._text_for(send) if send and send["kind"] == "send" else None

    def _text_for(self, recorded: Record | None, is_served: bool = False) -> str | None:
        """The recording may be a fork itself, whose edit the program knows nothing of."""
        if recorded and self._edit and recorded["seq"] == self._edit.seq:
            return self._edit.text
        is_edited = recorded and "edited" in recorded and not is_served
        return (
            as_text(self._recording.bodies.message(recorded).get("content"))
            if recorded and is_edited
            else None
        )

    def serve_decision(self, request: Record) -> bool:
        seq = self._calls.get(request["seq"])
        return self._decisions.serve(request, self._recording.records[seq - 1] if seq else None, self._forks)

    def _next_within(self, request: Record) -> Record | None:
        return self._script.next_in(self._strand(request | {"within": request["seq"]}))

    def lacks_decision(self, request: Record) -> Exception:
        if self._script.ends_in_a_crash and self._script.is_at_a_resume:
            return self._resumes.cut_off()
        recorded = self._recording.records[self._calls.get(request["seq"], 0) - 1]
        return self._diverge(
            recorded, request, "the recording holds no decision: its chat or run ended first"
        )

    def wait_for(self, call: Record) -> None:
        self._pacer.wait(lambda: self._is_applied(call))

    async def a_wait_for(self, call: Record) -> None:
        await self._pacer.a_wait(lambda: self._is_applied(call))
        await self._failed_branches.hold_back(self._result_of(call), call, lambda: self._journal.usable)

    def _result_of(self, call: Record) -> Record:
        return self._script.results.get(self._calls.get(call["seq"], 0), {})

    def _is_applied(self, call: Record) -> bool:
        with self._journal as journal, journal.lock:
            if journal.usable and call["kind"] == "approval_request":
                return self._decisions.has_waited(call)
            if journal.usable and (resume := self._cut_off_calls.get(call["seq"])):
                return self._script.is_done(resume) or self._script.is_at_a_resume
            is_complete = all(map(self._script.is_done, self.records_within(call)[-1:]))
            return not journal.usable or (
                is_complete and self._failed_branches.may_serve(self._result_of(call))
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
        if resume := self._cut_off_calls.get(call["seq"]):
            if self._script.is_done(resume) or self._script.is_at_a_resume:
                raise self._resumes.cut_off()
            raise self._diverge(self._script.next_of_all, None)
        changed, self._changed = self._changed, set()
        result = self._script.results[self._calls[call["seq"]]]
        try:
            outcome = outcome_of(result, self._recording.bodies)
        except ValueError as error:
            raise self._wording.unreadable(result, error) from None
        return outcome, result.get("usage", []), {key: self._book.histories[key] for key in changed}

    def effects_of(self, result: Record) -> Message:
        return effects_of(result, self._recording.bodies)

    def give_up(self, call: Record, why: str) -> Exception:
        return self._diverge(self._recording.records[self._calls[call["seq"]] - 1], call, why)

    def allows_request(self, call: Record | None) -> bool:
        """In a fork, a call that had not ended runs live, even while other chats are still replayed."""
        if call is None or call.get("transparent"):
            return self.is_live
        return self._forks and not (self._divergence or self._calls.get(call["seq"]) in self._script.results)

    def refuse_request(self, why: str) -> Exception:
        return self._divergence or self._diverge(self._script.next_of_all, None, why)
