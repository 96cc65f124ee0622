"""The stops of a recording. Those that nothing in the replay brings about are enacted at their places."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from ...log.bodies import BodyReader
from ...log.compare import STOPS
from ...protocol.records.base import Record
from ...protocol.stop_commands import BY_A_FUNCTION
from ..recorder import Recorder
from ..stop_signal import REDACTED_COMMAND
from ..stops import Stop
from .script import Script


class RecordedStops:
    def __init__(
        self,
        records: list[Record],
        bodies: BodyReader,
        script: Script,
        has_own_commands: bool,
        unchecked: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """What is written within `unchecked` is not compared with the recording."""
        self.records = [record for record in records if record["kind"] == "stop"]
        self._bodies, self._script = bodies, script
        self._has_own_commands, self._unchecked = has_own_commands, unchecked

    def begin(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def came_from_outside(self, record: Record) -> bool:
        """Whether nothing in the replay would bring this stop about."""
        if record["kind"] != "stop":
            return record["kind"] != "resume" and record.get("within") in self._script.in_served_calls
        if record["source"] == "command":
            reason = self._stop_of(record).reason
            by_function = reason.startswith(BY_A_FUNCTION) and not self._has_own_commands
            in_served_calls = record.get("within") in self._script.in_served_calls
            return by_function or in_served_calls or reason == REDACTED_COMMAND
        return bool(record["source"] in ("call", "bus") or record.get("limit") == "seconds")

    def _stop_of(self, record: Record) -> Stop:
        reason = str(self._bodies.message(record).get("content"))
        return Stop(reason, record.get("agent", record.get("by")), record["source"], record.get("limit"))

    def enact(self, record: Record) -> None:
        self._script.mark_done(record)
        stop_signal = self._recorder.stop_signal
        with self._unchecked():
            if record["kind"] != "stop":
                stop_signal.clear()
                return
            if "agent" in record:
                self._recorder.roster.enrol_name(record["agent"])
            stop_signal.stop(self._stop_of(record), record.get("message_id"))

    def enact_before(self, recorded: Record) -> None:
        while (stop := self._script.next_in(STOPS)) and stop["seq"] < recorded["seq"]:
            if not self.came_from_outside(stop):
                return
            self.enact(stop)

    def is_early(self) -> bool:
        """Whether a record that came before the latest stop is yet to be made."""
        made, waiting = list(filter(self._script.is_done, self.records)), self._script.next_of_all
        return bool(made and waiting and waiting["seq"] < made[-1]["seq"])

    def last_before(self, recorded: Record) -> Stop | None:
        earlier = [stop for stop in self.records if stop["seq"] < recorded["seq"]]
        return self._stop_of(earlier[-1]) if earlier else None
