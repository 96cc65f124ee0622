"""The open sessions of one adapter, and the wrappers that sit on its host's classes meanwhile."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from ...run.locks import Lock
from .patching import ClassPatches
from .sdk import guard_sdk
from .session import BaseSession

S = TypeVar("S", bound=BaseSession)


class OpenSessions(Generic[S]):
    def __init__(self) -> None:
        self.patches = ClassPatches()
        self.collectors: list[S] = []  # the run with all_agents=True, if there is one
        self._lock = Lock()
        self._sessions: weakref.WeakSet[S] = weakref.WeakSet()

    def all(self) -> list[S]:
        with self._lock:
            return list(self._sessions)

    def replaying(self) -> S | None:
        return next((session for session in self.all() if not session.director.is_live), None)

    def add(self, session: S, patch_classes: Callable[[], None]) -> S:
        with self._lock:
            self._sessions.add(session)
            if session.recorder.options.all_agents:
                self.collectors.append(session)
            patch_classes()
            guard_sdk(self.patches, self.replaying)
        return session

    def remove(self, session: S) -> None:
        with self._lock:
            self._sessions.discard(session)
            if session in self.collectors:
                self.collectors.remove(session)
            if not self._sessions:
                self.patches.remove()
