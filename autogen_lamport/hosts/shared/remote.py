"""A stand-in's line to its agent. Each use is a call, which a stop prevents and a replay serves."""

from __future__ import annotations

import asyncio
import secrets
import time
from typing import Any

from ...bus import Bus, BusError, RequestTimeout, RunStopped
from ...bus.message import message_of
from ...bus.settings import checked_name, checked_retries, checked_seconds
from ...protocol.records.base import Record
from ...run.calls.call import Call
from ...run.host import Host, Seat
from ...run.outcomes import Outcome
from ...run.stops import Halted
from .served import KEY

TOPICS = {"conversable": "autogen.reply", "agentchat": "agentchat.reply"}
TOOL = "tool:"
_BACKOFF = 0.5


class RemoteCall(Call):
    kind = "remote"

    def __init__(self, asker: Seat, remote: RemoteAgent) -> None:
        super().__init__(asker)
        self._remote = remote
        self.key: Record = {}  # for its question to carry

    def request(self) -> Record:
        fields: Record = {"peer": self._remote.name}
        # An agent of this run logs its own calls, which a replay must go through.
        return fields | {"transparent": True} if self._remote.is_local else fields

    def note_in_turn(self, value: Any) -> None:
        """It is the stand-in's reply, and not that of whoever's turn it is."""

    def succeeded(self) -> None:
        for limit in () if self._remote.is_local else ("tokens", "cost"):
            why = f"{self._remote.name} makes its model calls in another process"
            self._recorder.stop_signal.cannot_count(limit, why, "set a limit on the run that serves it, too")


class RemoteTurn(RemoteCall):
    """A question that sets the agent to work. It has the key of the last, if that one's reply was lost."""

    def request(self) -> Record:
        name, resumption = self.seat.name, self._recorder.resumption
        own = self._remote.unanswered.pop(name, None)
        logged = resumption.lost_replies.take_key((name, self._remote.name)) if resumption else None
        # In a recording of format 1, the agent took its turn again.
        self.key = {KEY: logged or own or secrets.token_hex(8)} if self._recorder.outcomes.version > 1 else {}
        return super().request() | self.key

    def dump_error(self, error: BaseException) -> Outcome:
        if self.key:
            self._remote.unanswered[self.seat.name] = self.key[KEY]
        return super().dump_error(error)


class _LookUp(RemoteCall):
    def refused(self) -> Any:
        raise RunStopped("the run is stopped")


class RemoteAgent:
    def __init__(self, bus: Bus, name: str, timeout: float, retries: int) -> None:
        self.bus = bus
        self.name = checked_name(name, "an agent's name")
        self._timeout = checked_seconds(timeout, "timeout")
        self._retries = checked_retries(retries)
        self.unanswered: dict[str, str] = {}  # for each asker, the key of a turn that gave it no reply

    def host(self, generation: str) -> Any:
        return self.bus.run._adapters.host(generation)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self.bus._station.loop

    @property
    def is_local(self) -> bool:
        return self.name in self.bus._station.endpoint_names

    @property
    def lost_keys(self) -> list[str]:
        resumption = self.bus._station.recorder.resumption
        return [
            *self.unanswered.values(),
            *(resumption.lost_replies.keys_for(self.name) if resumption else ()),
        ]

    async def look_up(self, host: Host) -> None:
        found = await _LookUp(host.program, self).a_perform(self._wait_until_served)
        self.generation: str = found["generation"]
        self.description: str = found["description"]
        self.tools: list[str] = found["tools"]

    async def _wait_until_served(self) -> Record:
        deadline = time.monotonic() + self._timeout
        while True:
            served = {
                info.name: (info, generation)
                for info in await self.bus.find()
                for generation, topic in TOPICS.items()
                if topic in info.handles
            }
            if self.name in served:
                info, generation = served[self.name]
                tools = [word.removeprefix(TOOL) for word in info.capabilities.can if word.startswith(TOOL)]
                return {"generation": generation, "description": info.description, "tools": tools}
            if time.monotonic() > deadline:
                known = ", ".join(served) or "none"
                raise RequestTimeout(
                    f'no process served "{self.name}" in {self._timeout:g} s (served: {known})'
                )
            await asyncio.sleep(0.02)

    async def ask(self, asker: str, payload: Any) -> Any:
        """The asker needs no queue of its own, since a reply goes to its run."""
        bus = self.bus
        if self.loop.is_running() and asyncio.get_running_loop() is not self.loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self.ask(asker, payload), self.loop)
            )
        bus._station.require_open()
        bus._station.trust.own_names.add(asker)
        try:
            await bus._station.recorder.outcomes.a_wait(asker)
            (parcel,) = bus._outbox.stamp(
                "request", asker, [self.name], TOPICS[self.generation], payload, relay=True
            )
            reply = await bus._requests.ask(parcel, self._timeout, "wait", self._retries, _BACKOFF)
        except RunStopped:
            raise Halted from None
        return message_of(reply, None).payload

    def wait_for(self, coroutine: Any) -> Any:
        """For a sync chat, which must be in another thread than the bus."""
        loop = self.loop
        try:
            running = asyncio.get_running_loop()
        except RuntimeError:
            running = None
        if running is loop or not loop.is_running():
            coroutine.close()
            raise BusError(
                f"a sync chat would block the bus that {self.name} answers on: within `async with Bus(...)`, "
                "use a_initiate_chat, or run the chat with asyncio.to_thread"
            )
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
