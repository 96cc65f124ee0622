"""A store in a PostgreSQL database, for several machines."""

from __future__ import annotations

import re
from collections.abc import Generator
from typing import Any
from urllib.parse import unquote

from ..protocol.errors import LamportError
from .items import Row
from .store import BUSY_SECONDS, TABLES, VERSION, Store

try:
    import psycopg
except ImportError as error:
    raise LamportError("a memory on PostgreSQL needs: pip install 'autogen-lamport[postgres]'") from error

_TYPES = {
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "real": "DOUBLE PRECISION NOT NULL",
    "blob": "BYTEA",
}
_OWN_TABLES = f"""
CREATE TABLE lamport_words (
    item BIGINT PRIMARY KEY, namespace TEXT NOT NULL, size INT NOT NULL, words TEXT[]);
CREATE INDEX lamport_words_by_word ON lamport_words USING gin (words);
CREATE INDEX lamport_words_by_namespace ON lamport_words (namespace, size);
CREATE TABLE lamport_format AS SELECT {VERSION} AS version
"""
_STEMS = "SELECT DISTINCT coalesce((ts_lexize('english_stem', w))[1], w) AS stem FROM unnest(?::text[]) AS w"
# BM25, as if no word came twice in an item. PostgreSQL's own ranks do not know which words are rare.
_MATCHES = f"""
WITH total AS (SELECT count(*) AS items, avg(size)::float AS usual FROM lamport_words WHERE namespace = ?),
hits AS (
    SELECT item, size, count(*) OVER (PARTITION BY stem) AS alike
    FROM ({_STEMS}) AS query JOIN lamport_words ON words @> ARRAY[stem] WHERE namespace = ?)
SELECT item, sum(ln(1 + (items - alike + 0.5::float) / (alike + 0.5::float)) / (1.3 + 0.9 * size / usual))
FROM hits, total GROUP BY item ORDER BY 2 DESC, item DESC
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('autogen-lamport'), hashtext(%s))"
_PASSWORD = re.compile(r"^[^/]*//[^:@]*:(.*)@|password=([^&]*)", re.DOTALL)


class PostgresStore(Store):
    errors = (psycopg.Error,)

    def __init__(self, url: str, may_create: bool) -> None:
        given = [secret for found in _PASSWORD.findall(url) for secret in found if secret]
        # A password that is not escaped comes back in pieces, as a host or a port that libpq cannot use.
        pieces = {
            piece for secret in given for piece in (secret, unquote(secret), *re.split("[@/:?]", secret))
        }
        self._passwords = sorted(filter(None, pieces), key=len, reverse=True)
        super().__init__(url, re.sub(r"(?<=//).*@|\?[^@]*$", "", url, flags=re.DOTALL), may_create)

    def _cause(self, error: Exception) -> str:
        cause = str(error).strip().partition("\n")[0]  # the rest may quote an item
        for password in self._passwords:
            cause = cause.replace(password, "***")
        return cause

    def execute(self, statement: str, *values: Any) -> Any:
        return self._connection.execute(statement.replace("?", "%s"), values)

    def _is_usable(self) -> bool:
        """The server may have closed it while it was idle."""
        try:
            return self._connection is not None and bool(self._connection.execute(""))
        except psycopg.OperationalError:
            return False

    def _connect(self) -> Any:
        settings: dict[str, Any] = {"connect_timeout": BUSY_SECONDS} | psycopg.conninfo.conninfo_to_dict(
            self.location
        )
        settings["client_encoding"] = "utf8"
        connection = psycopg.connect(**settings, autocommit=True)
        try:
            connection.execute(f"SET lock_timeout = '{BUSY_SECONDS}s'")
            with connection.transaction():
                connection.execute(_LOCK, [""])
                self._require_tables(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _require_tables(self, connection: Any) -> None:
        ours = (
            "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename ~ '^lamport_'"
        )
        tables = {name for (name,) in connection.execute(ours)}
        if self._may_create and not tables:
            connection.execute(f"{TABLES.format(**_TYPES)}; {_OWN_TABLES}")
        elif "lamport_format" not in tables:
            raise LamportError(f"{self.name} holds no memory of autogen-lamport, and was left as it is")
        self._refuse_version(connection.execute("SELECT max(version) FROM lamport_format").fetchone()[0])

    def _begin(self, namespace: str) -> None:
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.execute(_LOCK, namespace)

    def index(self, row: Row, words: list[str]) -> None:
        statement = f"INSERT INTO lamport_words VALUES (?, ?, ?, ARRAY({_STEMS}))"
        self.execute(statement, row.n, row.namespace, len(words), words)

    def unindex(self, row: Row) -> None:
        self.execute("DELETE FROM lamport_words WHERE item = ?", row.n)

    def matches(self, namespace: str, words: list[str]) -> Generator[tuple[int, float], None, None]:
        yield from self.execute(_MATCHES, namespace, words, namespace)
