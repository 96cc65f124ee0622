"""The outcome of a call, and where it comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from ..log.bodies import BodyReader
from ..log.rebuilding import HistoryKey
from ..protocol.errors import LamportError
from ..protocol.messages import Message
from ..protocol.records.base import VERSION, Record
from ..protocol.values import describe, safe_name
from .stops import Stop

_OUTCOME_FIELDS = (
    "whole",
    "error",
    "status",
    "failed",
    "missing",
    "exit_code",
    "choice",
    "remembered",
    "interrupted",
    "cancelled",
    "verdict",
    "edited",
)


class Outrun(LamportError):
    """Ends a replayed turn that ran beside one that failed. The program gets that one's error."""


class Outcome(NamedTuple):
    """What came back: a body, the result record's other fields, and what the call did besides."""

    body: Message
    fields: Record
    effects: Message = {}  # noqa: RUF012  (never changed in place)


def outcome_of(result: Record, bodies: BodyReader) -> Outcome:
    fields = {key: result[key] for key in _OUTCOME_FIELDS if key in result}
    return Outcome(bodies.message(result), fields, effects_of(result, bodies))


def effects_of(result: Record, bodies: BodyReader) -> Message:
    return bodies.message({"body": result["effects"]}) if "effects" in result else {}


def failure(error: BaseException) -> Outcome:
    kind = type(error)
    fields: Record = {"error": safe_name(f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."))}
    status = error.code if isinstance(error, SystemExit) else getattr(error, "status_code", None)
    if type(status) is int:
        fields["status"] = status
    return Outcome({"content": describe(error)}, fields)


class OutcomeSource:
    """What a replay changes about a run. This base class is the live run, which knows no outcome."""

    paces = False  # whether `inspect` and the waits do anything, so that a live run can leave them out
    version = VERSION  # the format of the part that is being replayed
    passes_resumes = False  # whether the run must keep all that a resume would need, even in memory
    scripts_recording: str | None = None  # the real path of the log that the `replay` command was given

    def begin(self, recorder: Any) -> None:
        """Called with the run's `Recorder` before its first record."""

    def header_fields(self) -> Record:
        return {}

    @property
    def is_live(self) -> bool:
        """Whether requests may leave the process."""
        return True

    @property
    def bodies(self) -> BodyReader | None:
        """All that this run has stored, if that is kept."""
        return None

    @property
    def may_go_live(self) -> bool:
        return True

    def recorded_body(self, number: int) -> Message:
        raise NotImplementedError

    def take_lookup(self, what: str, subject: str) -> Record | None:
        """The next time that the recorded program looked at this in a memory."""
        return None

    def inspect(self, record: Record) -> None:
        """Sees each record before it is written, and may raise."""

    def chat_id(self, names: tuple[str, str], parent: str | None, task: Iterable[object]) -> str | None:
        """The ID that this chat must have, if any."""
        return None

    def wait(self, agent: str | None) -> None:
        """Returns when the caller's next tick is due. Call it without the journal's lock."""

    async def a_wait(self, agent: str | None) -> None:
        """The same, letting other tasks run."""

    async def a_wait_for_earlier_tools(self, agent: str, call_id: str) -> None:
        """Parallel calls may reach their tools in another order each time."""

    async def a_end_if_outrun(self, agent: str | None, before: str) -> None:
        """Raises where another turn's error ended this one, `before` a tick or a call of that kind."""

    async def a_wait_for_cancellation(self, agent: str) -> None:
        """Where a timeout cut the recorded chat off here, waits for the program's timeout to do so again."""

    async def a_wait_if_cut_off(self) -> None:
        """The same before a step, if the recorded turn or chat was cancelled with none left."""

    async def a_wait_if_cancelled(self, call: Record, even_with_its_chat: bool) -> None:
        """And the same within a served call, if the outermost chat went on, or else `even_with_its_chat`."""

    def stop_for(self, what: str, agent: str, chat_id: str | None, current: Stop | None) -> Stop | None:
        return current

    def obeys_stop_call(self) -> bool:
        return True

    def recorded_next(self, agent: str, chat_id: str | None) -> Record | None:
        """What the recording has in this place, for a choice that a replay must not make anew."""
        return None

    def next_of_all(self) -> Record | None:
        """The first record that a replay has yet to make."""
        return None

    def upcoming(self, kind: str) -> Iterable[Record]:
        """Those that a replay has yet to make before the next resume."""
        return ()

    def take_resumed_pattern(self, is_alike: Callable[[str], bool]) -> str | None:
        """The earlier call that the recorded program took up by such a call as this one makes now."""
        return None

    @property
    def awaits_next_process(self) -> bool:
        """Whether all so far is what one process has recorded, and another has added more."""
        return False

    def knows_next(self, agent: str, chat_id: str | None) -> bool:
        """Whether the call that the agent is about to make will be served."""
        return False

    def serves(self, call: Record) -> bool:
        """Whether the outcome comes from a log. If so, wait for it and then take it."""
        return False

    def edit_of_result(self, call: Record) -> str | None:
        """The text that a fork puts in the place of what this call gives."""
        return None

    def edit_of_message(self, agent: str, chat_id: str | None) -> str | None:
        """The same for the message that the agent is about to send."""
        return None

    def serve_decision(self, request: Record) -> bool:
        """Logs the recorded one, if it was acted on. Says whether the recording tells how this wait ends."""
        return False

    def lacks_decision(self, request: Record) -> Exception:
        """The error for a recorded wait that nothing ended."""
        raise NotImplementedError

    def wait_for(self, call: Record) -> None:
        """Returns when all that happened within the call has been applied."""

    async def a_wait_for(self, call: Record) -> None:
        """The same, letting other tasks run."""

    def take(self, call: Record) -> tuple[Outcome, list[Record], dict[HistoryKey, list[Message]]]:
        """The served call's outcome, its usage, and the histories that it changed."""
        raise NotImplementedError

    def records_within(self, call: Record) -> list[Record]:
        """What the recording holds of all that happened within the served call."""
        return []

    def effects_of(self, result: Record) -> Message:
        """For one of `records_within`."""
        return {}

    def give_up(self, call: Record, why: str) -> Exception:
        """The error for a served outcome that cannot be turned back into a value."""
        raise NotImplementedError

    def allows_request(self, call: Record | None) -> bool:
        """Whether a request may leave the process, as part of this call or of none."""
        return True

    def refuse_request(self, why: str) -> Exception:
        """The error for one that may not."""
        raise NotImplementedError

    def outermost(self) -> AbstractContextManager[None]:
        """Around a chat or turn that no other holds. One that a recorded crash cuts off ends here."""
        return nullcontext()

    def end(self, interrupted: bool) -> Exception | None:
        """Called before the seal. Gives the error that closing the run must raise."""
        return None
