"""The parts of one run, and how its log begins or goes on."""

from __future__ import annotations

import asyncio
import secrets
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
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
from ..protocol.records.base import FORMAT, VERSION, Record
from ..protocol.values import decode, encode
from ..version import __version__
from .approvals import Approvals
from .call_log import CallLog
from .guard import Guard, stamp_of
from .journal import CURRENT, Journal
from .listener import Listener, Observer
from .open_runs import close_writer_of
from .options import Options
from .outcomes import Outcome, OutcomeSource
from .resuming import Reopened, Resumption, reopen
from .roster import Roster
from .stop_signal import StopSignal

# Asked before each call whose outcome is not known yet, without the journal's lock. It may raise, or give
# an outcome that takes the place of making the call.
Policy = Callable[[Any], Outcome | None]


class HostInfo(NamedTuple):
    name: str
    version: str


class Recorder:
    def __init__(
        self,
        options: Options,
        host: HostInfo | None,
        known_secrets: Iterable[str],
        outcomes: OutcomeSource,
        observer: Observer | None = None,
    ) -> None:
        self.options = options
        self.outcomes = outcomes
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
        self.hosts: dict[str, Any] = {}  # each a `Host`, by its name
        self.renew_wrappers: Callable[[], None] = lambda: None  # those that another library took away
        self.on_close: dict[str, Callable[[], None]] = {}  # such as of memories, by their stores
        self.policies: list[Policy] = []
        self.after_last_chat: Callable[[], None] | None = None
        self._held_chats: dict[object, asyncio.AbstractEventLoop | None] = {}  # those under way
        sink, reopened = self._open_sink()
        try:
            if reopened:
                options = self.options = reopened.options
                setting = _setting(options, host, masks)
            # Such a chat must fail if it outlives the run, rather than go on live or unguarded.
            self.holds_chats = outcomes.paces or bool(options.approve)
            listener = (
                Listener(options.on_event, observer, sink.path, CURRENT.get)
                if options.on_event or observer
                else None
            )
            self.journal = Journal(
                sink, masks, signer, listener, outcomes.inspect if outcomes.paces else None
            )
            self.journal.setting_text = to_json([setting["options"], setting["metadata"]]).decode()
            if reopened:
                self.resumption, self.run_id = reopened.resumption, reopened.resumption.run_id
            if observer and listener:
                listener.know(reopened.recording.records if reopened else ())
                observer.begin(
                    self.run_id, str(sink.path) if sink.path else None, decode(setting["metadata"])
                )
                self.on_close["spans"] = listener.close
            self.roster = Roster(self.journal)
            self.roster.renamed = options.renamed or {}
            self._unmatched: set[str] = set()
            self.guard = Guard(self.journal, self.run_id, options.on_violation, outcomes)
            self.stop_signal = StopSignal(self.journal, self.roster, options, outcomes)
            self.calls = CallLog(self.journal, self.stop_signal)
            self.approvals = Approvals(
                self.journal, outcomes, partial(Recorder.logged_body, weakref.proxy(self))
            )
            outcomes.begin(self)
            with self.journal as journal, journal.lock:
                if reopened:
                    self._continue(reopened, setting)
                else:
                    identity = {"format": FORMAT, "version": VERSION, "run_id": self.run_id}
                    journal.append(journal.draft("header", **identity, **setting, **outcomes.header_fields()))
            self._first_clocks = dict(self.journal.rules.clocks)
            self.stop_signal.start_timer()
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
        self.stop_signal.count_the_log(resumption.count_messages)
        resumption.release_records(Path(reopened.recording.source).absolute())

    def complete_deliveries(self, resumption: Resumption) -> None:
        """Those that a crash cut short."""
        for send in resumption.sends_cut_off(self.journal.rules.deliveries.in_flight):
            if receive := self.guard.receive(
                send["peer"], send["agent"], None, send.get("chat_id"), stamp_of(send)
            ):
                resumption.add(receive)

    def begin_anew(self, options: Options, after_crash: bool, completed: bool) -> None:
        """For a replay that comes to where another process took its recording over."""
        journal = self.journal
        if not after_crash:
            journal.seal(completed)
        ending = {"after_crash": True} if after_crash else {}
        journal.append(
            journal.draft("resume", version=VERSION, **_setting(options, self._host, journal.masks), **ending)
        )
        self.options, self.guard.refuses = options, options.on_violation == "raise"
        self.roster.renamed = options.renamed or {}
        self.stop_signal.begin_anew(options)
        self.calls.forget_all()

    @property
    def has_completed(self) -> bool:
        """A process that has at most decided an approval leaves the program as it found it."""
        rules = self.journal.rules
        has_taken_up_a_pattern = bool(self.resumption and self.resumption.resumed_patterns)
        has_worked = has_taken_up_a_pattern or rules.clocks != self._first_clocks
        return has_worked and self.calls.are_all_over and not (self.approvals.waits or rules.is_stopped)

    @property
    def can_be_resumed(self) -> bool:
        """At any record, and not only from a copy that is exported between two chats."""
        return self.options.log is not None or self.outcomes.passes_resumes

    def logged_body(self, number: int) -> Record:
        """A body of the log that was resumed, or one that a replay has copied."""
        bodies = self.resumption.bodies if self.resumption else self.outcomes.bodies
        if self.resumption:
            self.resumption.require_unerased(number)
        try:
            return (bodies or BodyReader()).message({"body": number})
        except ValueError as error:
            raise LogError(f"cannot read a value of {self.journal.source}: {error}") from None

    def report_unmatched(self, names: Iterable[str]) -> None:
        """Each once. They are log names, of agents that have state in the resumed log and are not there."""
        new = sorted(name for name in set(names) - self._unmatched if not self.roster.is_gone(name))
        self._unmatched.update(new)
        if new and self.outcomes.is_live:
            old = self.roster.own_name(new[0])
            text = (
                f"{self.journal.source} holds the state of {', '.join(new)}, which matches no agent: "
                f'pass renamed={{"{old}": "its new name"}}, or renamed={{"{old}": None}} if it is gone'
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    def settle(self) -> None:
        """Logs the edits to histories that no delivery has shown."""
        for host in list(self.hosts.values()):
            host.settle()

    @contextmanager
    def held_chat(self, is_outermost: bool) -> Iterator[None]:
        """An inner one too, since a task of its own may outlive the chat around it."""
        let_go = self.hold()
        try:
            with self.outcomes.outermost() if is_outermost else nullcontext():
                yield
        finally:
            let_go()

    def hold(self) -> Callable[[], None]:
        def let_go() -> None:
            with self.journal.lock:
                self._held_chats.pop(chat, None)
                if self.after_last_chat and not self._held_chats:
                    self.after_last_chat()

        chat = object()
        if self.holds_chats:
            self._held_chats[chat] = asyncio._get_running_loop()
        return let_go

    def let_go_if_abandoned(self) -> None:
        """A task that began while its loop was shutting down never ends."""
        loops = list(self._held_chats.values())
        if self.after_last_chat and loops and all(loop and loop.is_closed() for loop in loops):
            self._held_chats.clear()
            self.after_last_chat()

    @property
    def is_outlived(self) -> bool:
        """Whether this is a closed replay or guarded run, one of whose chats still goes on."""
        if not (self.journal.closed and self._held_chats):
            return False
        return bool(self.options.approve) or not self.outcomes.is_live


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
