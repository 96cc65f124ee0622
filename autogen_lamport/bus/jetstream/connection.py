"""The connection to the server. No error, record or log line shows its credentials."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from nats.errors import Error as NatsError
from nats.errors import NoServersError
from nats.js import JetStreamContext
from nats.js.errors import APIError
from pydantic_core import from_json

from ...protocol.values import HIDDEN
from ..errors import BusError, logger
from ..transport import PATIENCE
from .calls import Calls
from .client import Client, cancel
from .refusals import Refusals, Refused

DAY = 24 * 3600.0
CONFIRMATION = 1.0  # seconds; after that a message is offered again, and its receiver drops a duplicate

_USER_INFO = re.compile(r"^(\w+://)?(.*)@", re.DOTALL)
_SECRET_OPTIONS = ("password", "token", "nkeys_seed_str")
# With a `pending_size`, nats-py's `publish` waits for a frozen server for ever. `Calls` sets the bound.
_DEFAULTS = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, "pending_size": 0}
_LOOKS = 10


class Connection:
    def __init__(self, url: str | Sequence[str], options: dict[str, Any], timeout: float) -> None:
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
        self.calls: Calls = Calls(lambda: self.client)
        self.client = Client(self.calls.request)  # replaced if the server ends the connection
        self.address = ", ".join(_USER_INFO.sub(r"\1", one) for one in urls)
        in_urls = [match[2].split(":", 1)[-1] for one in urls if (match := _USER_INFO.match(one))]
        given = [*in_urls, *map(unquote, in_urls), *map(options.get, _SECRET_OPTIONS)]
        self.secrets = [secret for secret in given if secret and isinstance(secret, str)]
        self._urls = urls
        self._options: dict[str, Any] = _DEFAULTS | options
        self._timeout = timeout
        self.api_timeout = max(timeout, 5)
        prefix = options.get("inbox_prefix", "_INBOX")
        self.refusals = Refusals(prefix.decode() if isinstance(prefix, bytes) else str(prefix))
        self.on_break: Callable[[], None] = lambda: None
        self.on_reconnect: Callable[[], None] = lambda: None
        self.on_refusal: Callable[[Refused], None] = lambda refused: None
        self._last_error: Exception | None = None
        self._turned_away = asyncio.Event()
        self._established = False
        self.is_silent = False  # its latest ping is overdue
        self._pings: set[asyncio.Future[None]] = set()

    @property
    def js(self) -> JetStreamContext:
        return self.client.jetstream(timeout=self.api_timeout)

    async def ask(self, what: str, body: bytes = b"", timeout: float | None = None) -> Any:
        """The JetStream API in plain JSON, where `js` takes no timeout or differs between versions."""
        timeout = self.api_timeout if timeout is None else timeout
        answer = from_json((await self.calls.request(f"$JS.API.{what}", body, timeout)).data)
        if "error" in answer:
            APIError.from_error(answer["error"])
        return answer

    async def open(self) -> None:
        """Waits for a server that is not up yet, but not for one that says no."""
        callbacks: dict[str, Any] = {
            "error_cb": self._on_error,
            "disconnected_cb": self._on_disconnect,
            "reconnected_cb": self._on_reconnect,
        }
        callbacks = {key: self._with_users(key, own) for key, own in callbacks.items()}
        servers = self._urls[0] if len(self._urls) == 1 else self._urls
        client = Client(self.calls.request)
        self._turned_away.clear()
        connecting = asyncio.ensure_future(client.connect(servers, **self._options | callbacks))
        refusal = asyncio.ensure_future(self._turned_away.wait())
        try:
            await asyncio.wait(
                [connecting, refusal], timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            refusal.cancel()
            await cancel(connecting)
            if failed := connecting.cancelled() or connecting.exception():
                client.cut_off()
            else:
                self.client, self._established = client, True
        if failed:
            error = self._last_error if connecting.cancelled() else connecting.exception()
            raise BusError(f"cannot connect to NATS at {self.address}: {self.describe(error)}")

    async def reopen(self) -> None:
        """nats-py gives a connection up for good at most of the errors that a server can send."""
        ended = self.client
        why = f"the connection to NATS at {self.address} has ended: {self.describe(ended.last_error)}"
        if not self._options.get("allow_reconnect", True) or isinstance(ended.last_error, NoServersError):
            raise BusError(f"{why}; the options forbid another try")
        await self._on_disconnect()
        await self.open()
        logger.warning("%s; it is open again", why)
        await self._with_users("reconnected_cb", self._on_reconnect)()

    def _with_users(self, key: str, own: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
        async def both(*arguments: Any) -> None:
            await own(*arguments)
            if users := self._options.get(key):
                await users(*arguments)

        return both

    async def _on_disconnect(self) -> None:
        self.calls.end_all("the connection broke")
        self.on_break()

    async def _on_reconnect(self) -> None:
        self._last_error, self.is_silent = None, False
        self.on_reconnect()

    async def _on_error(self, error: Exception) -> None:
        if refused := self.refusals.parse(error, self.calls.subjects):
            if self.refusals.note(refused):
                logger.warning("NATS at %s: %s", self.address, self.describe(refused))
            self.calls.on_refusal(refused)
            self.on_refusal(refused)
            return
        repeated, self._last_error = type(error) is type(self._last_error), error
        if self._established and not repeated:
            logger.warning("NATS at %s: %s", self.address, self.describe(error))
        if "authoriz" in str(error).lower() or "certificate" in str(error).lower():
            self._turned_away.set()

    def describe(self, error: BaseException | str | None) -> str:
        text = str(error or "") or "it did not answer in time"
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        return text

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (NatsError, asyncio.TimeoutError) as error:
            raise BusError(f"cannot {doing} at {self.address}: {self.describe(error)}") from None

    async def answers(self, patience: float = PATIENCE) -> bool:
        ping = asyncio.ensure_future(self._ping())
        try:
            for _ in range(_LOOKS):  # in steps, so that a blocked event loop is not taken for a silent server
                if not ping.done():
                    await asyncio.wait([ping], timeout=patience / _LOOKS)
            self.is_silent = not ping.done() or ping.exception() is not None
        finally:
            ping.cancel()
        return not self.is_silent

    async def _ping(self) -> None:
        while not self.client.is_connected:
            await asyncio.sleep(0.02)
        # Never cancelled: older nats-py stops reading if the answer to a cancelled ping comes after all.
        flushing = asyncio.ensure_future(self.client.flush(timeout=int(DAY)))
        self._pings.add(flushing)
        flushing.add_done_callback(self._on_pong)
        await asyncio.shield(flushing)

    def _on_pong(self, ping: asyncio.Future[None]) -> None:
        self._pings.discard(ping)
        if not (ping.cancelled() or ping.exception()):
            self.is_silent = False

    async def close(self) -> None:
        """What the server does not read soon is given up. It delivers again what was not acknowledged."""
        client = self.client
        self.calls.closed = True
        if not self._established:
            return
        try:
            if client.is_connected and not self.is_silent and not await self.answers(CONFIRMATION):
                logger.warning("NATS at %s did not confirm the last acknowledgements", self.address)
        finally:
            self.calls.end_all("the bus has closed")
            for ping in self._pings:
                ping.cancel()
            await client.stop_reconnecting()
            if self.is_silent or not client.is_connected:
                client.cut_off()
            closing = asyncio.ensure_future(client.close())
            await asyncio.wait([closing], timeout=PATIENCE)
            client.cut_off()
            await cancel(closing)
            if not closing.cancelled() and (error := closing.exception()):
                logger.warning("closing the connection to NATS at %s: %s", self.address, self.describe(error))
