"""The connection to the server. No error, record or log line shows its credentials."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from nats.aio.client import Client
from nats.errors import Error as NatsError

from ...protocol.values import HIDDEN
from ..errors import BusError, logger

DAY = 24 * 3600.0
CONFIRMATION = 1.0  # seconds; after that a message is offered again, and its receiver drops a duplicate

_USER_INFO = re.compile(r"^(\w+://)?(.*)@", re.DOTALL)
_SECRET_OPTIONS = ("password", "token", "nkeys_seed_str")
_DEFAULTS = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2}


class Connection:
    def __init__(self, url: str | Sequence[str], options: dict[str, Any]) -> None:
        urls = [url] if isinstance(url, str) else list(url) if isinstance(url, (list, tuple)) else []
        if not urls or not all(isinstance(one, str) and one.strip() for one in urls):
            raise BusError('`url` must be a text such as "nats://127.0.0.1:4222", or a list of them')
        if unknown := options.keys() - (
            inspect.signature(Client.connect).parameters.keys() - {"self", "servers"}
        ):
            raise BusError(f"neither Bus nor nats.connect has an option `{min(unknown)}`")
        for name in ("user", *_SECRET_OPTIONS):
            if not (isinstance(options.get(name), str | None) or callable(options[name])):
                raise BusError(f"`{name}` must be a str")
        self.client = Client()
        self.address = ", ".join(_USER_INFO.sub(r"\1", one) for one in urls)
        in_urls = [match[2].split(":", 1)[-1] for one in urls if (match := _USER_INFO.match(one))]
        given = [*in_urls, *map(unquote, in_urls), *map(options.get, _SECRET_OPTIONS)]
        self.secrets = [secret for secret in given if secret and isinstance(secret, str)]
        self._urls = urls
        self._options = options
        self._last_error: Exception | None = None
        self._refused = asyncio.Event()
        self._established = False

    async def open(self, timeout: float, on_reconnect: Callable[[], Awaitable[None]]) -> None:
        """Waits for a server that is not up yet, but not for one that says no."""
        callbacks: dict[str, Any] = {"error_cb": self._on_error, "reconnected_cb": on_reconnect}
        options = (
            _DEFAULTS | self._options | {key: self._with_users(key, own) for key, own in callbacks.items()}
        )
        servers = self._urls[0] if len(self._urls) == 1 else self._urls
        connecting = asyncio.ensure_future(self.client.connect(servers, **options))  # type: ignore[arg-type]
        refusal = asyncio.ensure_future(self._refused.wait())
        try:
            await asyncio.wait([connecting, refusal], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            refusal.cancel()
            while not connecting.done():  # nats-py swallows a cancellation here and there
                connecting.cancel()
                await asyncio.wait([connecting], timeout=0.1)
        error = self._last_error if connecting.cancelled() else connecting.exception()
        if connecting.cancelled() or error:
            raise BusError(f"cannot connect to NATS at {self.address}: {self._describe(error)}")
        self._established = True

    def _with_users(self, key: str, own: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def both(*arguments: Any) -> None:
            await own(*arguments)
            if users := self._options.get(key):
                await users(*arguments)

        return both

    async def _on_error(self, error: Exception) -> None:
        repeated, self._last_error = type(error) is type(self._last_error), error
        if self._established and not repeated:
            logger.warning("NATS at %s: %s", self.address, self._describe(error))
        if "authoriz" in str(error).lower() or "certificate" in str(error).lower():
            self._refused.set()

    def _describe(self, error: BaseException | None) -> str:
        text = str(error or "") or "it did not answer in time"
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        return text

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (NatsError, asyncio.TimeoutError) as error:
            raise BusError(f"cannot {doing} at {self.address}: {self._describe(error)}") from None

    async def close(self) -> None:
        if self.client.is_connected:
            with suppress(NatsError, asyncio.TimeoutError):  # the server then delivers again
                await self.client.flush(timeout=1)
        if self._established and not self.client.is_closed:
            with suppress(OSError):  # it writes out its buffer, even to a server that has gone
                await self.client.close()
