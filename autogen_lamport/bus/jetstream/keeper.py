"""Keeping the connection, the directory and the readers alive.

The server does not tell a push consumer's reader that the consumer or its stream is gone. Only the end of
its heartbeats shows that.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from nats.errors import Error as NatsError
from nats.errors import NoRespondersError

from ..errors import BusError, logger
from ..transport import Fail
from .calls import Unanswered
from .client import cancel
from .connection import Connection
from .directory import DirectoryStream
from .reader import HEARTBEAT, Reader
from .refusals import ACKS, Refused
from .streams import Streams

AddStream = Callable[[], Awaitable[bool | None]]  # may say that the stream had gone

_RECONNECTED = "the connection broke"
_SHORTEST_ROUND = 0.05


class Keeper:
    def __init__(self, connection: Connection, streams: Streams, directory: DirectoryStream) -> None:
        self.refused_subscription: Refused | None = None
        self._connection = connection
        self._streams = streams
        self._directory = directory
        self._readers: dict[Reader, AddStream] = {}
        self._breaks = 0
        self._directory_after = self._readers_after = 0  # which break each has been mended after
        self._acks_refused = False
        self._complaints: dict[str, str] = {}
        self._needed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        connection.on_break, connection.on_reconnect = self._on_break, self._needed.set
        connection.on_refusal = self._on_refusal

    @property
    def is_up(self) -> bool:
        mended = self._breaks == self._directory_after == self._readers_after
        return mended and self._connection.client.is_connected

    def start(self, fail: Fail) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                fail(error)

        self._task = asyncio.ensure_future(self._run())
        self._task.add_done_callback(ended)

    async def stop(self) -> None:
        if self._task:
            await cancel(self._task)

    def watch(self, reader: Reader, add_stream: AddStream) -> None:
        self._readers[reader], reader.on_fault = add_stream, self._needed.set

    def _on_break(self) -> None:
        """What was on its way is lost, and so is any poke from now on."""
        self._breaks += 1
        for reader in self._readers:
            reader.give_up(_RECONNECTED)
        self._needed.set()

    def _on_refusal(self, refused: Refused) -> None:
        if refused.subscribing:
            self.refused_subscription = refused
        self._acks_refused |= refused.permission == ACKS

    async def _run(self) -> None:
        loop, next_beat = asyncio.get_running_loop(), time.monotonic() + HEARTBEAT
        while True:
            timer = loop.call_later(next_beat - time.monotonic(), self._needed.set)
            try:
                await self._needed.wait()
            finally:
                timer.cancel()
            self._needed.clear()
            if time.monotonic() >= next_beat:  # however long the loop was blocked, that is one beat
                next_beat = time.monotonic() + HEARTBEAT
                for reader in self._readers:
                    reader.count_beat()
            await self._round()
            await asyncio.sleep(_SHORTEST_ROUND)

    async def _round(self) -> None:
        if self._connection.client.is_closed:
            await self._attend("open the connection again", self._connection.reopen)
        breaks = self._breaks
        duties: list[tuple[str, Callable[[], Awaitable[None]]]] = [
            ("read the directory", self._keep_directory),
            ("acknowledge messages", self._keep_acknowledging),
        ]
        duties += [
            (f"renew the consumer of {reader.stream}", partial(self._renew, reader))
            for reader in self._readers
            if reader.fault or reader.is_silent
        ]
        for doing, duty in duties:
            if not (self._connection.client.is_connected and await self._attend(doing, duty)):
                return
        self._readers_after = breaks

    async def _attend(self, doing: str, duty: Callable[[], Awaitable[None]]) -> bool:
        """Whether the server answers. A failure is logged once, and holds no other duty up."""
        try:
            await duty()
        except (NatsError, BusError, asyncio.TimeoutError) as error:
            text = self._connection.describe(error)
            if not isinstance(error, BusError):
                text = f"cannot {doing} at {self._connection.address}: {text}"
            if self._complaints.get(doing) != text:
                logger.warning("%s", text)
            self._complaints[doing] = text
            return not isinstance(error, Unanswered)
        self._complaints.pop(doing, None)
        return True

    async def _keep_directory(self) -> None:
        breaks, directory = self._breaks, self._directory
        if self.refused_subscription or self._directory_after != breaks:
            self.refused_subscription = None  # the server has dropped it, and may allow it by now
            await directory.listen_for_pokes()
        if self._directory_after == breaks:
            if await directory.is_intact():
                await directory.refresh()  # a poke may be lost, too
                return
            logger.warning("the bus's directory has lost its entries; this run writes its own again")
            self._directory_after = -1
        await self._streams.add_directory()
        await directory.restore()
        self._directory_after = breaks

    async def _keep_acknowledging(self) -> None:
        """Once acknowledgements are allowed, the messages whose own were refused must come again."""
        if not (self._acks_refused and self._readers):
            return
        reader = next(iter(self._readers))
        try:  # nobody listens to this subject, and the server says so only to those who may publish to it
            await self._connection.calls.request(f"$JS.ACK.{reader.stream}.{reader.name}.probe")
        except Refused:
            return  # the connection has logged it
        except NoRespondersError:
            self._acks_refused = False
        for reader in self._readers:
            reader.give_up("its acknowledgements had been refused")
        self._needed.set()

    async def _renew(self, reader: Reader) -> None:
        if await reader.is_taken_over():
            reader.give_up("another process had taken it over")
            raise BusError(f"another process has taken {reader.stream} over; this one waits until it leaves")
        if not (reader.fault or reader.is_silent):  # its heartbeats were only held up, and came before that
            return
        reader.give_up("its heartbeats stopped")
        why = reader.fault
        if await self._readers[reader]():
            logger.warning("the stream %s was gone, with all in it; it is made anew", reader.stream)
        await reader.start()
        if why != _RECONNECTED:
            logger.warning("the consumer of %s is renewed: %s", reader.stream, why)
