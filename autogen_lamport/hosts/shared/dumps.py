"""A host's messages as plain data, without dumping one again for each request and each saved state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...protocol.lists import all_same
from ..port import Growing


class Dumps:
    """Follows one list of messages, which mostly grows."""

    def __init__(
        self, dump: Callable[[Any], Any], fields: Callable[[Any], Any], copied: Callable[[Any], Any]
    ) -> None:
        """A message is as it was while its `fields` equal what `copied` gave."""
        self._dump, self._fields_of, self._copied = dump, fields, copied
        self._fields: list[Any] = []
        self._dumps: list[Any] = []

    def __len__(self) -> int:
        return len(self._dumps)

    def of(self, messages: Sequence[Any], fresh: dict[int, Any], only_grows: bool = False) -> Growing:
        """`fresh` has what other lists have just made of their new messages."""
        fields, dumps, self._fields, self._dumps = self._fields, self._dumps, [], []  # for Ctrl-C
        start = max(len(fields) - 1, 0) if only_grows else 0
        now = map(self._fields_of, messages[start : len(fields)])
        if len(messages) < len(fields) or not all_same(now, fields[start:]):
            fields, dumps = [], []
        known = len(fields)
        for message in messages[known:]:
            if id(message) not in fresh:
                fresh[id(message)] = self._dump(message), self._copied(message)
            dumps.append(fresh[id(message)][0])
            fields.append(fresh[id(message)][1])
        self._fields, self._dumps = fields, dumps
        result = Growing(dumps)
        result.known = known
        return result
