"""The directory as a stream with the latest entry for each key. A poke tells a run to read on."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError
from nats.js.api import RawStreamMsg
from nats.js.errors import APIError, NotFoundError

from ..directory import is_of_a_departed_run, key_of_run
from ..errors import logger
from .calls import unsubscribe
from .connection import CONFIRMATION, Connection
from .names import Names
from .refusals import Refused
from .store import NOT_STORED, WRONG_LAST_SEQUENCE, Store

_SWEPT_AT_ONCE = 50


class DirectoryStream:
    def __init__(
        self, connection: Connection, store: Store, names: Names, run_id: str, learn: Callable[[bytes], None]
    ) -> None:
        self._connection = connection
        self._store = store
        self._run_id = run_id
        self._names = names
        self._learn = learn
        self._revision = 0
        self._revisions: dict[str, int] = {}  # of each entry, by its subject
        self._refreshing = asyncio.Lock()
        self._writing = asyncio.Lock()  # or a restored entry could overwrite a newer one
        self._own_entries: dict[str, bytes] = {}
        self._pokes: list[Subscription] = []

    async def listen_for_pokes(self) -> None:
        earlier, client = self._pokes, self._connection.client
        subjects = [self._names.poke(addressee) for addressee in (self._run_id, "all")]
        self._pokes = [await client.subscribe(subject, cb=self._on_poke) for subject in subjects]
        for subscription in earlier:
            await unsubscribe(subscription)

    async def is_intact(self) -> bool:
        """Only this run writes its own entry, so a stream that was emptied or made anew lacks it."""
        if (key := key_of_run(self._run_id)) not in self._own_entries:
            return True
        try:  # not directly, which gets no answer at all if the stream is gone
            await self._connection.js.get_last_msg(self._names.directory_stream, self._names.entry(key))
        except NotFoundError:
            return False
        return True

    async def _next(self, revision: int, subjects: str) -> RawStreamMsg:
        stream = self._names.directory_stream
        return await self._connection.js.get_msg(stream, revision + 1, subjects, direct=True, next=True)

    async def restore(self) -> None:
        """The server may have come back with an empty store."""
        async with self._refreshing:
            self._revision, self._revisions = 0, {}
        await self.refresh()
        if lost := [key for key in self._own_entries if self._names.entry(key) not in self._revisions]:
            for key in lost:
                async with self._writing:
                    await self._write(key, self._own_entries[key], exclusive=False)
            await self._connection.client.publish(self._names.poke("all"))

    async def refresh(self) -> None:
        async with self._refreshing:
            with self._connection.translated("read the directory"), suppress(NotFoundError):
                while True:
                    entry = await self._next(self._revision, self._names.directory_subjects)
                    self._revision = self._revisions[entry.subject or ""] = entry.seq or 0
                    self._learn(entry.data or b"")

    async def announce(self, key: str, entry: bytes, exclusive: bool = False) -> bool:
        async with self._writing:
            return await self._write(key, entry, exclusive)

    async def _write(self, key: str, entry: bytes, exclusive: bool) -> bool:
        stream, subject = self._names.directory_stream, self._names.entry(key)
        timeout = self._connection.api_timeout
        expected = {"Nats-Expected-Last-Subject-Sequence": str(self._revisions.get(subject, 0))}
        with self._connection.translated("write to the directory"):
            while True:
                try:
                    await self._store.put(stream, subject, entry, timeout, expected if exclusive else None)
                    break
                except APIError as error:
                    if error.err_code == WRONG_LAST_SEQUENCE:
                        return False
                    if error.err_code != NOT_STORED or not await self._sweep():
                        raise
        self._own_entries[key] = entry
        return True

    async def _sweep(self) -> bool:
        """Each run leaves an entry behind, and they would fill a stream that has a size. The oldest go."""
        revision = swept = 0
        with suppress(NotFoundError):  # the end of the stream
            while swept < _SWEPT_AT_ONCE:
                entry = await self._next(revision, self._names.directory_subjects)
                revision = entry.seq or 0
                if is_of_a_departed_run(entry.data or b""):
                    # Unlike deleting, this is no error if another run has just done the same.
                    stream = self._names.directory_stream
                    await self._connection.js.purge_stream(stream, seq=revision + 1, subject=entry.subject)
                    swept += 1
        return swept > 0

    async def poke(self, run_id: str) -> bool:
        with self._connection.translated(f"reach run {run_id}"):
            try:
                await self._connection.calls.request(self._names.poke(run_id), timeout=CONFIRMATION)
            except NoRespondersError:
                return False
            except Refused:
                raise
            except NatsError:
                logger.info("run %s is connected, but too busy to answer; it will catch up", run_id)
        return True

    async def _on_poke(self, message: Msg) -> None:
        await self.refresh()
        if message.reply:
            await message.respond(b"")
