"""What a replay says when it cannot go on."""

from __future__ import annotations

from collections.abc import Iterator

from ...log.compare import Views
from ...log.contrast import contrast, is_about_the_set_up, name_of
from ...log.intact import IntactLog
from ...protocol.errors import LogError, ReplayDivergence
from ...protocol.records.base import Record


class Wording:
    def __init__(self, recording: IntactLog, recorded: Views, actual: Views) -> None:
        self._recording, self._recorded, self._actual = recording, recorded, actual
        self.served_a_tool = False

    def unreadable(self, recorded: Record, error: ValueError) -> LogError:
        return LogError(f"{self._place(recorded)}: cannot read this line: {error}")

    def divergence(
        self, recorded: Record | None, actual: Record | None, why: str, redacts: bool
    ) -> ReplayDivergence:
        at = recorded or self._recording.records[-1]
        if why:
            lines = [f"the replay cannot go on at {name_of(at)}: {why}"]
        else:
            views = recorded and self._recorded.view(recorded), actual and self._actual.view(actual)
            hints = self._hints(is_about_the_set_up(*views), redacts)
            lines = [_title(recorded, actual, at), *contrast(*views, ("recorded", "actual")), *hints]
        return ReplayDivergence(
            f"{self._place(at)}: " + "\n".join(lines),
            self._recorded.event(recorded) if recorded else None,
            self._actual.event(actual) if actual else None,
            self._recording.line_of(at),
        )

    def _place(self, recorded: Record) -> str:
        return f"{self._recording.source}:{self._recording.line_of(recorded)}"

    def _hints(self, has_another_cause: bool, redacts: bool) -> Iterator[str]:
        if self.served_a_tool and not has_another_cause:
            yield "Tools were not run. If the chat depends on a tool's side effects, pass run_tools=True."
        if self._recording.redacted and not redacts:
            yield "The log is redacted: pass the same `redact`, so that both sides are compared redacted."


def _title(recorded: Record | None, actual: Record | None, at: Record) -> str:
    if recorded and actual:
        return f"the replay diverges at {name_of(recorded)}"
    return (
        f"{name_of(actual)} is not in the recording" if actual else f"the replay ended before {name_of(at)}"
    )
