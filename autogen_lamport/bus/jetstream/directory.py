"""The directory as a stream with the latest entry for each key. A poke tells a run to read on."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError
from nats.js import JetStreamContext
from nats.js.errors import APIError, NotFoundError

from ..errors import logger
from .connection import CONFIRMATION, Connection
from .names import Names

_WRONG_LAST_SEQUENCE = 10071


class DirectoryStream:
    def __init__(
        self, connection: Connection, js: JetStreamContext, names: Names, learn: Callable[[bytes], None]
    ) -> None:
        self._connection = connection
        self._client = connection.client
        self._js = js
        self._names = names
        self._learn = learn
        self._revision = 0
        self._revisions: dict[str, int] = {}  # of each entry, by its subject
        self._refreshing = asyncio.Lock()
        self._own_entries: dict[str, bytes] = {}

    async def listen_for_pokes(self, run_id: str) -> None:
        for addressee in (run_id, "all"):
            await self._client.subscribe(self._names.poke(addressee), cb=self._on_poke)

    async def restore(self) -> None:
        """The server may have come back with an empty store."""
        async with self._refreshing:
            self._revision, self._revisions = 0, {}
        await self.refresh()
        if lost := {
            key: entry
            for key, entry in self._own_entries.items()
            if self._names.entry(key) not in self._revisions
        }:
            for key, entry in lost.items():
                await self.announce(key, entry)
            await self._client.publish(self._names.poke("all"))

    async def refresh(self) -> None:
        stream, subjects = self._names.directory_stream, self._names.directory_subjects
        async with self._refreshing:
            with self._connection.translated("read the directory"), suppress(NotFoundError):
                while True:
                    entry = await self._js.get_msg(
                        stream, self._revision + 1, subjects, direct=True, next=True
                    )
                    self._revision = self._revisions[entry.subject or ""] = entry.seq or 0
                    self._learn(entry.data or b"")

    async def announce(self, key: str, entry: bytes, exclusive: bool = False) -> bool:
        subject = self._names.entry(key)
        expected = {"Nats-Expected-Last-Subject-Sequence": str(self._revisions.get(subject, 0))}
        with self._connection.translated("write to the directory"):
            try:
                await self._js.publish(subject, entry, headers=expected if exclusive else None)
            except APIError as error:
                if error.err_code != _WRONG_LAST_SEQUENCE:
                    raise
                return False
        self._own_entries[key] = entry
        return True

    async def poke(self, run_id: str) -> bool:
        try:
            await self._client.request(self._names.poke(run_id), timeout=CONFIRMATION)
        except NoRespondersError:
            return False
        except (NatsError, asyncio.TimeoutError):
            logger.info("run %s is connected, but too busy to answer; it will catch up", run_id)
        return True

    async def _on_poke(self, message: Msg) -> None:
        await self.refresh()
        if message.reply:
            await message.respond(b"")
