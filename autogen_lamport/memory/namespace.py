"""The items of one namespace: finding them for a caller, and keeping their index and history."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from ..log.files import checked_path
from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..protocol.records.memory import RECALLED
from .items import Entry, Item, Row, moment
from .store import Store, marks
from .words import date_words, words_of

_WRITES = ("remember", "learn", "repeat", "echo")
_ENTRIES = """SELECT action, id, agent, time, e.run, e.event, log, detail
    FROM lamport_entries AS e JOIN lamport_items AS i ON i.n = item WHERE {} ORDER BY e.n"""


@dataclass
class Caller:
    """Who uses the memory, when, and by which event. `position` and `request` let a resume know a write."""

    name: str
    now: float
    run: str = ""
    event: int = 0
    log: str | None = None
    is_agent: bool = False
    is_in_a_turn: bool = False  # or in a chat or a tool, of any run
    has_recalled: bool = False  # in this run, if only in vain
    sees_all: bool = False
    replayed: set[str] = field(default_factory=set)  # the items that a fork's recording has written
    position: int | None = None
    request: str | None = None


@dataclass
class Answer:
    """What the store gave. `facts` are further fields of the record."""

    items: list[Item] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    facts: Record = field(default_factory=dict)


def open_store(location: object, may_create: bool, fsync: bool = False) -> Store:
    """Nothing is touched before its first use."""
    where = os.fspath(checked_path(location, "store"))
    if where.startswith(("postgresql://", "postgres://")):
        from .postgres import PostgresStore

        return PostgresStore(where, may_create)
    if "://" in where or "\0" in where or where.startswith((":memory:", "postgresql:", "postgres:")):
        raise LamportError("a memory's store must be the path of a file, or a str with a postgresql:// URL")
    from .sqlite import SqliteStore

    return SqliteStore(where, may_create, fsync)


class Namespace:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name

    def rows(self, condition: str, *values: object) -> list[Row]:
        return self.store.rows(f"namespace = ? AND {condition}", self.name, *values)

    def find(self, item: str, caller: Caller, even_forgotten: bool = False) -> Row:
        """One that the caller may not read is told apart in no way from one that never was."""
        rows = [
            row for row in self.rows("id = ?", item) if caller.sees_all or row.is_readable_by(caller.name)
        ]
        if not rows:
            raise LamportError(f"this memory has no item {item!r}")
        if rows[0].state == "forgotten" and not even_forgotten:
            raise LamportError(f"the item {item} has been forgotten")
        return rows[0]

    def recallable(self, rows: Iterable[Row], caller: Caller) -> list[Row]:
        rows = [replace(row, ended=0) if row.id in caller.replayed else row for row in rows]
        rows = [row for row in rows if row.status(caller.now) in RECALLED]
        if caller.sees_all:
            return rows
        rows = [row for row in rows if row.is_readable_by(caller.name)]
        own = self.of_this_run([row for row in rows if row.is_local], caller)
        return [row for row in rows if not row.is_local or row.n in own]

    def of_this_run(self, rows: list[Row], caller: Caller) -> set[int]:
        numbers = [row.n for row in rows]
        statement = f"""SELECT DISTINCT item FROM lamport_entries
            WHERE item IN ({marks(numbers)}) AND action IN ({marks(_WRITES)}) AND run = ?"""
        written = self.store.execute(statement, *numbers, *_WRITES, caller.run) if rows else ()
        return {n for (n,) in written} | {row.n for row in rows if row.id in caller.replayed}

    def has_entry(self, row: Row, actions: tuple[str, ...], **columns: object) -> bool:
        condition = "".join(f" AND {name} = ?" for name in columns)
        statement = (
            f"SELECT 1 FROM lamport_entries WHERE item = ? AND action IN ({marks(actions)}){condition}"
        )
        return bool(self.store.execute(f"{statement} LIMIT 1", row.n, *actions, *columns.values()).fetchall())

    def last_write(self, row: Row, run: str | None) -> int:
        """Its place among all entries, in one run or in any."""
        writes = "action IN ('remember', 'learn', 'repeat', 'confirm') AND run = coalesce(?, run)"
        statement = f"SELECT coalesce(max(n), 0) FROM lamport_entries WHERE item = ? AND {writes}"
        return int(self.store.execute(statement, row.n, run).fetchone()[0])

    def is_of_other_runs(self, row: Row, caller: Caller) -> bool:
        statement = "SELECT 1 FROM lamport_entries WHERE item = ? AND action = 'learn' AND run <> ? LIMIT 1"
        return bool(self.store.execute(statement, row.n, caller.run).fetchall())

    def has_been_used_by(self, name: str) -> bool:
        statement = """SELECT 1 FROM lamport_entries JOIN lamport_items AS i ON i.n = item
            WHERE namespace = ? AND agent = ? AND action IN ('remember', 'repeat', 'recall') LIMIT 1"""
        return bool(self.store.execute(statement, self.name, name).fetchall())

    def has_met(self, row: Row, caller: Caller) -> bool:
        return self.has_entry(row, ("recall", *_WRITES), agent=caller.name)

    def note(self, row: Row, action: str, caller: Caller, detail: str = "") -> None:
        """Adds to its history. The first entry of a write stands for that write."""
        values = [row.n, action, caller.name, caller.now, caller.run, caller.event, caller.log, detail]
        values += [caller.position, caller.request]
        columns = "item, action, agent, time, run, event, log, detail, position, request"
        self.store.execute(f"INSERT INTO lamport_entries ({columns}) VALUES ({marks(values)})", *values)
        caller.position = caller.request = None
        if caller.is_agent:
            statement = "INSERT INTO lamport_agents VALUES (?, ?) ON CONFLICT DO NOTHING"
            self.store.execute(statement, self.name, caller.name)

    def is_an_agent(self, name: str) -> bool:
        statement = "SELECT 1 FROM lamport_agents WHERE namespace = ? AND name = ?"
        return bool(self.store.execute(statement, self.name, name).fetchall())

    def entries(self, condition: str, *values: object) -> list[Entry]:
        return [
            Entry(action, item, by, moment(time), run, event, log and Path(log), detail)
            for action, item, by, time, run, event, log, detail in self.store.execute(
                _ENTRIES.format(condition), *values
            )
        ]

    def uses(self, row: Row) -> list[Entry]:
        return self.entries("item = ? AND action = 'recall'", row.n)

    def history(self, row: Row) -> list[Entry]:
        """With that of the other values of its key."""
        return self.entries("(i.n = ? OR slot = ?) AND action NOT IN ('recall', 'lookup')", row.n, row.slot)

    def scrub(self) -> None:
        try:
            with self.store.reading():
                self.store.scrub()
        except LamportError as error:
            raise LamportError(
                f"the item is forgotten, but may still be in the files, so forget it again: {error}"
            ) from None

    def save(self, row: Row) -> None:
        """For a change that may concern the index, which holds only the items that are in force."""
        self.store.save(row)
        self.store.unindex(row)
        if row.state != "active":
            return
        words = words_of(f"{row.text} {row.key or ''}")
        if row.kind == "episodic":
            words += date_words(datetime.fromisoformat(row.happened))
        if row.tier:  # so that a like task finds the lesson
            tasks = self.entries("item = ? AND action = 'learn'", row.n)[:5]
            words += sorted({word for task in tasks for word in words_of(task.detail[:300])} - {*words})
        self.store.index(row, words)
