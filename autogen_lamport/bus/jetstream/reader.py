"""Reading one queue in order.

A consumer that is merely waited on delivers unacknowledged messages again only after newer ones. So each
start replaces it, and the new one begins with the oldest message in the queue. A reader is started again
whenever it may have missed something.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from ..errors import logger
from ..transport import Deliver, Fail
from .calls import unsubscribe
from .connection import DAY, Connection

HEARTBEAT = 1.0  # seconds
_SILENT_BEATS = 3


class Reader:
    def __init__(
        self, connection: Connection, stream: str, subject: str, name: str, deliver: Deliver, fail: Fail
    ) -> None:
        self.stream = stream
        self.name = name
        self.fault: str | None = None  # why it takes nothing more from its consumer
        self.on_fault: Callable[[], None] = lambda: None
        self._connection = connection
        self._subject = subject
        self._deliver = deliver
        self._fail = fail
        self._own_inboxes = f"{connection.client.new_inbox()}-"
        self._starts = itertools.count()
        self._inbox: str | None = None
        self._subscription: Subscription | None = None
        self._delivered = 0  # by this consumer
        self._silent_beats = 0
        # For each unacknowledged message, where its acknowledgement goes, if this consumer has delivered it.
        self._held: dict[str, str | None] = {}

    async def start(self) -> None:
        try:
            await self._replace_consumer()
        except BaseException:
            self.give_up("its consumer could not be made")
            await self._unsubscribe()
            raise

    async def _replace_consumer(self) -> None:
        self.give_up("its consumer is being replaced")
        await self._unsubscribe()
        with suppress(NotFoundError):
            await self._connection.js.delete_consumer(self.stream, self.name)
        inbox = self._inbox = f"{self._own_inboxes}{next(self._starts)}"
        self.fault, self._delivered, self._silent_beats = None, 0, 0
        # The queue's size and flow control bound what is pending; nats-py would drop what is over its limits.
        self._subscription = await self._connection.client.subscribe(
            inbox, cb=partial(self._on_message, inbox), pending_msgs_limit=2**62, pending_bytes_limit=2**62
        )
        config = ConsumerConfig(
            durable_name=self.name,
            deliver_subject=inbox,
            filter_subject=self._subject,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=DAY,  # so a long handler need not report progress
            max_ack_pending=-1,
            flow_control=True,
            idle_heartbeat=HEARTBEAT,
            inactive_threshold=DAY,
        )
        await self._connection.js.add_consumer(self.stream, config)

    async def _unsubscribe(self) -> None:
        subscription, self._subscription = self._subscription, None
        if subscription:
            await unsubscribe(subscription)

    def give_up(self, why: str) -> None:
        """An acknowledgement names a message by number, which in a stream made anew is another message."""
        self.fault, self._inbox, self._held = self.fault or why, None, dict.fromkeys(self._held)

    def count_beat(self) -> None:
        self._silent_beats += 1

    @property
    def is_silent(self) -> bool:
        return self._silent_beats >= _SILENT_BEATS

    async def is_taken_over(self) -> bool:
        """Whether another process reads the queue now. Two that renewed in turn would share its messages."""
        try:
            info = await self._connection.js.consumer_info(self.stream, self.name)
        except NotFoundError:
            return False
        return bool(info.push_bound) and not (info.config.deliver_subject or "").startswith(self._own_inboxes)

    async def _on_message(self, inbox: str, message: Msg) -> None:
        if inbox != self._inbox:
            return
        self._silent_beats = 0
        if not message.reply.startswith("$JS.ACK."):
            await self._on_status(message)
            return
        parts = message.reply.split(".")
        sequence, delivered, time = parts[5:8] if len(parts) == 9 else parts[7:10]
        if int(delivered) != self._delivered + 1:
            self._break_off("a delivery was lost on the way")
            return
        self._delivered, key = int(delivered), f"{sequence}.{time}"
        is_new, self._held[key] = key not in self._held, message.reply
        if is_new:
            try:
                await self._deliver(message.data, partial(self._acknowledge, key))
            except Exception as error:
                self._fail(error)

    async def _on_status(self, message: Msg) -> None:
        headers = message.headers or {}
        if (status := headers.get("Status", "100")) != "100":
            self._break_off(f"the server said {status} {headers.get('Description', '')}".strip())
        elif headers.get("Nats-Last-Consumer", str(self._delivered)) != str(self._delivered):
            self._break_off("a delivery was lost on the way")
        elif stalled := message.reply or headers.get("Nats-Consumer-Stalled"):
            await self._tell(stalled)  # flow control

    def _break_off(self, why: str) -> None:
        self.give_up(why)
        self.on_fault()

    async def _acknowledge(self, key: str) -> None:
        # If there is none or it is lost, the message comes again and is known for a duplicate.
        if subject := self._held.pop(key):
            await self._tell(subject)

    async def _tell(self, subject: str) -> None:
        try:
            await self._connection.client.publish(subject)
        except NatsError as error:  # the connection is down, and the consumer will be replaced
            logger.debug("nothing was sent to %s: %s", subject, error)
