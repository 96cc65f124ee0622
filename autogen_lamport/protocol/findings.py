"""What a rule reports: data first, with the events that prove it."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict

Severity = Literal["error", "warning"]

SEVERITIES: dict[str, Severity] = {
    "wrong-recipient": "error",
    "bad-stamp": "error",
    "clock-order": "error",
    "orphan-tool-result": "error",
    "duplicate-tool-result": "error",
    "broken-chain": "error",
    "torn-tail": "error",
    "unclosed": "error",
    "unsigned-tail": "error",
    "mostly-skipped": "error",
    "after-stop": "error",
    "unapproved-call": "error",
    "illegal-transition": "error",
    "stale-write": "error",
    "not-owner": "error",
    "wrong-verdict": "error",
    "wrong-summary": "error",
    "not-independent": "warning",
    "failed-dependency": "warning",
    "runaway": "warning",
    "unanswered-tool-call": "warning",
    "ambiguous-tool-call-id": "warning",
    "provider-rule": "warning",
    "partly-read": "warning",
    "tool-not-executable": "warning",
    "erased": "warning",
    "altered": "warning",
    "duplicate-delivery": "warning",
    "undelivered": "warning",
    "unstamped": "warning",
}
# How a finding says that it predicts one.
REJECTION = "such a history with a 400"


class Finding(BaseModel):
    """One broken rule. `events` holds the `seq` of each event involved."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    code: str
    severity: Severity
    message: str
    refused: bool = False
    line: int | None = None
    events: tuple[int, ...] = ()
    source: str | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.source, self.line) if part is not None)
        text = f"{self.code}{' (refused)' if self.refused else ''}: {self.message}"
        return f"{place}: {text}" if place else text


def finding(code: str, message: str, at: int, *witnesses: int) -> Finding:
    """A finding about the record numbered `at`, which in a log as written is also its line."""
    events = tuple(sorted({at, *witnesses}))
    return Finding(code=code, severity=SEVERITIES[code], message=message, line=at, events=events)
