"""Queues as streams. An endpoint's refuses what is over its size; replies and stops share one."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from nats.errors import Error as NatsError
from nats.errors import NoRespondersError
from nats.js.api import DiscardPolicy, RetentionPolicy, StreamConfig
from nats.js.errors import NotFoundError, ServiceUnavailableError
from pydantic_core import from_json

from ...run.recorder import Recorder
from ..errors import BusError, logger
from ..settings import Settings
from ..transport import Deliver, Fail, Outcome
from .connection import CONFIRMATION, DAY, Connection
from .directory import DirectoryStream
from .names import Names
from .reader import Reader

_UNKNOWN = 2**62  # a backlog that cannot be asked for is not drained


class JetStream:
    networked = True

    def __init__(
        self, recorder: Recorder, url: str | Sequence[str], settings: Settings, options: dict[str, Any]
    ) -> None:
        self.max_bytes = settings.max_bytes
        self._connection = Connection(url, options)
        recorder.journal.masks.hide(self._connection.secrets)
        self._client = self._connection.client
        self._settings = settings
        self._run_id = recorder.run_id
        self._names = Names(settings.namespace)
        self._readers: dict[str | None, Reader] = {}
        self._sizes: dict[str, int] = {}
        self._subjects: dict[str, str] = {}
        self._last_sent: dict[str, int] = {}
        self._catching_up = asyncio.Lock()
        self._in_line = 0
        self._was_blocked = False
        self._pulse: asyncio.TimerHandle | None = None
        self._last_pulse = math.inf
        self._recovery: asyncio.Task[None] | None = None

    async def open(self, learn: Callable[[bytes], None], deliver_to_run: Deliver, fail: Fail) -> None:
        self._fail, names = fail, self._names
        await self._connection.open(self._settings.timeout, self._on_reconnect)
        self._js = self._client.jetstream(timeout=max(self._settings.timeout, 5))
        self._directory = DirectoryStream(self._connection, self._js, names, learn)
        self.max_bytes = min(self.max_bytes, self._client.max_payload)
        with self._connection.translated("set the bus up"):
            try:
                await self._add_shared_streams()
            except ServiceUnavailableError:
                raise BusError(
                    f"NATS at {self._connection.address} has no JetStream: start it with -js"
                ) from None
            await self._directory.listen_for_pokes(self._run_id)
            self._beat()
            await self.refresh()
            await self._read(None, names.runs_stream, names.run(self._run_id), self._run_id, deliver_to_run)

    async def _add_shared_streams(self) -> None:
        names = self._names
        await self._js.add_stream(
            name=names.directory_stream,
            subjects=[names.directory_subjects],
            max_msgs_per_subject=1,
            allow_direct=True,
        )
        await self._js.add_stream(
            name=names.runs_stream,
            subjects=[names.runs_subjects],
            retention=RetentionPolicy.WORK_QUEUE,
            max_age=DAY,
        )

    async def _read(
        self, endpoint: str | None, stream: str, subject: str, name: str, deliver: Deliver
    ) -> None:
        reader = Reader(self._client, stream, subject, name, deliver, self._fail)
        self._readers[endpoint] = reader
        await reader.start()

    async def close(self) -> None:
        if self._pulse:
            self._pulse.cancel()
        if self._recovery:
            self._recovery.cancel()
        await self._connection.close()

    async def _on_reconnect(self) -> None:
        if self._recovery:
            self._recovery.cancel()
        self._recovery = asyncio.ensure_future(self._recover())

    async def _recover(self) -> None:
        """What was on its way when the connection broke is lost, and so is any poke since."""
        while self._client.is_connected:
            try:
                with self._connection.translated("go on after reconnecting"):
                    await self._add_shared_streams()
                    await self._directory.restore()
                    for endpoint, reader in list(self._readers.items()):
                        if endpoint is not None:
                            await self._add_queue(endpoint)
                        await reader.start()
                return
            except BusError as error:
                logger.warning("%s", error)
                await asyncio.sleep(0.5)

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
                while not self._is_up and time.monotonic() < deadline:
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
                    await self._js.consumer_info(self._names.queue_stream(endpoint), "endpoint")
                ).push_bound:
                    return False
                await asyncio.sleep(0.025)
            return True
        return False

    async def listen(self, endpoint: str, size: int, deliver: Deliver) -> None:
        names, self._sizes[endpoint] = self._names, size
        with self._connection.translated(f'open the queue of "{endpoint}"'):
            await self._add_queue(endpoint)
            await self._read(
                endpoint, names.queue_stream(endpoint), names.queue(endpoint), "endpoint", deliver
            )

    async def _add_queue(self, endpoint: str) -> None:
        config = StreamConfig(
            name=(stream := self._names.queue_stream(endpoint)),
            subjects=[self._names.queue(endpoint)],
            retention=RetentionPolicy.WORK_QUEUE,
            discard=DiscardPolicy.NEW,
            max_msgs=self._sizes[endpoint],
        )
        try:
            existing = await self._js.stream_info(stream)
        except NotFoundError:
            await self._js.add_stream(config)
            return
        # A limit below the backlog would make the server delete the oldest messages.
        if existing.config.max_msgs != config.max_msgs and existing.state.messages <= self._sizes[endpoint]:
            await self._js.update_stream(existing.config, max_msgs=config.max_msgs)

    async def remove(self, endpoint: str) -> None:
        self._last_sent.pop(endpoint, None)
        with self._connection.translated(f'delete the queue of "{endpoint}"'), suppress(NotFoundError):
            await self._js.delete_stream(self._names.queue_stream(endpoint))

    async def offer(self, endpoint: str, data: bytes, timeout: float) -> Outcome:
        subject = self._subjects.get(endpoint) or self._names.queue(endpoint)
        outcome, sequence = await self._store(subject, data, timeout)
        if sequence:
            self._subjects[endpoint], self._last_sent[endpoint] = subject, sequence
        return outcome

    async def offer_to_run(self, run_id: str, data: bytes, timeout: float) -> Outcome:
        return (await self._store(self._names.run(run_id), data, timeout))[0]

    async def _store(self, subject: str, data: bytes, timeout: float) -> tuple[Outcome, int]:
        if not self._client.is_connected:
            return "offline", 0
        try:
            answer = await self._client.request(subject, data, timeout=min(max(timeout, 0.05), CONFIRMATION))
        except NoRespondersError:
            return "absent", 0
        except (NatsError, asyncio.TimeoutError):
            return "unsure", 0
        confirmation = from_json(answer.data)
        # Besides its own limit, a queue is full if the server's disk or the account's quota is.
        return ("full", 0) if "error" in confirmation else ("accepted", confirmation["seq"])

    async def wait_for_change(self, endpoint: str, waited: float, timeout: float) -> None:
        await asyncio.sleep(min(timeout, 0.002 + waited / 4, 0.1))

    async def backlog(self, endpoint: str | None) -> int:
        reader = self._readers[endpoint]
        try:
            if endpoint is not None:
                return (await self._js.stream_info(reader.stream)).state.messages if self._is_up else _UNKNOWN
            info = await self._js.consumer_info(reader.stream, reader.name) if self._is_up else None
        except (NatsError, asyncio.TimeoutError):
            return _UNKNOWN
        return (info.num_pending or 0) + (info.num_ack_pending or 0) if info else _UNKNOWN

    @property
    def _is_up(self) -> bool:
        return self._client.is_connected and (self._recovery is None or self._recovery.done())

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
            state = (await self._js.stream_info(self._names.queue_stream(endpoint))).state
        except NotFoundError:
            return True
        except (NatsError, asyncio.TimeoutError):
            return False
        return not state.messages or state.first_seq > self._last_sent.get(endpoint, 0)
