"""Claims on keys: all at once, so that two rivals never hold one each and wait for the other's."""

from __future__ import annotations

import asyncio
import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..protocol.errors import LamportError
from ..protocol.records.base import listed
from ..protocol.rules.state import StateRules
from ..run.recorder import Recorder
from ..run.stops import Halted
from .steps import Steps

_LOOK_AGAIN = 0.05  # for what wakes nobody: a stop, the run's end, or a release that a replay has copied
_ARRIVALS = itertools.count()


class ClaimTimeout(LamportError, TimeoutError):
    """Another agent kept a key for longer than this one would wait."""


@dataclass
class _Queue:
    waiting: list[Claim] = field(default_factory=list)
    holding: list[Claim] = field(default_factory=list)


_QUEUES: weakref.WeakKeyDictionary[Recorder, dict[str, _Queue]] = weakref.WeakKeyDictionary()


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


class Claim:
    def __init__(self, steps: Steps, keys: set[str], by: Any, priority: float, timeout: float) -> None:
        numbers = all(
            isinstance(number, (int, float)) and math.isfinite(number) for number in (priority, timeout)
        )
        if not keys or not numbers or timeout < 0:
            raise LamportError("a claim needs keys, a number for `priority`, and a `timeout` in seconds")
        self._steps, self._keys, self._by = steps, keys, by
        self._priority, self._timeout = priority, timeout
        self._used = False
        self._claimed_at = 0  # the seq of its record
        with steps.journal as journal, journal.lock:
            self._queue = _QUEUES.setdefault(steps.recorder, {}).setdefault(steps.piece, _Queue())

    @property
    def _rules(self) -> StateRules:
        return self._steps.pieces.states[self._steps.piece]

    def __enter__(self) -> None:
        woken = threading.Event()
        try:
            try:
                self._line_up(woken.set)
                while not self._try(blocking=True):
                    woken.wait(self._patience())
                    woken.clear()
            finally:
                self._leave_the_line()
        except KeyboardInterrupt:  # no `__exit__` follows, though the keys may be claimed already
            self._leave_the_line()
            self._release()
            raise

    async def __aenter__(self) -> None:
        await self._a_await_turn()
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        self._line_up(lambda: loop.is_closed() or loop.call_soon_threadsafe(woken.set))
        try:
            while not self._try(blocking=False):
                alarm = loop.call_later(self._patience(), woken.set)
                await woken.wait()
                alarm.cancel()
                woken.clear()
        finally:
            self._leave_the_line()

    def __exit__(self, *_: object) -> None:
        try:
            self._release()
        except KeyboardInterrupt:
            self._release()
            raise

    def _release(self) -> None:
        steps = self._steps
        try:
            if self._claimed_at and steps.journal.usable:
                steps.actor(self._agent)
                with steps.journal as journal, journal.lock:
                    held = self._rules.claims.get(min(self._keys))
                    if held and (held.seq, held.agent) == (self._claimed_at, self._agent):
                        steps.take("release", self._agent, subjects=sorted(self._keys))
        finally:
            with steps.journal as journal, journal.lock:
                if self in self._queue.holding:
                    self._queue.holding.remove(self)
                self._wake_the_others()

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._a_await_turn()
        finally:
            self.__exit__()

    async def _a_await_turn(self) -> None:
        recorder = self._steps.recorder
        if not recorder.outcomes.is_live:
            await recorder.outcomes.a_wait(recorder.roster.resolve(self._steps.mention(self._by)))

    def _line_up(self, wake: Callable[[], object]) -> None:
        if self._used:
            raise LamportError("a claim serves one `with` block: call `claim` again")
        agent = self._steps.actor(self._by)
        with self._steps.journal as journal, journal.lock:
            self._used, self._agent, self._wake = True, agent, wake
            self._thread, self._rank = threading.get_ident(), (-self._priority, next(_ARRIVALS))
            self._deadline = time.monotonic() + self._timeout
            self._task = _current_task()
            self._outer = [
                one
                for one in self._queue.holding
                if (one._agent, one._thread, one._task) == (agent, self._thread, self._task)
            ]
            self._keys = self._keys.difference(*(outer._keys for outer in self._outer))
            for key in sorted(self._keys):
                if breach := self._rules.bars(agent, key, "claim"):
                    self._steps.refuse(breach, {"kind": "claim", "agent": agent})
            self._queue.waiting.append(self)

    def _patience(self) -> float:
        return max(0, min(_LOOK_AGAIN, self._deadline - time.monotonic()))

    def _try(self, blocking: bool) -> bool:
        steps, keys = self._steps, self._keys
        with steps.journal as journal, journal.lock:
            journal.require_open()
            holders = {
                key: self._rules.claims[key].agent for key in sorted(keys) if key in self._rules.claims
            }
            # Those ahead may be waiting for what the block around this one holds.
            ahead = (
                []
                if self._outer
                else [one for one in self._queue.waiting if one._rank < self._rank and one._keys & keys]
            )
            if not (holders or ahead):
                if keys:
                    self._claimed_at = journal.count + 1
                    steps.take("claim", self._agent, subjects=sorted(keys))
                self._queue.holding.append(self)
                return True
            rivals = listed(dict.fromkeys([*holders.values(), *(one._agent for one in ahead)]))
            if steps.recorder.stop_signal.cancel_if_stopped("claim", self._agent, journal.place().chat_id):
                raise Halted
            if time.monotonic() >= self._deadline:
                steps.take("claim_timeout", self._agent, subjects=sorted(keys))
                raise ClaimTimeout(
                    f"{self._agent} waited {self._timeout:g} s for {listed(sorted(keys))}, behind {rivals}"
                )
            if blocking and any(
                one._thread == self._thread and one._keys & keys for one in (*self._queue.holding, *ahead)
            ):
                steps.take("claim_timeout", self._agent, subjects=sorted(keys))
                raise ClaimTimeout(
                    f"{self._agent} cannot wait for {rivals} without blocking the thread that they are in: "
                    "in async code, use `async with`"
                )
            return False

    def _leave_the_line(self) -> None:
        with self._steps.journal as journal, journal.lock:
            if self in self._queue.waiting:
                self._queue.waiting.remove(self)
            if self not in self._queue.holding:
                self._wake_the_others()

    def _wake_the_others(self) -> None:
        for claim in self._queue.waiting:
            claim._wake()
