"""A run of code blocks, of which a stop cancels those not yet begun."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ...protocol.records.approvals import CODE
from ...protocol.records.base import Record
from ..host import Seat
from ..outcomes import Outcome
from ..stop_signal import StopSignal
from ..stops import Halted
from .guarded import GuardedCall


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

    def __init__(self, seat: Seat, blocks: Iterable[Any]) -> None:
        super().__init__(seat)
        self.blocks = StoppableBlocks(blocks)
        self.blocks.stop_signal = self._recorder.stop_signal
        self.arguments = [(one.language, one.code) if hasattr(one, "code") else one for one in self.blocks[:]]

    def request(self) -> Record:
        return self.asking(self.arguments)

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        return Outcome({"content": text}, {"exit_code": 0})

    def failed(self, text: str) -> Outcome:
        return Outcome({"content": text}, {"exit_code": 1})

    @staticmethod
    def noted_as_cut(output: str) -> str:
        return f"{output}\nThe remaining blocks were {Halted()}"
