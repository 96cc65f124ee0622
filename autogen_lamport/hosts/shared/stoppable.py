"""Code blocks of which a stop cancels those not yet begun."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ...run.stopping import Halted, Latch


class StoppableBlocks(list[Any]):
    """Ends early at a stop. Handing the blocks over one by one would change a healthy run's output."""

    latch: Latch
    cut_short = False

    @classmethod
    def of(cls, blocks: Iterable[Any], latch: Latch) -> StoppableBlocks:
        stoppable = cls(blocks)
        stoppable.latch = latch
        return stoppable

    def noted(self, output: str) -> str:
        return f"{output}\nThe remaining blocks were {Halted()}"

    def __iter__(self) -> Iterator[Any]:
        for index, block in enumerate(super().__iter__()):
            if index and self.latch.current:
                self.cut_short = True
                return
            yield block

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)
