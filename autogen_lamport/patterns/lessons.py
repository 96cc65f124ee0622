"""What `reflect` takes from a memory, and what it leaves there."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..protocol.errors import LamportError
from ..run.threads import in_a_thread
from .participants import Participant
from .proceedings import Proceedings

_MOST = 5


class Lessons:
    def __init__(self, call: Proceedings, memory: Any, task: str, cast: dict[str, Participant]) -> None:
        if memory is not None and getattr(memory, "_journal", None) is not call.steps.journal:
            raise LamportError("`memory` must be a Memory of the same run")
        self._call, self._memory, self._task, self._cast = call, memory, task, cast

    @property
    def _is_wanted(self) -> bool:
        """A call that had ended before a resume has done its part."""
        return self._memory is not None and not self._call.rules.ended

    async def _in_order(self, use: Callable[[], Any]) -> Any:
        await self._call.scope.pace()
        return await in_a_thread(use)

    async def recalled(self) -> str:
        """The start of each of the author's prompts."""
        if not self._is_wanted:
            return ""
        note = await self._in_order(
            partial(self._memory._lessons_for, self._task, self._cast["author"].seat.name)
        )
        return f"{note}\n\n" if note else ""

    async def leave(self) -> None:
        """Whoever found a mistake learns from it, so that it counts even if the author was warned."""
        mistakes = dict(reversed(list(self._mistakes()))) if self._is_wanted else {}
        for mistake, role in itertools.islice(reversed(mistakes.items()), _MOST):
            by = self._cast[role].seat.name
            await self._in_order(partial(self._memory._learn_from, mistake, by, self._task))

    def _mistakes(self) -> Iterator[tuple[str, str]]:
        for (what, _), answer in self._call.answers.items():
            if what == "failures":
                yield from ((failure, "verify") for failure in answer.value or () if failure.strip())
            elif what == "critique" and answer.value:
                yield from ((flaw.issue, "critic") for flaw in answer.value.flaws if flaw.severity != "minor")
