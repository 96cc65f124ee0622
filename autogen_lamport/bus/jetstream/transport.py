"""Queues as streams. An endpoint's refuses what is over its size; replies and stops share one."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from nats.errors import Error as NatsError
from nats.errors import MaxPayloadError, NoRespondersError
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from ...run.recorder import Recorder
from ..errors import BusError, logger
from ..settings import Settings
from ..transport import Deliver, Fail, Outcome, Rejection
from .calls import NotSent
from .connection import CONFIRMATION, Connection
from .directory import DirectoryStream
from .keeper import AddStream, Keeper
from .names import Names
from .reader import Reader
from .refusals import Refused
from .store import TOO_LARGE, Store
from .streams import Streams

_NO_JETSTREAM = (None, 10076)
_ACCOUNT_IS_FULL = 10002
_UNKNOWN = 2**62  # a backlog that cannot be asked for is not drained


class JetStream:
    networked = True

    def __init__(
        self, recorder: Recorder, url: str | Sequence[str], settings: Settings, options: dict[str, Any]
    ) -> None:
        self._connection = Connection(url, options, settings.timeout)
        recorder.journal.masks.hide(self._connection.secrets)
        self._settings = settings
        self._run_id = recorder.run_id
        self._names = Names(settings.namespace)
        self._store = Store(self._connection)
        self._streams = Streams(self._connection, self._store, self._names, settings.max_bytes)
        self._readers: dict[str | None, Reader] = {}
        self._queues: dict[str, tuple[str, str]] = {}
        self._last_sent: dict[str, int] = {}
        self._catching_up = asyncio.Lock()
        self._in_line = 0
        self._was_blocked = False
        self._pulse: asyncio.TimerHandle | None = None
        self._last_pulse = math.inf
        self._keeper: Keeper | None = None

    @property
    def max_bytes(self) -> int:
        """Each connection has its own limit. Between two, the last one's holds."""
        return min(self._settings.max_bytes, self._store.max_payload)

    @property
    def trouble(self) -> str:
        connection = self._connection
        if not connection.client.is_connected:
            return "the server cannot be reached"
        if connection.is_silent:
            return "the server does not answer"
        return "; ".join(map(connection.describe, connection.refusals.current))

    async def open(self, learn: Callable[[bytes], None], deliver_to_run: Deliver, fail: Fail) -> None:
        self._fail, connection, names, run_id = fail, self._connection, self._names, self._run_id
        await connection.open()
        self._directory = DirectoryStream(connection, self._store, names, run_id, learn)
        self._keeper = Keeper(connection, self._streams, self._directory)
        with connection.translated("set the bus up"):
            try:
                await self._streams.add_directory()
            except ServiceUnavailableError as error:
                if error.err_code not in _NO_JETSTREAM:
                    raise
                raise BusError(f"NATS at {connection.address} has no JetStream: start it with -js") from None
            await self._directory.listen_for_pokes()
            self._beat()
            await self.refresh()
            if self._keeper.refused_subscription:
                raise self._keeper.refused_subscription
            reader = Reader(connection, names.runs_stream, names.run(run_id), run_id, deliver_to_run, fail)
            await self._read(None, reader, self._streams.add_runs)
        self._keeper.start(fail)

    async def _read(self, endpoint: str | None, reader: Reader, add_stream: AddStream) -> None:
        assert self._keeper
        await add_stream()
        await reader.start()
        self._readers[endpoint] = reader
        self._keeper.watch(reader, add_stream)

    async def answers(self) -> bool:
        return await self._connection.answers()

    async def close(self) -> None:
        if self._pulse:
            self._pulse.cancel()
        try:
            if self._keeper:
                await self._keeper.stop()
        finally:
            await self._connection.close()

    async def refresh(self) -> None:
        await self._directory.refresh()

    async def announce(self, key: str, entry: bytes, exclusive: bool = False) -> bool:
        return await self._directory.announce(key, entry, exclusive)

    async def poke(self, run_id: str) -> bool:
        return await self._directory.poke(run_id)

    def _beat(self) -> None:
        self._was_blocked |= time.monotonic() - self._last_pulse > CONFIRMATION / 2
        self._last_pulse = time.monotonic()
        self._pulse = asyncio.get_running_loop().call_later(CONFIRMATION / 5, self._beat)

    @property
    def may_be_behind(self) -> bool:
        blocked = self._was_blocked or time.monotonic() - self._last_pulse > CONFIRMATION / 2
        return blocked or self._in_line > 0 or not self._is_up

    async def catch_up(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._in_line += 1
        try:
            async with self._catching_up:
                while not (self._is_up or self._connection.calls.closed) and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
                await asyncio.sleep(0)  # an overdue pulse
                if self._is_up and (
                    self._was_blocked or time.monotonic() - self._last_pulse > CONFIRMATION / 2
                ):
                    await self.refresh()
                    self._was_blocked = False
        except BusError as error:  # the send that follows finds out whether it lasts
            logger.warning("%s", error)
        finally:
            self._in_line -= 1

    async def is_listened_to(self, endpoint: str) -> bool:
        with self._connection.translated(f'look at the queue of "{endpoint}"'), suppress(NotFoundError):
            for _ in range(20):  # the server takes a moment to notice that a reader has gone
                if not (
                    await self._connection.js.consumer_info(self._names.queue_stream(endpoint), "endpoint")
                ).push_bound:
                    return False
                await asyncio.sleep(0.025)
            return True
        return False

    async def listen(self, endpoint: str, size: int, deliver: Deliver) -> None:
        stream, subject = self._names.queue_stream(endpoint), self._names.queue(endpoint)
        reader = Reader(self._connection, stream, subject, "endpoint", deliver, self._fail)
        with self._connection.translated(f'open the queue of "{endpoint}"'):
            await self._read(endpoint, reader, partial(self._streams.add_queue, endpoint, size))

    async def remove(self, endpoint: str) -> None:
        self._last_sent.pop(endpoint, None)
        with self._connection.translated(f'delete the queue of "{endpoint}"'), suppress(NotFoundError):
            await self._connection.js.delete_stream(self._names.queue_stream(endpoint))

    async def offer(self, endpoint: str, data: bytes, timeout: float) -> Outcome:
        names = self._names
        queue = self._queues.get(endpoint) or (names.queue_stream(endpoint), names.queue(endpoint))
        outcome, sequence = await self._put(*queue, data, timeout)
        if sequence:
            self._queues[endpoint], self._last_sent[endpoint] = queue, sequence
        return outcome

    async def offer_to_run(self, run_id: str, data: bytes, timeout: float) -> Outcome:
        return (await self._put(self._names.runs_stream, self._names.run(run_id), data, timeout))[0]

    async def _put(self, stream: str, subject: str, data: bytes, timeout: float) -> tuple[Outcome, int]:
        connection, timeout = self._connection, min(max(timeout, 0.05), CONFIRMATION)
        if not connection.client.is_connected:
            return "offline", 0
        try:
            return "accepted", await self._store.put(stream, subject, data, timeout)
        except NoRespondersError:
            return "absent", 0
        except MaxPayloadError:
            return _too_large(data, f"the server's max_payload is now {connection.client.max_payload:,}"), 0
        except Refused as refused:  # if it was the inbox, only the confirmation is missing
            return Rejection(connection.describe(refused), unsure=refused.subscribing), 0
        except APIError as error:
            if error.err_code == TOO_LARGE:
                return _too_large(data, f"the stream {stream} is too small for that"), 0
            # Besides its own limit, a queue is full if the server's disk or the account's quota is.
            if (error.code or 500) >= 500 or error.err_code == _ACCOUNT_IS_FULL:
                return "full", 0
            return Rejection(f"the server refused it: {error.description}"), 0
        except NotSent:
            return "offline", 0
        except NatsError:
            return "unsure", 0

    async def wait_for_change(self, endpoint: str, waited: float, timeout: float) -> None:
        await asyncio.sleep(min(timeout, 0.002 + waited / 4, 0.1))

    async def backlog(self, endpoint: str | None) -> int:
        if not self._is_up:
            return _UNKNOWN
        reader, js = self._readers[endpoint], self._connection.js
        try:
            if endpoint is not None:
                return (await js.stream_info(reader.stream)).state.messages
            info = await js.consumer_info(reader.stream, reader.name)
        except (NatsError, asyncio.TimeoutError):
            return _UNKNOWN
        return (info.num_pending or 0) + (info.num_ack_pending or 0)

    @property
    def _is_up(self) -> bool:
        return self._keeper is not None and self._keeper.is_up

    async def unhandled_elsewhere(self) -> list[str]:
        return [
            name
            for name in list(self._last_sent)
            if name not in self._readers and not await self._has_handled(name)
        ]

    async def _has_handled(self, endpoint: str) -> bool:
        if not self._is_up:
            return False
        try:
            state = (await self._connection.js.stream_info(self._names.queue_stream(endpoint))).state
        except NotFoundError:
            return True
        except (NatsError, asyncio.TimeoutError):
            return False
        return not state.messages or state.first_seq > self._last_sent.get(endpoint, 0)


def _too_large(data: bytes, limit: str) -> Rejection:
    return Rejection(f"its envelope has {len(data):,} bytes, and {limit}", too_large=True)
