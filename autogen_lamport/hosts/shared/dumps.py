"""A host's messages as plain data, without dumping one again for each request and each saved state."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

from ...protocol.lists import all_same, same
from ..port import Growing

_RECENT_MESSAGES = 64
OfAMessage = Callable[[Any], Any]


class Dumper:
    """A new message passes from list to list for a few turns, and is dumped once for them all."""

    def __init__(
        self, dump: OfAMessage, fields: OfAMessage, copied: OfAMessage, identity: OfAMessage = id
    ) -> None:
        """A message is as it was while its `fields` equal what `copied` gave."""
        self.fields_of, self._dump, self._copied, self._identity = fields, dump, copied, identity
        self._recent: OrderedDict[Any, tuple[Any, Any, Any]] = OrderedDict()

    def of(self, message: Any) -> tuple[Any, Any, Any]:
        """Its dump, the copy of its fields, and a message that keeps its identity from being used again."""
        found = self._recent.get(identity := self._identity(message))
        if not (found and same(self.fields_of(message), found[1])):
            found = self._recent[identity] = self._dump(message), self._copied(message), message
            if len(self._recent) > _RECENT_MESSAGES:
                self._recent.popitem(last=False)
        return found

    def forget(self) -> None:
        self._recent.clear()


class Dumps:
    """Follows one list of messages, which mostly grows."""

    def __init__(self, dumper: Dumper) -> None:
        self.dumper = dumper
        self._fields: list[Any] = []
        self._dumps: list[Any] = []

    def __len__(self) -> int:
        return len(self._dumps)

    def of(self, messages: Sequence[Any], start: int = 0) -> Growing:
        """It compares from `start`."""
        fields, dumps, self._fields, self._dumps = self._fields, self._dumps, [], []  # for Ctrl-C
        now = map(self.dumper.fields_of, messages[start : len(fields)])
        if len(messages) < len(fields) or not all_same(now, fields[start:]):
            fields, dumps = [], []
        known = len(fields)
        for dump, copied, _ in map(self.dumper.of, messages[known:]):
            dumps.append(dump)
            fields.append(copied)
        self._fields, self._dumps = fields, dumps
        result = Growing(dumps)
        result.known = known
        return result


class StateDumps(Dumps):
    """For a list that keeps its objects. A request's may be copies, which would be costly to keep alive."""

    def __init__(self, dumper: Dumper) -> None:
        """Its `fields` must be live views of a message, such as `vars` gives."""
        super().__init__(dumper)
        self._messages: list[Any] = []
        self._views: list[Any] = []

    def was_edited(self) -> bool:
        """Whether any of the messages that it last saw has been changed in place since."""
        self._views += map(self.dumper.fields_of, self._messages[len(self._views) :])
        return not same(self._views, self._fields)

    def of_kept(self, messages: Sequence[Any], is_unedited: bool) -> Growing:
        """With `is_unedited`, the same objects count as the same messages, but for the last."""
        last, self._messages = self._messages, []
        start = max(len(last) - 1, 0) if is_unedited and all(map(is_, messages, last)) else 0
        del self._views[start:]
        dumps = self.of(messages, start)
        del self._views[dumps.known :]
        self._messages = list(messages)
        return dumps
