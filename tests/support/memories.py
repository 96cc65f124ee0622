"""A clock for memories, and all that a store holds."""

from pathlib import Path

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
