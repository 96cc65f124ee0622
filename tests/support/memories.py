"""A clock for memories, all that a store holds, and a program that a stored log is of: never edit that."""

from pathlib import Path

import pytest

import autogen_lamport as lamport
from autogen_lamport.memory import Memory

DAY = 86400


class Clock:
    def __init__(self):
        self.seconds = 1_800_000_000

    def __call__(self):
        return self.seconds

    def wait(self, days):
        self.seconds += days * DAY


def texts(items):
    return [item.text for item in items]


def contents(store):
    """The bytes of SQLite's files, or PostgreSQL's rows."""
    if "://" not in str(store):
        return b"".join(path.read_bytes() for path in sorted(Path(store).parent.glob(f"{Path(store).name}*")))
    import psycopg

    with psycopg.connect(store) as connection:
        tables = connection.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        ).fetchall()
        return repr(
            [connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in sorted(tables)]
        ).encode()


def by_topic(texts):
    """An `embed` that knows two topics."""
    topics = [("cat", "pet", "kitten"), ("deploy", "release", "ship")]
    return [[sum(word in text.lower() for word in topic) for topic in topics] for text in texts]


def everything(run, store, **options):
    memory = Memory(run, store, **options)
    old, new = (
        memory.remember(f"Deploys are on {day}", by="lead", key="day") for day in ("Monday", "Friday")
    )
    seen = [old, new, memory.recall("deploy", by="coder"), memory.doubt(new, by="coder")]
    seen += [
        memory.feedback(new, correct=True, by="coder"),
        memory[old.id],
        memory.uses(new),
        memory.history(new),
    ]
    seen += [memory.learn("Test first", by="coder", task=task) for task in "xyz"]
    seen += [
        memory.recall("test", by="lead"),
        memory.confirm(seen[-1], by="alice"),
        memory.revoke(seen[-1], by="alice"),
    ]
    with pytest.raises(lamport.LamportError, match="no item"):
        memory.doubt("abc", by="lead")
    return [*seen, memory.sweep(), memory.forget(memory.remember("a secret", by="lead"), by="lead")]
