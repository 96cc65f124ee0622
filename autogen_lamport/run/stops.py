"""A stop, and the exceptions that carry it out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..protocol.errors import LamportError

Source = Literal["command", "call", "limit", "bus"]

# Whose words a message holds. "other" is tool or code output, or an echo, and is never a command.
Voice = Literal["person", "agent", "other"]


@dataclass(frozen=True)
class Stop:
    """Why a run is stopped. `by` is a log name; `limit` is the field of `Limits` that was reached."""

    reason: str
    by: str | None = None
    source: Source = "call"
    limit: str | None = None

    @property
    def warning(self) -> str:
        why = self.reason or "no reason given"
        return f"the run is stopped ({why}), so this chat gets no reply: call run.clear_stop() first"


class Halted(LamportError):
    """Unwinds a reply whose next step may not start. The turn that it belongs to catches it."""

    def __str__(self) -> str:
        return "cancelled: the run was stopped"

    @classmethod
    def caused(cls, error: BaseException | None) -> bool:
        """A host may have wrapped it in errors of its own."""
        seen: set[int] = set()  # causes may form a ring
        while error is not None and not isinstance(error, cls) and id(error) not in seen:
            seen.add(id(error))
            error = error.__cause__
        return isinstance(error, cls)


CUT_SHORT = f"{Halted()} while this ran. It may have taken effect."


class NoSpeaker(LamportError):
    """Raised by a selector to end an attached AgentChat team, which has no such way of its own."""
