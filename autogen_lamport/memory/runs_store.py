"""One run's connection to a store, and the end of its working items."""

from __future__ import annotations

import warnings

from ..protocol.errors import LamportError
from .store import Store

_END = """UPDATE lamport_items SET ended = ? WHERE namespace = ? AND kind = 'working'
    AND n IN (SELECT item FROM lamport_entries WHERE run = ? AND action = 'remember')"""


class RunsStore:
    def __init__(self, store: Store, run: str) -> None:
        self.store, self._run = store, run
        self.with_working_items: set[str] = set()  # namespaces

    def open(self, namespace: str, is_resumed: bool) -> None:
        """Now, so that a wrong path or a foreign file shows itself at once."""
        with self.store.reading():
            if is_resumed and self._set_ended(namespace, 0):
                self.with_working_items.add(namespace)

    def _set_ended(self, namespace: str, ended: int) -> int:
        with self.store.writing(namespace):
            count: int = self.store.execute(_END, ended, namespace, self._run).rowcount
            self.store.commit()
        return count

    def close(self) -> None:
        try:
            while self.with_working_items:
                self._set_ended(self.with_working_items.pop(), 1)
        except LamportError as error:
            text = (
                f"the run's working items are not marked as ended, and will expire in their own time: {error}"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        self.store.close()
