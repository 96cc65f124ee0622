"""A store in one SQLite file, with an FTS5 index."""

from __future__ import annotations

import sqlite3
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import tenacity

from ..log.files import PRIVATE
from ..protocol.errors import LamportError
from .items import Row
from .store import BUSY_SECONDS, TABLES, VERSION, Store

_APPLICATION_ID = int.from_bytes(b"Lmpt", "big")
_TYPES = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "real": "REAL NOT NULL", "blob": "BLOB"}
_WORDS = "CREATE VIRTUAL TABLE lamport_words USING fts5(words, tokenize='porter ascii')"
_FORMAT = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
# The LIMIT keeps the inner query apart, so that an item is looked up only when the caller gets that far.
_MATCHES = """SELECT n, score FROM (
    SELECT rowid, -bm25(lamport_words) AS score FROM lamport_words WHERE lamport_words MATCH ?
    ORDER BY score DESC, rowid DESC LIMIT -1) AS found
    CROSS JOIN lamport_items ON n = found.rowid WHERE namespace = ?"""


class SqliteStore(Store):
    errors = (sqlite3.Error, OSError)

    def __init__(self, path: str, may_create: bool, fsync: bool) -> None:
        self._path, self._fsync = Path(path).resolve(), fsync
        super().__init__(str(self._path), path, may_create)

    def _open(self, mode: str) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.is_file() and not (self._may_create and self._path.parent.is_dir()):
            lacking = "folder for it" if self._may_create else "such file"
            raise LamportError(f"cannot use the memory {self.name}: there is no {lacking}")
        if Path(f"{self._path}-wal").exists() and self._path.exists():
            with closing(self._open("ro")) as look:  # closing any other kind would write to a foreign file
                self._is_new(look)
        connection = self._open("rwc")
        try:
            if self._is_new(connection):
                self._create(connection)
            # SQLite does not wait for the lock that a change of the journal mode needs.
            for attempt in tenacity.Retrying(
                retry=tenacity.retry_if_exception_message(match="database is locked"),
                stop=tenacity.stop_after_delay(BUSY_SECONDS),
                wait=tenacity.wait_random(0, 0.05),
                reraise=True,
            ):
                with attempt:
                    connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._fsync else 'NORMAL'}")
            connection.execute("PRAGMA secure_delete = ON").fetchall()
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        [(application, version, tables)] = connection.execute(_FORMAT).fetchall()
        # SQLite takes a file of one byte for an empty one.
        if self._may_create and not (application or version or tables or self._path.stat().st_size == 1):
            return True
        if application != _APPLICATION_ID:
            raise LamportError(f"{self.name} is no memory of autogen-lamport, and was left as it is")
        self._refuse_version(version)
        return False

    def _create(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        if self._is_new(connection):  # and no other process was faster
            self._path.chmod(PRIVATE)
            for statement in (*TABLES.format(**_TYPES).split(";"), _WORDS):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {VERSION}")
        connection.commit()

    def _begin(self, namespace: str) -> None:
        self.execute("BEGIN IMMEDIATE")

    def index(self, row: Row, words: list[str]) -> None:
        self.execute("INSERT INTO lamport_words (rowid, words) VALUES (?, ?)", row.n, " ".join(words))

    def unindex(self, row: Row) -> None:
        self.execute("DELETE FROM lamport_words WHERE rowid = ?", row.n)

    def matches(self, namespace: str, words: list[str]) -> Generator[tuple[int, float], None, None]:
        with closing(self.execute(_MATCHES, " OR ".join(f'"{word}"' for word in words), namespace)) as found:
            yield from found

    def scrub(self) -> None:
        """A deleted word lives on in the index's older segments, in pages' unused ends and in the journal."""
        self.execute("INSERT INTO lamport_words (lamport_words) VALUES ('optimize')")
        self.execute("VACUUM")
        for attempt in tenacity.Retrying(  # nor does it wait for another connection's checkpoint
            stop=tenacity.stop_after_delay(BUSY_SECONDS), wait=tenacity.wait_random(0, 0.05), reraise=True
        ):
            with attempt:
                if self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    raise sqlite3.OperationalError("another connection is in a long transaction")
