"""`Bus`: opening, finding endpoints, draining and closing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ..log.files import StrPath
from ..run.options import validated
from ..run.run import Run
from ..run.stops import Stop
from .deadlines import while_answering
from .directory import EndpointInfo, capabilities_of
from .endpoint import Endpoint
from .envelope import CONTROLS, Unacceptable, unpack
from .errors import BusError, RunStopped, logger
from .in_process import InProcess
from .membership import Membership
from .outbox import Outbox
from .requests import Requests
from .settings import OnFull, Settings, checked_name, checked_seconds
from .station import HANDLING, Station
from .stops import Stops
from .transport import Acknowledge, Transport
from .trust import Trust, Trusted

Words = str | Iterable[str]
_ONE_LOOK = 5.0  # seconds for asking the server about every queue
_OPEN: set[tuple[str, str]] = set()  # the run and namespace of each bus that is open on a server


class Bus:
    """A message bus that stamps and logs every message in `run`. Use it with `async with`.

    Args:
        url: A NATS server with JetStream, or several. Without it, the bus is this process's own.
        namespace: Buses on one server meet only if this is the same.
        timeout: Seconds that a request or a publisher waits, unless the call says otherwise.
        queue_size: How many messages each of this process's endpoints may have waiting or being handled.
        on_full: Whether a sender should "wait" for room, "drop" the message or "raise" `QueueFull`.
        max_hops: How many handlers in a row may set one another off.
        duplicate_window: Seconds for which a reply is kept, to answer a repeated request.
        max_bytes: The largest envelope. A server's own limit may be lower.
        key: An Ed25519 private key file. With it, envelopes are signed, and unsigned ones refused.
        trusted: Public key files, or a mapping from each sender's name to its own.
        nats_options: For `nats.connect`: `user`, `password`, `token`, `tls`, `user_credentials`, ...
    """

    def __init__(
        self,
        run: Run,
        url: str | Sequence[str] | None = None,
        *,
        namespace: str = "default",
        timeout: float = 5,
        queue_size: int = 1000,
        on_full: OnFull = "wait",
        max_hops: int = 10,
        duplicate_window: float = 120,
        max_bytes: int = 2**20,
        key: StrPath | None = None,
        trusted: Trusted | None = None,
        **nats_options: Any,
    ) -> None:
        if not isinstance(run, Run):
            raise BusError(f"a bus needs the Run that `attach()` returns, not {type(run).__name__}")
        settings = validated(
            Settings,
            namespace=namespace,
            timeout=timeout,
            queue_size=queue_size,
            on_full=on_full,
            max_hops=max_hops,
            duplicate_window=duplicate_window,
            max_bytes=max_bytes,
        )
        self.run = run
        transport = _transport(run, url, settings, nats_options)
        self._station = station = Station(run._recorder, settings, Trust(namespace, key, trusted), transport)
        self._outbox = Outbox(station)
        self._requests = Requests(station, self._outbox)
        self._membership = Membership(station)
        self._stops = Stops(station, self._outbox, self._on_stop_or_clear)
        self._endpoints: dict[str, Endpoint] = {}
        self._unregistered: dict[str, Endpoint] = {}
        self._ended = asyncio.Event()  # by a stop, a failure or closing
        self._ended_by: Stop | None = None  # which may be cleared by the time that a waiter wakes
        station.on_failure = self._on_failure

    def __repr__(self) -> str:
        return f"<Bus {self._station.settings.namespace}: {self._station.state}>"

    def endpoint(
        self,
        name: Any,
        *,
        can: Words = (),
        requires: Words = (),
        produces: Words = (),
        description: str = "",
        durable: bool = False,
    ) -> Endpoint:
        """The endpoint with this name, or this agent's, whose clock it shares. It is made on first use.

        A `durable` one keeps its subscriptions on the server after the bus has closed.
        """
        station = self._station
        if station.state == "closed":
            raise BusError("the bus is closed")
        capabilities = capabilities_of(can=can, requires=requires, produces=produces)
        with station.recorder.journal as journal, journal.lock:
            name = self.run._name(checked_name(name, "an endpoint's name") if isinstance(name, str) else name)
        plain = validated(EndpointInfo, name=name, run_id=station.recorder.run_id)
        info = validated(
            EndpointInfo,
            **dict(plain) | {"capabilities": capabilities, "description": description, "durable": durable},
        )
        if known := self._endpoints.get(name):
            if info not in (plain, known._declared):
                raise BusError(f'the endpoint "{name}" was made before, with other capabilities or options')
            return known
        endpoint = self._endpoints[name] = self._unregistered[name] = Endpoint(self, info)
        station.endpoint_names.add(name)
        station.trust.own_names.add(name)
        if station.state == "open":
            station.loop.call_soon_threadsafe(lambda: station.spawn(self._register_all(None)))
        return endpoint

    async def find(
        self, can: Words = (), *, requires: Words = (), produces: Words = (), timeout: float | None = None
    ) -> list[EndpointInfo]:
        """The endpoints, in any process, that declare all of these. With a `timeout`, waits for the first."""
        wanted = capabilities_of(can=can, requires=requires, produces=produces)
        deadline = 0 if timeout is None else time.monotonic() + checked_seconds(timeout, "timeout")
        while True:
            self._station.require_open()
            await self._register_all(None)
            known = sorted(self._station.directory.endpoints.items())
            found = [info for _, info in known if info.capabilities.covers(wanted)]
            if found or time.monotonic() >= deadline:
                return found
            await asyncio.sleep(0.02)

    async def forget(self, name: str) -> None:
        """Removes an endpoint whose process is gone for good, with its subscriptions and its queue."""
        self._station.require_open()
        if (name := checked_name(name, "an endpoint's name")) in self._endpoints:
            raise BusError(f'the endpoint "{name}" is open in this process')
        if entry := await self._membership.predecessor(name):
            await self._membership.announce(entry, present=False)
        await self._station.transport.remove(name)

    async def drain(self, timeout: float = 60) -> None:
        """Waits until all that was sent from or to this process is handled, or the run is stopped."""
        self._station.require_open()
        if (handling := HANDLING.get()) and not handling.ended:
            raise BusError("a handler cannot drain the bus, since it would wait for itself")
        if busy := await self._settle(checked_seconds(timeout, "timeout"), elsewhere_too=True):
            why = f" ({trouble})" if (trouble := self._station.transport.trouble) else ""
            raise BusError(
                f"the bus is not drained after {timeout:g} s: {', '.join(busy)} still had work{why}"
            )

    async def until_stopped(self) -> Stop | None:
        """For a worker: serves until the run is stopped, by any process. None means that the bus closed."""
        self._station.require_open()
        await self._ended.wait()
        if self._station.failure:
            self._station.require_open()
        return self.run.stopped or self._ended_by

    async def __aenter__(self) -> Bus:
        station = self._station
        if station.state != "not open yet":
            raise BusError("a bus can be opened only once: make another")
        station.recorder.journal.require_open()
        if station.transport.networked:
            if self._identity in _OPEN:
                raise BusError("this run has a bus open in this namespace already: share that one")
            _OPEN.add(self._identity)
        station.open()
        try:
            await station.transport.open(station.directory.learn, self._deliver_to_run, station.fail)
            self._stops.watch()
            await self._membership.announce(None)
            await self._register_all(None)
        except BaseException:
            await self._shut()
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Handlers get `timeout` to finish, unless the block failed. A server that is down gets no longer."""
        station = self._station
        try:
            if station.transport.networked:
                self._outbox.unsent.begin()
                await while_answering(station.transport, self._sign_off(error), station.settings.timeout)
            else:
                await self._sign_off(error)
        except (BusError, asyncio.TimeoutError) as unclean:
            if not station.failure:
                logger.warning(
                    "the bus could not sign off at its server, where its subscriptions may stay: %s",
                    str(unclean) or station.transport.trouble or "no answer",
                )
        finally:
            await self._shut()
        if station.failure and error is None and not station.has_died:
            station.require_open()

    @property
    def _identity(self) -> tuple[str, str]:
        return self._station.recorder.run_id, self._station.settings.namespace

    async def _sign_off(self, error: BaseException | None) -> None:
        station = self._station
        await asyncio.sleep(0)  # a stop that was called just now is passed on
        if error is None and not station.failure:
            await self._settle(station.settings.timeout, elsewhere_too=False)
        await asyncio.wait_for(self._leave(), station.settings.timeout)
        if error is None and not station.failure and station.transport.networked:
            await self._settle(1, elsewhere_too=False)  # what came before the others knew

    async def _leave(self) -> None:
        while self._stops.unsent:
            await asyncio.sleep(0.005)
        async with self._membership.lock:
            for endpoint in self._endpoints.values():
                if endpoint._announced and not endpoint._declared.durable:
                    await self._membership.announce(endpoint._announced, present=False)
            await self._membership.announce(None, present=False)

    async def _shut(self) -> None:
        station = self._station
        station.state = "closed"
        if station.transport.networked:
            _OPEN.discard(self._identity)
        self._stops.unwatch()
        self._ended_by = None
        self._ended.set()
        self._requests.release(BusError, "the bus closed before the reply came")
        for task in station.tasks:
            task.cancel()
        try:
            if station.tasks:
                await asyncio.wait(station.tasks, timeout=1)
            is_logging = station.recorder.journal.usable and not station.has_died
            for endpoint in self._endpoints.values() if is_logging else ():
                endpoint._inbox.give_up()
        finally:
            await station.transport.close()
        if station.transport.networked:
            await self._report_unsent()

    async def _report_unsent(self) -> None:
        """Senders get a moment to see the end, so that their drops are in the log before it closes."""
        deadline = time.monotonic() + 1
        while self._outbox.is_busy and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        if unsent := str(self._outbox.unsent):
            logger.warning("the bus closed with %s", unsent)
        if self._stops.unsent:
            logger.warning("the bus closed before it could tell every other run of the stop, or its end")

    async def _settle(self, timeout: float, elsewhere_too: bool) -> list[str]:
        """Gives those who are still busy at the end."""
        started, journal = time.monotonic(), self._station.recorder.journal
        transport = self._station.transport
        while True:
            self._station.require_open()
            count, left = journal.count, started + timeout - time.monotonic()
            try:
                looking = self._busy(elsewhere_too)
                if transport.networked:  # a server may also answer pings while its JetStream does not
                    looking = while_answering(transport, looking, left, at_most=max(left, 0) + _ONE_LOOK)
                busy = await looking
            except asyncio.TimeoutError:
                return ["this process"]
            waited = time.monotonic() - started
            if (not busy and count == journal.count) or waited >= timeout:
                return busy
            await asyncio.sleep(min(0.05, 0.001 + waited / 20))

    async def _busy(self, elsewhere_too: bool) -> list[str]:
        # Others first: their handlers send to us before they acknowledge.
        transport, stopped = self._station.transport, self.run.stopped is not None
        busy = await transport.unhandled_elsewhere() if elsewhere_too and not stopped else []
        for name, endpoint in list(self._endpoints.items()):
            idle = endpoint._inbox.set_aside if stopped or not elsewhere_too else 0
            if endpoint._listening and await transport.backlog(name) > idle:
                busy.append(name)
        if not busy and (await transport.backlog(None) or self._outbox.is_busy or self._station.tasks):
            busy.append("this process")
        return busy

    async def _register_all(self, needed: Endpoint | None) -> None:
        """An endpoint that cannot join raises in its own calls only."""
        for name, endpoint in list(self._unregistered.items()):
            try:
                await endpoint._register()
            except BusError as error:
                if endpoint is needed:
                    raise
                logger.warning("%r cannot join the bus: %s", name, error)

    def _name_of(self, recipient: Any) -> str:
        name = self._station.recorder.roster.find(recipient) or getattr(recipient, "name", recipient)
        return checked_name(name, "a recipient's name")

    async def _deliver_to_run(self, data: bytes, acknowledge: Acknowledge) -> None:
        if self._station.state != "open":
            return
        try:
            envelope = unpack(data, self._station.trust)
            if envelope.header["kind"] == "reply":
                self._requests.take_reply(envelope)
            elif envelope.header["kind"] in CONTROLS:
                self._stops.obey(envelope)
            else:
                raise Unacceptable("it belongs in an endpoint's queue", "wrong-recipient")
        except Unacceptable as why:
            self._station.ledger.refuse(None, data, why)
        await acknowledge()

    def _on_stop_or_clear(self, stop: Stop | None, seq: int) -> None:
        if stop:
            self._requests.release(
                RunStopped, f"the run is stopped ({stop.reason or 'no reason given'})", seq
            )
            self._ended_by = stop
            self._ended.set()
            return
        self._ended.clear()
        for endpoint in self._endpoints.values():
            endpoint._inbox.look_again()

    def _on_failure(self) -> None:
        self._requests.release(BusError, f"the bus cannot go on: {self._station.failure}")
        self._ended.set()


def _transport(
    run: Run, url: str | Sequence[str] | None, settings: Settings, options: dict[str, Any]
) -> Transport:
    if url is None and options:
        raise BusError(f"Bus has no option `{min(options)}`; options for NATS need a `url`")
    if url is None or not run._recorder.outcomes.is_live:  # a replay never reaches a server
        return InProcess(settings.max_bytes)
    try:
        from .jetstream.transport import JetStream
    except ModuleNotFoundError as error:
        raise BusError('a bus with a `url` needs nats-py: pip install "autogen-lamport[nats]"') from error
    return JetStream(run._recorder, url, settings, options)
