"""The parts of one run that a host's adapter works with."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..log.bodies import BodyReader
from ..log.chain import MAX_RECORD_BYTES, too_large
from ..log.files import log_path
from ..log.masks import Masks
from ..log.signing import Signer
from ..log.sinks import FileSink, MemorySink, Sink
from ..protocol.errors import LogError
from ..protocol.events import event_of
from ..protocol.records.base import FORMAT, VERSION, Record, stored_message
from ..protocol.values import encode
from ..version import __version__
from .director import Director
from .guard import Guard
from .journal import Journal
from .listener import Listener
from .open_runs import close_writer_of
from .options import Options
from .resuming import Reopened, Resumption, reopen
from .roster import Roster
from .stopping import Latch
from .work import WorkLog


class HostInfo(NamedTuple):
    name: str
    version: str


class Recorder:
    def __init__(
        self, options: Options, host: HostInfo | None, known_secrets: Iterable[str], director: Director
    ) -> None:
        self.options = options
        self.director = director
        self.run_id = secrets.token_hex(6)
        self.chats = 0
        self.values: dict[int, Any] = {}  # of coordination, by their records, and before any redaction
        self.resumption: Resumption | None = None
        # Whatever can fail comes before the file is opened, which may empty it.
        signer = None if options.key is None else Signer(options.key)
        masks = Masks(options.redact)
        masks.hide(known_secrets)
        self._host = host
        setting = _setting(options, host, masks)
        # Told when a replay passes a resume, and whether the agents' own state is spoilt by a crash.
        self.on_resume: list[Callable[[bool], None]] = []
        self.settle: Callable[[], None] = lambda: (
            None
        )  # logs the edits to histories that no delivery has shown
        sink, reopened = self._open_sink()
        try:
            listener = Listener(options.on_event, sink.path) if options.on_event else None
            self.journal = Journal(
                sink, masks, signer, listener, director.inspect if director.paces else None
            )
            self.journal.setting_text = to_json([setting["options"], setting["metadata"]]).decode()
            if reopened:
                self.resumption, self.run_id = reopened.resumption, reopened.resumption.run_id
            self.roster = Roster(self.journal)
            self.guard = Guard(self.journal, self.run_id, options.on_violation, director)
            self.latch = Latch(self.journal, self.roster, options, director)
            self.work = WorkLog(self.journal, self.latch)
            director.begin(self)
            with self.journal as journal, journal.lock:
                if reopened:
                    self._continue(reopened, setting)
                else:
                    identity = {"format": FORMAT, "version": VERSION, "run_id": self.run_id}
                    journal.append(journal.draft("header", **identity, **setting, **director.header_fields()))
            self.latch.start_timer()
        except BaseException:
            sink.close()
            raise

    def _open_sink(self) -> tuple[Sink, Reopened | None]:
        if (log := self.options.path) is None:
            return MemorySink(), None
        if self.options.resume:
            return reopen(Path(log), self.options)
        path = log_path(log, self.run_id)
        if self.options.overwrite:
            close_writer_of(path)
        return FileSink(path, overwrite=self.options.overwrite, fsync=self.options.fsync), None

    def _continue(self, reopened: Reopened, setting: Record) -> None:
        journal, resumption = self.journal, reopened.resumption
        journal.continue_from(reopened.recording)
        self.roster.know(resumption.agents)
        self.chats = resumption.chats
        deliveries = journal.rules.deliveries
        for send in [] if journal.rules.redacted else list(deliveries.in_flight.values()):
            if send.get("via") == "transport":
                details = event_of(send | {"kind": "send", "time": 0}, resumption.bodies.message).details
                if "digest" in details:
                    deliveries.keep_digest(send["message_id"], details["digest"])
        journal.append(journal.draft("resume", version=VERSION, **setting, **reopened.ending))
        self.complete_deliveries(resumption)
        resumption.release_records(Path(reopened.recording.source).absolute())

    def complete_deliveries(self, resumption: Resumption) -> None:
        """Those that a crash cut short."""
        for send in resumption.sends_cut_off(self.journal.rules.deliveries.in_flight):
            stored = stored_message(send)
            stamp = {"message_id": send["message_id"], "stamp": send["clock"]}
            chat_id = send.get("chat_id")
            if receive := self.guard.receive(send["peer"], send["agent"], stored, chat_id, **stamp):
                resumption.add(receive)

    def begin_anew(self, options: Options, after_crash: bool) -> None:
        """For a replay that comes to where another process took its recording over."""
        journal = self.journal
        if not after_crash:
            journal.seal()
        ending = {"after_crash": True} if after_crash else {}
        journal.append(
            journal.draft("resume", version=VERSION, **_setting(options, self._host, journal.masks), **ending)
        )
        self.options, self.guard.refuses = options, options.on_violation == "raise"
        self.latch.begin_anew(options)
        self.work.forget_all()

    @property
    def can_be_resumed(self) -> bool:
        """At any record, and not only from a copy that is exported between two chats."""
        return self.options.log is not None or self.director.passes_resumes

    def logged_body(self, number: int) -> Record:
        """A body of the log that was resumed, or one that a replay has copied."""
        bodies = self.resumption.bodies if self.resumption else self.director.bodies
        try:
            return (bodies or BodyReader()).message({"body": number})
        except ValueError as error:
            raise LogError(f"cannot read a value of {self.journal.source}: {error}") from None

    def begin_chat(self, sender: str, recipient: str, parent: str | None, opener: object) -> str:
        chat_id = self.director.chat_id((sender, recipient), parent, opener)
        if chat_id is None:
            self.chats += 1
            chat_id = f"chat-{self.chats}"
        record = self.journal.draft("chat_start", chat_id=chat_id, sender=sender, recipient=recipient)
        self.journal.append(record if parent is None else record | {"parent": parent})
        return chat_id

    def end_chat(self, chat_id: str, fields: Record, body: Record | None) -> None:
        self.latch.chat_ended(chat_id)
        stored = {"body": self.journal.store_body(body)} if body else {}
        self.journal.append(self.journal.draft("chat_end", chat_id=chat_id, **fields, **stored))


def _setting(options: Options, host: HostInfo | None, masks: Masks) -> Record:
    """What a header, and each record that resumes a log, says of its writer."""
    setting = {
        "writer": f"{FORMAT} {__version__}",
        "host": host and host.name,
        "host_version": host and host.version,
        "options": encode(options.for_header(masks.clean)),
        "redacted": options.redact is not None,
        "metadata": encode(options.metadata, masks.cleaner()),
    }
    if (size := len(to_json(setting))) > MAX_RECORD_BYTES - 10_000:
        raise too_large(size)
    masks.clean("")  # a `redact` that cannot work shows itself now
    return setting
