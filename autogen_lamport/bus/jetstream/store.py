"""Putting a message in a stream without pushing another out.

Old servers (2.10.4 still does) leave a message's subject and framing out when they judge whether it fits a
stream's `max_bytes`. They confirm it, find the stream too large, and silently drop its oldest message. There,
the sender does the sum, and the server stores the message only if nothing else has come in since.
"""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from nats.errors import MaxPayloadError, NoRespondersError
from nats.js.errors import APIError, NotFoundError
from pydantic_core import from_json

from .calls import NotSent, Unanswered
from .connection import Connection

WRONG_LAST_SEQUENCE = 10071
NOT_STORED = 10077
TOO_LARGE = 10054

_COUNTS_RIGHT = (2, 10, 7)
_HEADERS = 128  # bytes, which count towards max_payload
_FRAMING = 64


@dataclass(slots=True)
class _Tally:
    """At least `room` is free, as long as `last` is the stream's last sequence number."""

    room: int = 0
    last: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Store:
    def __init__(self, connection: Connection) -> None:
        self.has_sizes = False
        self._connection = connection
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)

    @property
    def max_payload(self) -> int:
        return self._connection.client.max_payload - (_HEADERS if self._must_count else 0)

    @property
    def _must_count(self) -> bool:
        if not self.has_sizes:
            return False
        version = self._connection.client.connected_server_version
        return (version.major, version.minor, version.patch) < _COUNTS_RIGHT

    async def put(
        self, stream: str, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None = None
    ) -> int:
        """Gives its sequence number. Raises `APIError` if the stream refuses it."""
        if not self._must_count:
            return await self._publish(subject, data, timeout, headers)
        if len(data) > self.max_payload:
            raise MaxPayloadError
        deadline, tally = time.monotonic() + timeout, self._tallies[stream]
        try:
            await asyncio.wait_for(tally.lock.acquire(), timeout)
        except asyncio.TimeoutError:
            raise NotSent from None
        try:
            return await self._put_counted(stream, subject, data, deadline, headers or {})
        finally:
            tally.lock.release()

    async def _put_counted(
        self, stream: str, subject: str, data: bytes, deadline: float, headers: dict[str, str]
    ) -> int:
        tally, size = self._tallies[stream], len(data) + len(subject) + _HEADERS + _FRAMING
        if tally.room < size:
            await self._count(stream, size, deadline)
        while (left := deadline - time.monotonic()) > 0:
            last, tally.room = tally.last, tally.room - size
            try:
                expected = {"Nats-Expected-Last-Sequence": str(last)}
                tally.last = await self._publish(subject, data, left, headers | expected)
                return tally.last
            except APIError as error:
                if error.err_code != WRONG_LAST_SEQUENCE:
                    raise
                await self._count(stream, size, deadline)
                if tally.last == last:  # so it was the caller's own condition
                    raise
        raise NotSent

    async def _count(self, stream: str, needed: int, deadline: float) -> None:
        try:
            info = await self._connection.ask(f"STREAM.INFO.{stream}", timeout=deadline - time.monotonic())
        except NotFoundError:
            raise NoRespondersError from None
        except Unanswered as error:  # the message itself has not gone out
            raise NotSent(*error.args) from None
        tally, limit = self._tallies[stream], info["config"]["max_bytes"]
        tally.room = limit - info["state"]["bytes"] if limit > 0 else 2**62
        tally.last = info["state"]["last_seq"]
        if 0 < limit < needed:
            raise APIError(400, "it is larger than the stream", TOO_LARGE)
        if tally.room < needed:
            raise APIError(503, "maximum bytes exceeded", NOT_STORED)

    async def _publish(
        self, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None
    ) -> int:
        answer: Any = from_json((await self._connection.calls.request(subject, data, timeout, headers)).data)
        if error := answer.get("error"):
            raise APIError(error.get("code"), error.get("description"), error.get("err_code"))
        return int(answer["seq"])
