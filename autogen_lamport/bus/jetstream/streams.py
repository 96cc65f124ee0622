"""Making the bus's streams. One that exists keeps its size, whoever gave it that."""

from __future__ import annotations

import asyncio

from nats.errors import Error as NatsError
from nats.js.api import DiscardPolicy, RetentionPolicy, StreamConfig, StreamInfo
from nats.js.errors import APIError, NotFoundError

from . import quota
from .connection import DAY, Connection
from .names import Names
from .store import Store

_NEEDS_A_SIZE = 10113
_NO_STORAGE = (10047, 10023)  # on one server, and in a cluster
_OVERHEAD = 1024  # more than the server stores beside a message
_QUEUE_PARTS, _RUNS_PARTS, _DIRECTORY_PARTS = 64, 16, 256
_SMALL_DIRECTORY = 256 * 2**10


class Streams:
    def __init__(self, connection: Connection, store: Store, names: Names, max_bytes: int) -> None:
        self._connection = connection
        self._store = store
        self._names = names
        self._max_bytes = max_bytes
        self._sizing = asyncio.Lock()

    async def add_directory(self) -> None:
        config = StreamConfig(
            name=self._names.directory_stream,
            subjects=[self._names.directory_subjects],
            max_msgs_per_subject=1,
            allow_direct=True,
        )
        await self._add(config, _DIRECTORY_PARTS, _SMALL_DIRECTORY)

    async def add_runs(self) -> None:
        config = StreamConfig(
            name=self._names.runs_stream,
            subjects=[self._names.runs_subjects],
            retention=RetentionPolicy.WORK_QUEUE,
            max_age=DAY,
        )
        await self._add(config, _RUNS_PARTS, self._one_envelope)

    async def add_queue(self, endpoint: str, size: int) -> bool:
        """Whether it had to be made."""
        config = StreamConfig(
            name=self._names.queue_stream(endpoint),
            subjects=[self._names.queue(endpoint)],
            retention=RetentionPolicy.WORK_QUEUE,
            discard=DiscardPolicy.NEW,
            max_msgs=size,
        )
        if not (existing := await self._info(config)):
            await self._add(config, _QUEUE_PARTS, self._one_envelope)
        # A limit below the backlog would make the server delete the oldest messages.
        elif existing.config.max_msgs != size and existing.state.messages <= size:
            await self._resize(existing, size)
        return not existing

    @property
    def _one_envelope(self) -> int:
        return min(self._max_bytes, self._connection.client.max_payload) + 2 * _OVERHEAD

    async def _info(self, config: StreamConfig) -> StreamInfo | None:
        try:
            info = await self._connection.js.stream_info(config.name or "")
        except NotFoundError:
            return None
        self._store.has_sizes |= (info.config.max_bytes or 0) > 0
        return info

    async def _add(self, config: StreamConfig, parts: int, at_least: int) -> None:
        if (error := await self._try_to_add(config)) and error.err_code == _NEEDS_A_SIZE:
            async with self._sizing:
                size = await quota.share(self._connection, parts, at_least)
                # The server has a limit of its own, and other processes reserve too.
                while (error := await self._try_to_add(_sized(config, size))) and (
                    error.err_code in _NO_STORAGE
                ):
                    if size <= quota.SMALLEST:
                        raise NatsError(
                            f"no storage is left to reserve for the stream {config.name}: raise the "
                            "account's limit, or `bus.forget` endpoints that are gone"
                        )
                    size = max(min(max(size // parts, at_least), size // 4), quota.SMALLEST)
        if error:
            raise error

    async def _try_to_add(self, config: StreamConfig) -> APIError | None:
        try:
            await self._connection.js.add_stream(config)
        except APIError as error:
            self._store.has_sizes |= error.err_code == _NEEDS_A_SIZE
            # The server judges the config before it looks whether the stream is there.
            return None if error.err_code and await self._info(config) else error
        return None

    async def _resize(self, queue: StreamInfo, size: int) -> None:
        config = queue.config.evolve(max_msgs=size)
        try:
            await self._connection.js.update_stream(config)
        except APIError as error:
            if error.err_code != _NEEDS_A_SIZE:  # it is from before the account demanded one
                raise
            room = await quota.share(self._connection, _QUEUE_PARTS, self._one_envelope)
            await self._connection.js.update_stream(_sized(config, queue.state.bytes + room))


def _sized(config: StreamConfig, size: int) -> StreamConfig:
    """When full it refuses, and drops nothing. What could never fit is refused as too large."""
    largest = min(max(size - _OVERHEAD, 1), 2**31 - 1)
    return config.evolve(max_bytes=size, max_msg_size=largest, discard=DiscardPolicy.NEW)
