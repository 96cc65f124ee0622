"""The messages that a replayed chat begins with, by which its recorded twin is found."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ...log.bodies import BodyReader
from ...protocol.messages import CARRYOVER
from ...protocol.records.base import Record


class Opening:
    def __init__(
        self, contents: Iterable[object], bodies: BodyReader, normalized: Callable[[str], str]
    ) -> None:
        given = [content for content in contents if content is not None]
        self._bodies, self._normalized = bodies, normalized
        self._texts = [normalized(content) if isinstance(content, str) else None for content in given]

    def may_be(self, recorded: list[Record], is_due: bool) -> bool:
        """Where nothing can be compared, only a chat that is due may be this one."""
        if not self._texts:  # it goes on without a task, perhaps with a person's answers
            return is_due or not recorded
        if any("edited" in send for send in recorded):  # the program still gives the text that was replaced
            return is_due
        texts = list(map(self._text_of, recorded))
        is_comparable = is_due or self._texts[-1] is not None
        return is_comparable and self._texts[-1] in texts and all(text in self._texts for text in texts)

    def nearness_to(self, recorded: list[Record]) -> int:
        """What the log had before is not in it again, so it may have fewer messages."""
        return -abs(len(self._texts) - len(recorded))

    def _text_of(self, send: Record) -> str | None:
        said = self._bodies.message(send).get("content")
        said = said.get("task") if send["kind"] == "pattern" and isinstance(said, dict) else said
        return self._normalized(said.partition(CARRYOVER)[0]) if isinstance(said, str) else None
