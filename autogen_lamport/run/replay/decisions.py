"""How each recorded wait for an approval ended."""

from __future__ import annotations

from collections.abc import Callable

from ...protocol.records.base import Record
from ...protocol.records.kinds import CALLS
from ..recorder import Recorder
from .copying import Copier
from .script import Script


class RecordedDecisions:
    def __init__(
        self,
        recorder: Recorder,
        script: Script,
        copier: Copier,
        next_within: Callable[[Record], Record | None],
    ) -> None:
        """`next_within` gives what the recording has once a request's wait is over."""
        self._approvals, self._script, self._copier, self._after = (
            recorder.approvals,
            script,
            copier,
            next_within,
        )

    def serve(self, request: Record, recorded: Record | None, forks: bool) -> bool:
        script, after = self._script, self._after(request)
        if recorded is None or after is None:
            return bool(script.resumes) or not forks
        if after["kind"] not in CALLS:
            return True
        # A fork would make the call anew, which the recorded approval does not cover.
        if forks and after["seq"] not in script.results and after["seq"] not in script.inner:
            return False
        if decision := script.decisions.get(recorded["approval_id"]):
            self._copier.copy_decision(decision, request["approval_id"])
        return True

    def has_waited(self, request: Record) -> bool:
        state = self._approvals.open.get(request["approval_id"])
        if state is None or state.left_at:
            return True
        if after := self._after(request):
            return after["kind"] in CALLS or after is self._script.next_of_all
        return self._script.next_of_all is None or self._script.is_at_a_resume
