"""The parts of one run that a host's adapter works with."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..log.bodies import Masks, too_large
from ..log.chain import MAX_RECORD_BYTES
from ..log.signing import Signer
from ..log.sinks import FileSink, MemorySink, Sink, log_path
from ..protocol.records import FORMAT, VERSION
from ..protocol.values import encode
from ..version import __version__
from .guard import Guard
from .journal import Journal
from .listener import Listener
from .open_runs import close_writer_of
from .options import Options
from .roster import Roster
from .stopping import Latch
from .work import WorkLog


class HostInfo(NamedTuple):
    name: str
    version: str


class Recorder:
    def __init__(self, options: Options, host: HostInfo | None, known_secrets: Iterable[str]) -> None:
        self.options = options
        self.run_id = secrets.token_hex(6)
        # Whatever can fail comes before the file is opened, which may empty it.
        signer = None if options.key is None else Signer(options.key)
        masks = Masks(options.redact)
        masks.hide(known_secrets)
        header: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "run_id": self.run_id,
            "writer": f"{FORMAT} {__version__}",
            "host": host and host.name,
            "host_version": host and host.version,
            "options": encode(options.for_header(masks.clean)),
            "redacted": options.redact is not None,
            "metadata": encode(options.metadata, masks.cleaner()),
        }
        if (size := len(to_json(header))) > MAX_RECORD_BYTES - 1000:
            raise too_large(size)
        if options.redact:
            masks.clean("")
        listener = Listener(options.on_event) if options.on_event else None
        self.journal = Journal(self._open_sink(), masks, signer, listener)
        self.roster = Roster(self.journal)
        self.guard = Guard(self.journal, self.run_id, options.on_violation)
        self.latch = Latch(self.journal, self.roster, options)
        self.work = WorkLog(self.journal, self.latch)
        self._chats = 0
        try:
            self.journal.append(self.journal.draft("header", **header))
        except BaseException:
            self.journal.close()
            raise
        self.latch.start_limits()

    def _open_sink(self) -> Sink:
        if (log := self.options.path) is None:
            return MemorySink()
        path = log_path(log, self.run_id)
        if self.options.overwrite:
            close_writer_of(path)
        return FileSink(path, overwrite=self.options.overwrite, fsync=self.options.fsync)

    def begin_chat(self, sender: str, recipient: str, parent: str | None) -> str:
        self._chats += 1
        chat_id = f"chat-{self._chats}"
        record = self.journal.draft("chat_start", chat_id=chat_id, sender=sender, recipient=recipient)
        self.journal.append(record if parent is None else record | {"parent": parent})
        return chat_id
