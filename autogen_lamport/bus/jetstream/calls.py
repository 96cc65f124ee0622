"""Requests to the server. Unlike nats-py's, they keep to their timeout, and end once they are in vain."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import ConnectionClosedError, NoRespondersError
from nats.errors import Error as NatsError

from .refusals import Refused

_MOST_UNWRITTEN = 2 * 2**20  # bytes; or each new try would add to what a frozen server does not read


class Unanswered(NatsError):
    """It went out, and may have had its effect."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else "it did not answer in time"


class NotSent(Unanswered):
    """It never went out."""


class Calls:
    def __init__(self, client: Callable[[], Client]) -> None:
        self.closed = False
        self._client = client
        self._waiting: dict[str, tuple[str, asyncio.Future[Msg | NatsError]]] = {}
        self._numbers = itertools.count()
        self._inbox = ""
        self._inbox_of: Client | None = None
        self._subscription: Subscription | None = None

    @property
    def subjects(self) -> list[str]:
        return [subject for subject, _ in self._waiting.values()]

    async def request(
        self, subject: str, payload: bytes = b"", timeout: float = 5, headers: dict[str, str] | None = None
    ) -> Msg:
        deadline = time.monotonic() + timeout
        client = await self._ready_client(deadline)
        if self._inbox_of is not client:
            await self._open_inbox(client)
        loop, reply = asyncio.get_running_loop(), f"{self._inbox}.{next(self._numbers)}"
        self._waiting[reply] = subject, (outcome := loop.create_future())
        timer = loop.call_later(deadline - time.monotonic(), self._end, reply, Unanswered())
        try:
            await client.publish(subject, payload, reply, headers)
            answer: Msg | NatsError = await outcome
        finally:
            timer.cancel()
            del self._waiting[reply]
        if isinstance(answer, NatsError):
            raise answer
        if answer.headers and answer.headers.get("Status") == "503":
            raise NoRespondersError
        return answer

    async def _ready_client(self, deadline: float) -> Client:
        pause = 0.001
        while not self.closed:
            client = self._client()
            if client.is_connected and client.pending_data_size < _MOST_UNWRITTEN:
                return client
            if (left := deadline - time.monotonic()) <= 0:
                raise NotSent("the server cannot be reached")
            await asyncio.sleep(min(pause := min(2 * pause, 0.05), left))
        raise NotSent("the bus has closed")

    async def _open_inbox(self, client: Client) -> None:
        earlier, self._subscription = self._subscription, None
        self._inbox, self._inbox_of = client.new_inbox(), client
        self._subscription = await client.subscribe(f"{self._inbox}.*", cb=self._on_answer)
        if earlier:
            await unsubscribe(earlier)

    async def _on_answer(self, message: Msg) -> None:
        self._end(message.subject, message)

    def _end(self, reply: str, outcome: Msg | NatsError) -> None:
        if (call := self._waiting.get(reply)) and not call[1].done():
            call[1].set_result(outcome)

    def end_all(self, why: str) -> None:
        for reply in self._waiting:
            self._end(reply, Unanswered(why))

    def on_refusal(self, refused: Refused) -> None:
        is_deaf = refused.subscribing and refused.subject == f"{self._inbox}.*".lower()
        if is_deaf:
            self._inbox_of = None  # the next call subscribes again
        for reply, (subject, _) in self._waiting.items():
            if is_deaf or (not refused.subscribing and subject.lower() == refused.subject):
                self._end(reply, refused)


async def unsubscribe(subscription: Subscription) -> None:
    try:
        await subscription.unsubscribe()
    except ConnectionClosedError:
        return  # it ended with its connection
