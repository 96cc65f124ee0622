"""The one place where records are numbered, chained, written and fed to the rules."""

from __future__ import annotations

import warnings
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..log.bodies import BodyWriter
from ..log.chain import GENESIS, Checkpoint
from ..log.intact import IntactLog
from ..log.lines import numbered
from ..log.masks import Masks
from ..log.scan import Scan
from ..log.signing import Signer
from ..log.sinks import Sink
from ..log.v2 import as_broadcast, lines_of, records_in
from ..log.verify import Verification
from ..protocol.errors import LamportError, LogError
from ..protocol.findings import Finding
from ..protocol.messages import EFFECTS_LAYOUT, Message, split
from ..protocol.records.base import Record, now
from ..protocol.records.kinds import KINDS
from ..protocol.rules.engine import Rules
from ..protocol.stamps import next_clock
from .listener import Listener
from .locks import new_lock


class Position(NamedTuple):
    """The chat, and the record of the call or turn, that the calling code is within."""

    chat_id: str | None
    within: int | None


CURRENT: ContextVar[Any] = ContextVar("autogen_lamport_scope", default=None)  # a `Scope`
_READ_BY_THE_RULES = ("arbitration", "pattern", "answer")
_MOST_BUS_FINDINGS = 1000  # an outage makes one for each message; the log has them all


class Journal:
    """Use it within `with journal, journal.lock:`.

    The first does what must wait until the lock is free. The second is bare, for the sake of Ctrl-C.
    """

    def __init__(
        self,
        sink: Sink,
        masks: Masks,
        signer: Signer | None,
        listener: Listener | None,
        inspect: Callable[[Record], None] | None,
    ) -> None:
        self._inspect = inspect
        self.sink = sink
        self.masks = masks
        self.rules = Rules()
        self.rules.deliveries.go_live()
        self._bus_findings = 0
        self.findings: list[Finding] = []
        self.count = 0
        self.setting_text = ""  # what this process has written of its options and metadata
        self.closed = False
        self.failure: LamportError | None = None
        self._head = GENESIS
        self._lines = array("I", [0])  # of each record, by its seq
        self._planned: list[Record] = []  # what is left of the broadcast in the last line, last first
        self._bodies = BodyWriter(masks, self.rules.learn)
        self._signer = signer
        self._listener = listener
        self.lock = new_lock()
        self.interruptions = 0  # after each, what a caller remembers of the log may lack its last record
        self._is_damaged = False
        self._in_doubt = False  # a record may be in the sink and not yet in the rules
        self._deferred: deque[Callable[[], None]] = deque()

    def place(self) -> Position:
        scope = CURRENT.get()
        return (
            Position(scope.chat_id, scope.within) if scope and scope.journal is self else Position(None, None)
        )

    def __enter__(self) -> Journal:
        if self._in_doubt and not self.lock._is_owned():
            with self.lock:
                if self._in_doubt and self.usable:  # a second Ctrl-C fell into the reload
                    self._reload_after_interrupt()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is not None and not isinstance(error, LamportError):
            self.interruptions += 1
        if (self._deferred or self._listener) and not self.lock._is_owned():
            while self._deferred:
                with self.lock:
                    if self._deferred:
                        self._deferred.popleft()()
            if self._listener:
                self._listener.tell()

    def when_idle(self, action: Callable[[], None]) -> None:
        """For a caller that may be a signal handler, and so may have interrupted the writing of a record."""
        if self.lock._is_owned():
            self._deferred.append(action)
            return
        with self, self.lock:
            action()

    def hide(self, secrets: Iterable[str]) -> None:
        if not self.masks.hide(secrets):
            return
        self._bodies.forget_recent()
        if self.masks.without_secrets(self.setting_text) != self.setting_text:
            self.setting_text = ""
            text = (
                f"the header of {self.source} holds a secret of an agent that was attached later: "
                "give that agent to attach(), or keep the secret out of `metadata`"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    @property
    def usable(self) -> bool:
        return not (self.closed or self.failure)

    @property
    def source(self) -> str:
        return str(self.sink.path or "<memory>")

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.count, self._head)

    def store(self, message: Message) -> Record:
        """The fields by which a record refers to this message."""
        body, envelope = split(message)
        stored = {"body": self.store_body(body)}
        return stored | self.masks.clean_envelope(envelope) if envelope else stored

    def store_effects(self, effects: Message) -> int:
        return self._bodies.store(effects, EFFECTS_LAYOUT)

    def store_pieces(self, pieces: Sequence[Message | slice]) -> list[Any]:
        return [
            [piece.start, piece.stop] if isinstance(piece, slice) else self.store(piece) for piece in pieces
        ]

    def store_body(self, body: Message, in_passing: bool = False) -> int:
        if (numbers := self.review_bodies()) is not None:
            return self._bodies.store_among(numbers, body)
        return self._bodies.store_in_passing(body) if in_passing else self._bodies.store(body)

    def review_bodies(self) -> dict[bytes, int] | None:
        """Those of the review that the caller is working for, if it is."""
        scope = CURRENT.get()
        return scope.ask.bodies if scope and scope.ask and scope.journal is self else None

    def store_body_for(self, kind: str, body: Message) -> int:
        return self._bodies.store_afresh(body) if kind in _READ_BY_THE_RULES else self.store_body(body)

    def draft(self, kind: str, **fields: Any) -> Record:
        return self.draft_in(None, kind, fields)

    def draft_tick(self, kind: str, agent: str, chat_id: str | None, fields: Record) -> Record:
        own = self.rules.clocks.get(agent, 0)
        clock = next_clock(own, fields["stamp"]) if "stamp" in fields else own + 1
        return self.draft_in(chat_id, kind, {"agent": agent, "clock": clock, **fields})

    def draft_in(self, chat_id: str | None, kind: str, fields: Record) -> Record:
        """The next record. It is valid until another is appended."""
        time = self._planned[-1]["time"] if self._planned else now()
        record = {"seq": self.count + 1, "kind": kind, "time": time, **fields}
        if (scope := CURRENT.get()) and scope.within and scope.journal is self:
            record["within"] = scope.within
        if chat_id is not None:
            record["chat_id"] = chat_id
        return record

    def require_open(self) -> None:
        if self.failure and not isinstance(self.failure, LogError):
            raise self.failure
        if self.failure:
            raise LogError(f"this run cannot go on: {self.failure}")
        if self.closed:
            raise LamportError("this run is closed: attach again to record more")

    def append(
        self, record: Record, judged: list[Finding] | None = None, others: Sequence[str] = ()
    ) -> Record:
        """`judged` is what the rules have just said of it. A send may be about to go to `others` as well."""
        if self.failure or self.closed:
            self.require_open()
        kind = record["kind"]
        for name in KINDS[kind].texts:
            if name in record:
                record[name] = self.store_body({"content": record[name]})
        if bodies := self._bodies.unwritten:
            record["bodies"] = bodies
        if self._inspect:
            self._inspect(record)
        send = self.rules.deliveries.in_flight.get(record.get("message_id", "")) if self._listener else None
        try:
            self._in_doubt = True
            # Any record but the next one of a broadcast cuts that line short, by its seq.
            if self._planned and self._planned[-1] == record:
                self._planned.pop()
                self._lines.append(self._lines[-1])
            else:
                self._write(record, others)
            self.count = record["seq"]
            if bodies:
                self._bodies.written_up_to(int(next(reversed(bodies))))
            if findings := self.rules.feed(record, judged):
                self._keep(findings, record)
            if self._listener:
                self._listener.queue(record, send)
            self._in_doubt = False
        except LogError as error:  # its bodies are numbered, so no later record could be read
            self.failure = error
            raise
        except BaseException:  # Ctrl-C can fall between any two of these steps
            self._reload_after_interrupt()
            if self._listener and self.count == record["seq"]:
                self._listener.queue(record, send)
            raise
        # Within a chat, looking at each step would cost a tenth more.
        if kind == "chat_end" if "chat_id" in record else kind not in ("history", "saved_state"):
            self._warn_of_damage()
        return record

    def _warn_of_damage(self) -> None:
        if not self._is_damaged and (damage := self.sink.damage()):
            self._is_damaged = True
            warnings.warn(damage, RuntimeWarning, stacklevel=3)

    def _write(self, record: Record, others: Sequence[str]) -> None:
        if self._planned:  # whose time it was drafted with
            record["time"] = now()
        if others:  # a message on a transport is received in its own time
            record = as_broadcast(record, others, None if "via" in record else self.rules.clocks)
        lines, head = lines_of(record, self._head, self._signer)
        self.sink.write(lines)
        self._head, self._planned = head, records_in(record)[:0:-1] if others else []
        self._lines.append(self._lines[-1] + 1 + len(self._bodies.unwritten))

    def _keep(self, findings: list[Finding], record: Record) -> None:
        if "bus" in record or record["kind"] == "drop":
            self._bus_findings += 1
            if self._bus_findings > _MOST_BUS_FINDINGS:
                return
        self.report(findings)

    def report(self, findings: Iterable[Finding]) -> None:
        """The rules know a record only by its seq."""
        for found in findings:
            self.findings.append(
                found.model_copy(update={"source": self.source, "line": self._lines[found.line or 0]})
            )

    def _take_over(self, log: Verification) -> None:
        self.count, self._head, self.rules = log.count, log.head, log.rules
        self._bodies.learn = self.rules.learn
        self._lines, self._planned = log.scan.lines, []
        self.rules.deliveries.go_live()
        self.findings = [found for found in log.findings if found.code != "torn-tail"]

    def continue_from(self, recording: IntactLog) -> None:
        self._take_over(recording.verification)
        self._bodies.know(recording.bodies)

    def _reload_after_interrupt(self) -> None:
        try:
            self.sink.drop_unfinished_write()
            log = self.verify(self.sink.contents(), self.count) if self.sink.size else None
        except LogError as error:
            self.failure = error
            return
        if log:
            self._take_over(log)
            self._bodies.written_up_to(log.rules.body_count)
            for number, body in self._bodies.unwritten.items():
                self.rules.learn(int(number), body)
        self._in_doubt = False

    def verify(self, lines: Iterable[bytes], last_seq: int) -> Verification:
        return Verification(Scan(self.source, numbered(lines), last_seq=last_seq))

    def snapshot_seal(self) -> bytes:
        """The lines that end a copy of the log so far."""
        seal = self.draft("seal", snapshot=True, summary=self.rules.summary())
        if self._bodies.unwritten:
            seal["bodies"] = self._bodies.unwritten
        return lines_of(seal, self._head, self._signer)[0]

    def seal(self, completed: bool) -> None:
        flag = {"completed": True} if completed else {}
        self.append(self.draft("seal", **flag, summary=self.rules.summary()))

    def close(self) -> None:
        self.closed = True
        self.sink.close()
