"""One adapter's part in one run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ...log.rebuilding import HistoryKey
from ...protocol.errors import LamportError
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...run import nearby
from ...run.journal import NOWHERE, Place
from ...run.recorder import Recorder
from ...run.requests import RequestSeries
from .scope import Scope, current_scope, innermost, is_unattached

STANDS_IN = "_lamport_stands_in"  # on a stand-in for an agent of another process: its session


class BaseSession:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.journal = recorder.journal
        self.guard = recorder.guard
        self.latch = recorder.latch
        self.director = recorder.director
        self.top = Scope(self)
        self.after_last_chat: Callable[[], None] | None = None
        self._replayed_chats: set[object] = set()  # those under way
        self._program: Actor | None = None
        self.journal.place = self._place
        recorder.on_resume.append(self.restore)

    @property
    def is_open(self) -> bool:
        return not self.journal.closed

    def _place(self) -> Place:
        scope = current_scope()
        return scope if scope and scope.session.journal is self.journal else NOWHERE

    @property
    def program(self) -> Actor:
        with self.journal as journal, journal.lock:
            self._program = self._program or Actor(self, self.recorder.roster.enrol_name("(program)"))
            return self._program

    @property
    def may_forbid(self) -> bool:
        return self.latch.current is not None or self.director.paces

    def forbids(self, what: str, actor: Actor, scope: Scope) -> bool:
        """Whether a stop keeps `what` from happening, which then is also why the chat ends."""
        if not self.may_forbid:
            return False
        stop = self.latch.forbids(what, actor.name, scope.chat_id)
        if stop and scope.chat:
            scope.chat.stopped_by = stop
        return stop is not None

    def apply_served(self, records: list[Record], histories: dict[HistoryKey, list[Message]]) -> None:
        """Gives the agents what happened within work that a replay served instead of running."""

    def model_results_in(self, records: list[Record]) -> list[tuple[Record, Message]]:
        """Those within served work that cost something, each with its effects."""
        return [(record, self.director.effects_of(record)) for record in records if "usage" in record]

    def restore(self, after_crash: bool) -> None:
        """A replay has passed a resume. New agents are about to take over, or the old ones were cut off."""

    def outermost(self, outer: Scope) -> AbstractContextManager[None]:
        return self._replayed_chat() if self.director.paces and outer.is_outermost else nullcontext()

    @contextmanager
    def _replayed_chat(self) -> Iterator[None]:
        chat = object()
        try:
            self._replayed_chats.add(chat)
            with self.director.outermost():
                yield
        finally:
            with self.journal.lock:
                self._replayed_chats.discard(chat)
                if self.after_last_chat and not self._replayed_chats:
                    self.after_last_chat()

    @property
    def is_outlived(self) -> bool:
        """Whether this is a closed replay, one of whose chats goes on in a thread or a task."""
        return self.journal.closed and bool(self._replayed_chats) and not self.director.is_live

    def refuse_if_outlived(self) -> None:
        if self.is_outlived:
            raise LamportError("this chat's replay has been closed: let the chat end before the replay does")

    def taken(self, name: str) -> LamportError:
        return LamportError(
            f'the agent "{name}" belongs to another open run ({self.journal.source}): '
            "close that run first, or give each run agents of its own"
        )


class Actor:
    """Whoever work is logged for: an attached agent, or the program around them."""

    def __init__(self, session: BaseSession, name: str) -> None:
        self.session = session
        self.name = name
        self.requests: defaultdict[Hashable, RequestSeries] = defaultdict(RequestSeries)
        self.dumps: dict[str, Any] = {}  # what the adapter has made of this actor's latest messages
        self.is_a_helper = False  # known only as part of a tool, which other conversations may have too
        self.has_served_others = False

    def is_serving_others(self) -> bool:
        """Whether the caller is a conversation that no run holds, and only shares a tool with this one."""
        if not self.is_a_helper or innermost():
            return False
        is_elsewhere = is_unattached() or self.session.recorder not in nearby.in_sight()
        self.has_served_others |= is_elsewhere
        return is_elsewhere
