"""The tables of a memory, in the SQL that SQLite and PostgreSQL share. Each adds its own index of words."""

from __future__ import annotations

import dataclasses
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from ..protocol.errors import LamportError
from .items import Row

VERSION = 1
BUSY_SECONDS = 30

TABLES = """
CREATE TABLE lamport_items (
    n {serial}, id TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, text TEXT NOT NULL, kind TEXT NOT NULL,
    key TEXT, author TEXT NOT NULL, happened TEXT NOT NULL, happened_at {real}, episode TEXT, readers TEXT,
    stated {real}, ttl {real}, renewed_at {real}, used_at {real}, run TEXT NOT NULL,
    event BIGINT NOT NULL, identity TEXT UNIQUE, slot TEXT, thread TEXT, place BIGINT NOT NULL, tier TEXT,
    held_back TEXT, state TEXT NOT NULL, doubted BIGINT NOT NULL, correct BIGINT NOT NULL,
    wrong BIGINT NOT NULL, ended BIGINT NOT NULL, uses BIGINT NOT NULL);
CREATE INDEX lamport_items_by_namespace ON lamport_items (namespace, tier);
CREATE INDEX lamport_items_by_slot ON lamport_items (slot) WHERE slot IS NOT NULL;
CREATE INDEX lamport_items_by_thread ON lamport_items (thread, place) WHERE thread IS NOT NULL;
CREATE TABLE lamport_entries (
    n {serial}, item BIGINT NOT NULL, action TEXT NOT NULL, agent TEXT NOT NULL, time {real},
    run TEXT NOT NULL, event BIGINT NOT NULL, log TEXT, detail TEXT NOT NULL, position BIGINT, request TEXT);
CREATE INDEX lamport_entries_by_item ON lamport_entries (item, action, run);
CREATE INDEX lamport_entries_by_run ON lamport_entries (run, action);
CREATE TABLE lamport_agents (namespace TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (namespace, name));
CREATE TABLE lamport_vectors (
    n {serial}, namespace TEXT NOT NULL, model BIGINT NOT NULL, item BIGINT NOT NULL, signs {blob} NOT NULL,
    vector {blob} NOT NULL, UNIQUE (item, model));
CREATE INDEX lamport_vectors_by_model ON lamport_vectors (namespace, model, n)
"""
_COLUMNS = [field.name for field in dataclasses.fields(Row)]
_WRITTEN = _COLUMNS[:-1]
_ALL: weakref.WeakSet[Store] = weakref.WeakSet()
_REGISTERING = threading.Lock()


class Store(ABC):
    """One connection, which is opened when it is needed. Use it within `reading` or `writing`."""

    errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, location: str, name: str, may_create: bool) -> None:
        self.location = location
        self.name = name  # for messages, and so without any password
        self._may_create = may_create
        self._connection: Any = None
        self._lock = threading.RLock()
        with _REGISTERING:
            _ALL.add(self)

    @abstractmethod
    def _connect(self) -> Any:
        """A connection that commits each statement, to a store of this version."""

    @abstractmethod
    def _begin(self, namespace: str) -> None:
        """Waits until no other connection writes to the namespace."""

    @abstractmethod
    def index(self, row: Row, words: list[str]) -> None: ...

    @abstractmethod
    def unindex(self, row: Row) -> None: ...

    @abstractmethod
    def matches(self, namespace: str, words: list[str]) -> Generator[tuple[int, float], None, None]:
        """The items that have any of the words, with BM25 scores: the best, and then the newest, first."""

    def scrub(self) -> None:  # noqa: B027
        """Takes what was deleted out of the files. Call it outside a transaction."""

    def execute(self, statement: str, *values: Any) -> Any:
        return self._connection.execute(statement, values)

    def _is_usable(self) -> bool:
        return self._connection is not None

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._lock:
            try:
                if not self._is_usable():
                    self._connection = self._connect()
                yield
            except self.errors as error:
                raise LamportError(f"cannot use the memory {self.name}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        return str(error).strip()

    @contextmanager
    def writing(self, namespace: str) -> Iterator[None]:
        """What is not committed within it is undone."""
        with self.reading():
            try:
                self._begin(namespace)
                yield
            finally:
                if not getattr(self._connection, "closed", False):
                    self._connection.rollback()

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    def __del__(self) -> None:
        if getattr(self, "_connection", None) is not None:
            self._connection.close()

    def rows(self, condition: str, *values: Any) -> list[Row]:
        found = self.execute(f"SELECT {', '.join(_COLUMNS)} FROM lamport_items WHERE {condition}", *values)
        return [Row(*each) for each in found]

    def numbered(self, numbers: Sequence[int]) -> dict[int, Row]:
        return {row.n: row for row in self.rows(f"n IN ({marks(numbers)})", *numbers)} if numbers else {}

    def save(self, row: Row) -> None:
        values = [getattr(row, name) for name in _WRITTEN]
        if row.n:
            self.execute(
                f"UPDATE lamport_items SET {' = ?, '.join(_WRITTEN)} = ? WHERE n = ?", *values, row.n
            )
            return
        self.execute(f"INSERT INTO lamport_items ({', '.join(_WRITTEN)}) VALUES ({marks(values)})", *values)
        row.n = self.execute("SELECT n FROM lamport_items WHERE id = ?", row.id).fetchone()[0]

    def _refuse_version(self, version: int) -> None:
        if version != VERSION:
            raise LamportError(
                f"the memory {self.name} has format {version}, and this release knows only {VERSION}: "
                "upgrade autogen-lamport"
            )


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


_HELD: list[Store] = []


def _close_before_fork() -> None:
    """Neither database allows a connection to be carried into a child."""
    _REGISTERING.acquire()
    for store in list(_ALL):
        store._lock.acquire()
        _HELD.append(store)
        store.close()


def _go_on_after_fork() -> None:
    while _HELD:
        _HELD.pop()._lock.release()
    _REGISTERING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_go_on_after_fork, after_in_child=_go_on_after_fork
    )
