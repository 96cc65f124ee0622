"""Joining and leaving the directory, so that every live run knows of it before the call returns."""

from __future__ import annotations

import asyncio

from .directory import EndpointInfo
from .errors import BusError
from .inbox import Inbox
from .station import Station


class Membership:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._run_id = station.recorder.run_id
        self.lock = asyncio.Lock()

    async def announce(
        self, endpoint: EndpointInfo | None, present: bool = True, exclusive: bool = False
    ) -> bool:
        """Of an endpoint or, given None, of this run."""
        transport, directory = self._station.transport, self._station.directory
        if not await transport.announce(*directory.entry(self._run_id, endpoint, present), exclusive):
            return False
        await transport.refresh()  # of two runs that join at once, at least one sees the other
        await asyncio.gather(*map(transport.poke, directory.runs - {self._run_id}))
        return True

    async def predecessor(self, name: str) -> EndpointInfo | None:
        """The entry that an earlier process left under this name. Raises if that one is still there."""
        station = self._station
        await station.transport.refresh()
        entry = station.directory.endpoints.get(name)
        if entry and entry.run_id != self._run_id and await station.transport.poke(entry.run_id):
            raise BusError(f'the endpoint "{name}" is open in another process (run {entry.run_id})')
        if await station.transport.is_listened_to(name):
            raise BusError(f'the endpoint "{name}" is open in another process, whose key is not trusted here')
        return entry

    async def inherit(self, inbox: Inbox) -> None:
        """Nothing published between a restart and its calls of `subscribe` may be lost."""
        entry = await self.predecessor(inbox.name)
        if entry and (entry.durable or entry.run_id == self._run_id):
            inbox.handlers.earlier_requests = set(entry.handles)
            inbox.handlers.earlier_subscriptions = set(entry.subscribes) - inbox.handlers.unsubscribed
