"""The SQLite databases of `runtime_logging` and of AutoGen Studio."""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from ...protocol.records.base import Record
from . import runtime_log
from .found import Found, Unreadable, require_within_limit
from .histories import found_in
from .values import Value

SQLITE = b"SQLite format 3\0"


def read(path: Path) -> Found:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            # A view could run without end.
            tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE type='table'")}
            if "events" in tables:
                rows = _rows(database, "events", "json_state", "event_name, source_name, timestamp")
                return runtime_log.from_database(rows)
            if {"message", "run"} <= tables:
                rows = _rows(database, "message", "config", "run_id")
                return found_in(
                    [Value([row | {"config": json.loads(row["config"] or "0")} for row in rows], 0)]
                )
    # An error's message may quote the damaged bytes.
    except (sqlite3.Error, ValueError, TypeError, RecursionError) as error:
        raise Unreadable(f"it is not a sound runtime_logging database, or one of Studio ({error})") from None
    raise Unreadable(
        "it is a SQLite database without the `events` table of runtime_logging, or Studio 0.4's `run`"
    )


def _rows(database: sqlite3.Connection, table: str, long_column: str, others: str) -> list[Record]:
    size = 0
    for (length,) in database.execute(f"SELECT length(CAST({long_column} AS BLOB)) FROM {table}"):
        require_within_limit(size := size + (length or 0), f"its {table} are")
    return list(map(dict, database.execute(f"SELECT {long_column}, {others} FROM {table} ORDER BY rowid")))
