"""What a run takes over from the log that it continues."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..log.rebuilding import HistoryBook
from ..log.recording import Recording
from ..log.signing import Verifier
from ..log.sinks import FileSink
from ..protocol.errors import LamportError, LogError
from ..protocol.messages import Message, tool_parts
from ..protocol.records import STATE, Record
from .options import Options
from .work import Outcome, outcome_of

_INTERRUPTED = "Error: this call was interrupted by a crash and was not run again. It may have taken effect."


@dataclass(frozen=True)
class InterruptedCall:
    """A tool that was started and left no result. It may or may not have had its effect."""

    agent: str
    tool: str
    arguments: Any
    call_id: str | None
    seq: int


@dataclass
class Broadcast:
    """The last message that an agent received in a chat that never ended, and who has had it from there."""

    entry: Message
    author: str
    reached: set[str] = field(default_factory=set)
    in_group: bool = False


class Resumption:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.book = HistoryBook(recording.bodies)
        self.broadcasts: dict[tuple[str, str], Broadcast] = {}  # by chat and receiver
        self.verdicts = [record for record in recording.records if record["kind"] == "arbitration"]
        self._last_ticks: dict[str, Record] = {}
        # Tool runs whose results were never sent, with the outcome if they got as far as that.
        self._unanswered: dict[int, tuple[InterruptedCall, Outcome | None]] = {}
        try:
            for record in recording.records:
                self.add(record)
        except ValueError as error:
            raise LogError(f"cannot resume {recording.source}: {error}") from None

    def add(self, record: Record) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        changed = self.book.add(record)
        if kind == "tool" and not record.get("transparent"):
            arguments = self.recording.bodies.message(record).get("content")
            call = InterruptedCall(
                record["agent"], record["tool"], arguments, record.get("call_id"), record["seq"]
            )
            self.forget(
                self.find(
                    call.agent,
                    call.tool,
                    call.arguments,
                    call.call_id,
                    any_id="within" in record and bool(chat_id),
                )
            )
            self._unanswered[call.seq] = call, None
        elif (
            kind == "result"
            and record["of"] in self._unanswered
            and not {"error", "interrupted"} & record.keys()
        ):
            call = self._unanswered[record["of"]][0]
            self._unanswered[call.seq] = call, outcome_of(record, self.recording.bodies)
        elif kind == "history" and record["peer"] == STATE:
            # A team goes on from its saved state, and so must not repeat the tools that it ran since.
            for call, outcome in list(self._unanswered.values()):
                if outcome and f"{call.agent}/".startswith(f"{record['owner']}/"):
                    self.forget(call)
        elif kind == "send" and self._unanswered and "body" in record and record.get("via") != "publish":
            self.sent(record["agent"], self.recording.bodies.message(record))
        elif (
            kind == "reply" and chat_id is None and self._unanswered
        ):  # the program itself has taken the results
            finished = [call for call, outcome in self._unanswered.values() if outcome]
            for call in finished if not self._in_a_history(record["agent"]) else ():
                self.forget(call)
        if kind == "chat_end":
            self._last_ticks.pop(record["chat_id"], None)
            self.broadcasts = {key: value for key, value in self.broadcasts.items() if key[0] != chat_id}
        elif kind == "resume":
            self._last_ticks.clear()
            self.broadcasts.clear()
        elif kind == "history" and record.get("group"):
            for (_, receiver), broadcast in self.broadcasts.items():
                broadcast.in_group |= receiver == record["owner"]
        elif changed and chat_id and kind in ("send", "receive"):
            self._last_ticks[chat_id] = record
            if kind == "receive":
                self._follow_broadcast(record, self.book.histories[changed][-1])

    def _follow_broadcast(self, receive: Record, entry: Message) -> None:
        chat_id, receiver, sender = receive["chat_id"], receive["agent"], receive["peer"]
        self.broadcasts[chat_id, receiver] = Broadcast(entry, sender, {sender})
        if relayed := self.broadcasts.get((chat_id, sender)):
            relayed.reached.add(receiver)

    def _in_a_history(self, agent: str) -> bool:
        """Whether one of the agent's histories still ends in a call."""
        histories = (history for (owner, _), history in self.book.histories.items() if owner == agent)
        return any(history and tool_parts(history[-1]).calls for history in histories)

    def sent(self, agent: str, message: Message) -> None:
        """A call is dealt with only once its result has been sent."""
        for key in tool_parts(message).results:
            for call, _ in list(self._unanswered.values()):
                by_name = key.legacy and not call.call_id and key.id == call.tool
                if by_name or (call.agent == agent and key.id == (call.call_id or "")):
                    self.forget(call)

    def sends_cut_off(self) -> list[Record]:
        """Each was the last thing that its chat did: the crash fell between it and its receive."""
        in_flight = self.recording.verification.rules.deliveries.in_flight
        return [
            send for send in self._last_ticks.values() if in_flight.get(send.get("message_id", "")) is send
        ]

    @property
    def interrupted(self) -> list[InterruptedCall]:
        return [call for call, outcome in self._unanswered.values() if outcome is None]

    def find(
        self, agent: str, tool: str, arguments: Any, call_id: str | None, any_id: bool = False
    ) -> InterruptedCall | None:
        for call, _ in self._unanswered.values():
            if (call.agent, call.tool, call.arguments) == (agent, tool, arguments) and (
                any_id or call.call_id == call_id
            ):
                return call
        return None

    def outcome_for(self, call: InterruptedCall) -> Outcome:
        """What stands in for running the tool a second time."""
        if outcome := self._unanswered[call.seq][1]:
            return outcome
        text = f"{call.tool} was interrupted, and is not run again: see run.interrupted_calls"
        warnings.warn(text, RuntimeWarning, stacklevel=2)
        return Outcome({"content": _INTERRUPTED}, {"failed": True, "interrupted": True})

    def forget(self, call: InterruptedCall | None) -> None:
        if call:
            del self._unanswered[call.seq]


def reopen(path: Path, options: Options) -> tuple[FileSink, Resumption | None, Record]:
    """The locked file, what it holds, and the fields that say how it ended. It is unchanged on an error."""
    sink = FileSink(path, keep=True, fsync=options.fsync)
    try:
        if not path.stat().st_size:
            return sink, None, {}
        recording = Recording(path, "resume")
        _require_resumable(recording, options)
        resumption = Resumption(recording) if recording.records else None
        fields: Record = {} if recording.verification.sealed else {"after_crash": True}
        if side_file := sink.mend(torn=recording.verification.torn is not None):
            fields["torn"] = side_file.name
    except BaseException:
        sink.close()
        raise
    return sink, resumption, fields


def _require_resumable(recording: Recording, options: Options) -> None:
    if recording.redacted and not (options.allow_redacted and options.redact):
        raise LamportError(
            f"{recording.source} is redacted, so the agents would go on from redacted histories: "
            "to accept that, pass allow_redacted=True and the same `redact`"
        )
    signed = [seal for seal in recording.verification.seals.values() if seal]
    if options.key is not None and signed and not Verifier(options.key).accepts(*signed[-1]):
        raise LogError(f"cannot resume {recording.source}: its signature does not fit this key")
