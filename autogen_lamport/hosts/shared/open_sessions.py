"""The open sessions of one adapter, and the wrappers that sit on its host's classes meanwhile."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from ...run import nearby
from ...run.locks import new_lock
from ...run.recorder import Recorder
from .patching import ClassPatches
from .scope import is_unattached
from .sdk import guard_sdks_for
from .session import Actor, BaseSession

S = TypeVar("S", bound=BaseSession)


class OpenSessions(Generic[S]):
    def __init__(self) -> None:
        self.patches = ClassPatches()
        self.collectors: list[S] = []  # the run with all_agents=True, if there is one
        self.outlived: set[S] = set()  # closed, but the wrappers must stay until their chats have failed
        self._lock = new_lock()
        self._sessions: weakref.WeakSet[S] = weakref.WeakSet()

    def all(self) -> list[S]:
        with self._lock:
            return list(self._sessions)

    def of(self, recorder: Recorder | None) -> S | None:
        return next((session for session in self.all() if session.recorder is recorder), None)

    def replaying(self) -> S | None:
        return self.of(nearby.replay_in_force())

    def caller(self, holder: Callable[[S], Actor | None]) -> Actor | None:
        """Whose model call it is, outside any chat. `holder` looks for the client in a run."""
        in_sight = nearby.in_sight()
        holders = [] if is_unattached() else list(filter(None, map(holder, self.all())))
        seen = [actor for actor in holders if actor.session.recorder in in_sight]
        if len(seen) == 1:
            return seen[0]
        if (
            replay := self.replaying()
        ):  # it takes even a stranger's call, so that it fails rather than goes out
            return next((actor for actor in holders if actor.session is replay), None) or replay.program
        collector = next((session for session in self.collectors if session.recorder in in_sight), None)
        if collector and not seen:
            return collector.program
        if seen:
            what = "a call, outside any chat, of a model client that several open runs share"
            cure = "Make it within the `with` block of its own run, and of no other that has this client"
        else:
            what = "a model call that no attached agent makes"
            cure = "Attach that agent, pass all_agents=True, or call the client within its run's `with` block"
        concerned = in_sight or [actor.session.recorder for actor in holders]
        nearby.warn_unrecorded([run for run in concerned if not run.work.has_opaque_work], what, cure)
        return None

    def add(self, session: S, patch_classes: Callable[[], None]) -> S:
        with self._lock:
            self._sessions.add(session)
            if session.recorder.options.all_agents:
                self.collectors.append(session)
            patch_classes()
        return session

    def remove(self, session: S) -> None:
        with self._lock:
            self._sessions.discard(session)
            if session in self.collectors:
                self.collectors.remove(session)
            if session.is_outlived:
                self.outlived.add(session)
                session.after_last_chat = lambda: self.remove(session)
            else:
                self.outlived.discard(session)
            if not (self._sessions or self.outlived):
                self.patches.remove()
        guard_sdks_for(session, session.is_outlived)
