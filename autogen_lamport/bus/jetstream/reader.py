"""Reading one queue in order.

A consumer that is merely waited on delivers unacknowledged messages again only after newer ones. So each
start and each reconnection replaces it, and the new one begins with the oldest message in the queue.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from ..transport import Deliver, Fail
from .connection import DAY


class Reader:
    def __init__(
        self, client: Client, stream: str, subject: str, name: str, deliver: Deliver, fail: Fail
    ) -> None:
        self.stream = stream
        self.name = name
        self._client = client
        self._subject = subject
        self._deliver = deliver
        self._fail = fail
        self._subscription: Subscription | None = None
        self._held: dict[str, str] = {}  # for each unacknowledged message, where its acknowledgement goes

    async def start(self) -> None:
        await self.stop()
        inbox = self._client.new_inbox()
        # The queue's size and flow control bound what is pending; nats-py would drop what is over its limits.
        self._subscription = await self._client.subscribe(
            inbox, cb=self._on_message, pending_msgs_limit=2**62, pending_bytes_limit=2**62
        )
        config = ConsumerConfig(
            durable_name=self.name,
            deliver_subject=inbox,
            filter_subject=self._subject,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=DAY,  # so a long handler need not report progress
            max_ack_pending=-1,
            flow_control=True,
            idle_heartbeat=5,
            inactive_threshold=DAY,
        )
        await self._client.jetstream().add_consumer(self.stream, config)

    async def stop(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            await subscription.unsubscribe()
        with suppress(NotFoundError):
            await self._client.jetstream().delete_consumer(self.stream, self.name)

    async def _on_message(self, message: Msg) -> None:
        if not message.reply.startswith("$JS.ACK."):
            if stalled := message.reply or (message.headers or {}).get("Nats-Consumer-Stalled"):
                await self._client.publish(stalled)  # flow control
            return
        parts = message.reply.split(".")
        key = f"{parts[5]}.{parts[7]}" if len(parts) == 9 else f"{parts[7]}.{parts[9]}"  # sequence and time
        is_new, self._held[key] = key not in self._held, message.reply
        if is_new:
            try:
                await self._deliver(message.data, partial(self._acknowledge, key))
            except Exception as error:
                self._fail(error)

    async def _acknowledge(self, key: str) -> None:
        # If it is lost, the message comes again and is known for a duplicate.
        with suppress(NatsError):
            await self._client.publish(self._held.pop(key))
