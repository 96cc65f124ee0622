"""nats-py's client, changed where the bus needs that. Only this file uses its private parts."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from nats.aio.client import Client as NatsClient
from nats.aio.msg import Msg


class Client(NatsClient):
    def __init__(self, request: Callable[..., Awaitable[Msg]]) -> None:
        super().__init__()
        self._request = request

    async def request(self, *arguments: Any, **options: Any) -> Msg:
        """nats-py's JetStream calls come through here."""
        return await self._request(*arguments, **options)

    def _process_info(self, info: dict[str, Any], initial_connection: bool = False) -> Any:
        # An account's or a user's own limit comes in a later INFO, where nats-py overlooks it.
        if info.get("max_payload", 0) > 0:
            self._max_payload = info["max_payload"]
        return super()._process_info(info, initial_connection)

    def cut_off(self) -> None:
        """Drops what is unwritten. `close` would wait for ever for a frozen server to take it."""
        self._pending, self._pending_data_size = [], 0
        writer = getattr(self._transport, "_bare_io_writer", None)  # a WebSocket has none
        if writer and writer.get_extra_info("socket").fileno() != -1:
            writer.transport.abort()

    async def stop_reconnecting(self) -> None:
        if self._reconnection_task:
            await cancel(self._reconnection_task)


async def cancel(task: asyncio.Future[Any]) -> None:
    while not task.done():  # nats-py swallows a cancellation here and there
        task.cancel()
        await asyncio.wait([task], timeout=0.05)
