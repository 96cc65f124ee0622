"""A host's messages as plain data, without dumping one again for each request and each saved state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

from ...protocol.lists import all_same
from ..port import Growing

Read = Callable[[Any], tuple[Any, Any]]  # a message's dump, and a copy of its fields


class Dumps:
    """Follows one list of messages, which mostly grows."""

    def __init__(self, read: Read, fields: Callable[[Any], Any]) -> None:
        """A message is as it was while its `fields` equal the copy that `read` gave."""
        self._read, self._fields_of = read, fields
        self._fields: list[Any] = []
        self._dumps: list[Any] = []

    def __len__(self) -> int:
        return len(self._dumps)

    def of(self, messages: Sequence[Any], fresh: dict[int, Any], start: int = 0) -> Growing:
        """`fresh` has what other lists have just made of their new messages. It compares from `start`."""
        fields, dumps, self._fields, self._dumps = self._fields, self._dumps, [], []  # for Ctrl-C
        now = map(self._fields_of, messages[start : len(fields)])
        if len(messages) < len(fields) or not all_same(now, fields[start:]):
            fields, dumps = [], []
        known = len(fields)
        for message in messages[known:]:
            if id(message) not in fresh:
                fresh[id(message)] = self._read(message)
            dumps.append(fresh[id(message)][0])
            fields.append(fresh[id(message)][1])
        self._fields, self._dumps = fields, dumps
        result = Growing(dumps)
        result.known = known
        return result


class StateDumps(Dumps):
    """For a list that keeps its objects. A request's may be copies, which would be costly to keep alive."""

    def __init__(self, read: Read, fields: Callable[[Any], Any]) -> None:
        super().__init__(read, fields)
        self._messages: list[Any] = []

    def was_edited(self) -> bool:
        """Whether any of the messages that it last saw has been changed in place since."""
        return not all_same(map(self._fields_of, self._messages), self._fields)

    def of_kept(self, messages: Sequence[Any], fresh: dict[int, Any], is_unedited: bool) -> Growing:
        """With `is_unedited`, the same objects count as the same messages, but for the last."""
        last, self._messages = self._messages, []
        start = max(len(last) - 1, 0) if is_unedited and all(map(is_, messages, last)) else 0
        dumps = self.of(messages, fresh, start)
        self._messages = list(messages)
        return dumps
