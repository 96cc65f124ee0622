"""A run of code blocks, of which a stop cancels those not yet begun."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ...protocol.records.approvals import CODE
from ...protocol.records.base import Record
from ..host import Seat
from ..outcomes import Outcome
from ..stop_signal import StopSignal
from ..stops import Halted
from .guarded import GuardedCall

_SECONDS_TO_NOTICE_A_STOP = 0.02


class StoppableBlocks(list[Any]):
    """Ends early at a stop. Handing the blocks over one by one would change a healthy run's output."""

    stop_signal: StopSignal
    cut_short = False

    def __iter__(self) -> Iterator[Any]:
        for index, block in enumerate(super().__iter__()):
            if index and self.stop_signal.current:
                self.cut_short = True
                return
            yield block

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


class CodeCall(GuardedCall):
    kind = "code"
    tool = CODE
    _is_waiting = False

    def __init__(self, seat: Seat, blocks: Iterable[Any]) -> None:
        super().__init__(seat)
        self.blocks = StoppableBlocks(blocks)
        self.blocks.stop_signal = self._recorder.stop_signal
        self.arguments = [(one.language, one.code) if hasattr(one, "code") else one for one in self.blocks[:]]

    @contextmanager
    def holding(self, lock: threading.RLock) -> Iterator[None]:
        """A stop ends the wait for it, even one that is cleared at once."""
        signal, stopped, is_held = self._recorder.stop_signal, threading.Event(), False
        self._is_waiting = True
        signal.waiters.add(stopped.set)
        try:
            while not (is_held or signal.current or stopped.is_set()):
                is_held = lock.acquire(timeout=_SECONDS_TO_NOTICE_A_STOP)
            if stopped.is_set() or not is_held:
                raise Halted
            self._is_waiting = False
            yield
        finally:
            signal.waiters.discard(stopped.set)
            if is_held:
                lock.release()

    def so_far(self, items: list[Any]) -> Outcome:
        return self.failed(str(Halted())) if self._is_waiting else super().so_far(items)

    def request(self) -> Record:
        return self.asking(self.arguments)

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        return Outcome({"content": text}, {"exit_code": 0})

    def failed(self, text: str) -> Outcome:
        return Outcome({"content": text}, {"exit_code": 1})

    @staticmethod
    def noted_as_cut(output: str) -> str:
        return f"{output}\nThe remaining blocks were {Halted()}"
