"""Takes a replay past the places where another process went on with its recording.

The program may go on with the same agents or, as the recorded one did, build new ones. Where the earlier
process crashed, its chats are cut off at the same record, and their agents put back as a resume found them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...log.bodies import BodyReader
from ...log.compare import is_compared
from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ..journal import CURRENT
from ..options import Options
from ..recorder import Recorder
from ..resuming import Resumption
from .script import Script

_LISTS = ("history", "saved_state", "turn_end")


class CutOff(LamportError):
    """Unwinds whatever was under way when the recorded process died."""

    def __str__(self) -> str:
        return "the recorded process died here"


class ProcessEnded(BaseException):
    """Ends a script where the recorded process died, whatever exceptions it catches."""


class Resumes:
    def __init__(
        self,
        recorded: list[Record],
        script: Script,
        bodies: BodyReader,
        options_at: Callable[[Record], Options],
        reruns_program: bool,
    ) -> None:
        self._recorded = recorded
        self._script = script
        self._bodies = bodies
        self._options_at = options_at
        self._reruns_program = reruns_program
        self._own_records: list[Record] = []
        self._histories_since_event = 0
        self._under_way = 0
        self._open_chats: set[str | None] = set()
        self._cut_off_chats: set[str | None] = set()  # a parallel one may notice only after the resume
        self._awaits_new_agents = self._was_cut_off = self._is_restoring = False
        self.just_passed = False  # and nothing has happened since

    def begin(self, recorder: Recorder) -> None:
        self._recorder, self._journal = recorder, recorder.journal
        recorder.roster.on_takeover = self._restore_for_new_agents

    def add(self, record: Record) -> None:
        """Takes each record of the replay's own."""
        self._own_records.append(record)
        if record["kind"] == "chat_start":
            self._open_chats.add(record["chat_id"])
        elif record["kind"] == "chat_end":
            self._open_chats.discard(record["chat_id"])
        if is_compared(record):
            self._histories_since_event = 0
            if record["kind"] != "result":  # a call of the earlier process may outlast its cancelled chat
                self.just_passed = record["kind"] == "resume"
        elif record["kind"] in _LISTS:
            self._histories_since_event += 1

    def require_alive(self, record: Record, was_recorded: bool) -> None:
        """Raises if the recorded process did not live to write this record."""
        script = self._script
        if record.get("chat_id") in self._cut_off_chats and not self._is_restoring:
            raise CutOff
        if not (script.ends_in_a_crash and script.is_at_a_resume) or was_recorded:
            return
        if is_compared(record) or (
            record["kind"] in _LISTS and self._histories_since_event >= self._last_histories()
        ):
            raise self.cut_off()

    def _last_histories(self) -> int:
        """How much of its agents' state the process still saved after its last event."""
        count, seq = 0, self._script.resumes[0]["seq"] - 1
        while seq > 1 and not is_compared(record := self._recorded[seq - 1]):
            count, seq = count + (record["kind"] in _LISTS), seq - 1
        return count

    def cut_off(self) -> CutOff:
        error = CutOff()
        if self._under_way:  # kept, since hosts and tools swallow exceptions
            self._journal.failure = error
        return error

    @property
    def is_due(self) -> bool:
        if not (self._script.is_at_a_resume and self._under_way):
            return self._script.is_at_a_resume
        # A turn outside any chat saves its state after its last event.
        is_saving = not self._open_chats and self._histories_since_event < self._last_histories()
        return not (self._script.ends_in_a_crash or is_saving)

    @contextmanager
    def outermost(self, go_on: Callable[[], None]) -> Iterator[None]:
        journal, was_cut_off = self._journal, False
        with journal.lock:
            self._under_way += 1
        try:
            yield
        except Exception:
            if not isinstance(journal.failure, CutOff):
                raise
        finally:
            with journal, journal.lock:
                self._under_way -= 1
                was_cut_off = isinstance(journal.failure, CutOff)
                if was_cut_off and not self._under_way:
                    journal.failure = None
                    self._was_cut_off = True
                journal.when_idle(go_on)
        if was_cut_off and self._reruns_program:
            raise ProcessEnded

    def write_resume(self) -> None:
        """Call `restore` next, whose records the recording has too."""
        self._cut_off_chats |= self._open_chats if self._script.ends_in_a_crash else set()
        self._open_chats -= self._cut_off_chats
        record = self._script.resumes.popleft()
        self._script.mark_done(record)
        self._resumption = self._take_stock()
        earlier = (self._recorded[at] for at in reversed(range(record["seq"] - 1)))
        completed = "completed" in next(one for one in earlier if one["kind"] != "erasure")
        self._recorder.begin_anew(self._options_at(record), bool(record.get("after_crash")), completed)

    def restore(self) -> None:
        recorder = self._recorder
        recorder.resumption, self._is_restoring = self._resumption, True
        try:
            recorder.complete_deliveries(self._resumption)
            recorder.stop_signal.count_the_log(self._resumption.count_messages)
            was_cut_off, self._was_cut_off = self._was_cut_off, False
            for host in list(recorder.hosts.values()):
                if was_cut_off:
                    host.restore(True)
                host.reload_states()
        except CutOff:  # that process died too, and the next resume is due
            self._was_cut_off = True
        finally:
            self._is_restoring = False
        recorder.roster.vacate()
        self._awaits_new_agents = self.just_passed = True

    def _restore_for_new_agents(self, agent: object) -> None:
        """The program may have edited the old agents' histories since, as it did before closing."""
        if self._awaits_new_agents and not self._is_met_within_a_step(agent):
            self._awaits_new_agents = False
            self._recorder.settle()
            self._recorder.resumption = self._take_stock()
            for host in list(self._recorder.hosts.values()):
                host.restore(False)

    def _is_met_within_a_step(self, agent: object) -> bool:
        """It finds its state by itself, and to take stock now would count that step as cut off."""
        place, hosts = CURRENT.get(), list(self._recorder.hosts.values())
        is_under_way = place is not None and place.is_under_way
        return is_under_way and any(host.begins_steps_anew and host.agents_in(agent) for host in hosts)

    def _take_stock(self) -> Resumption:
        return Resumption(self._own_records, self._bodies, self._journal.source)
