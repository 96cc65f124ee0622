"""What a tool changes in a state that its host lends it. A recorded result must leave the same there.

Only JSON values count: an object may hold secrets that its own saved form leaves out.
"""

from __future__ import annotations

import copy
import marshal
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ..protocol.lists import same
from ..protocol.messages import Message
from .typed_values import is_json

_DEEPEST = 12  # below that, a value is changed as a whole
_SHARED_LEVELS = 2  # where parallel tools may each find no list or dict yet, and fill the same one
_ABSENT = object()


class StateChanges:
    def __init__(self, state: dict[Any, Any]) -> None:
        self._state = state
        self._before: dict[str, bytes] | None = None

    def watch(self) -> None:
        self._before = self._read()

    def _read(self) -> dict[str, bytes]:
        """marshal copies a value in one go, so that a parallel tool's thread cannot change it meanwhile."""
        copies: dict[str, bytes] = {}
        for key, part in self._state.copy().items():
            with suppress(ValueError):  # it holds an object, as a history does
                copies |= {key: marshal.dumps(part)} if type(key) is str else {}
        return copies

    def effects(self) -> Message:
        if (before := self._before) is None:
            return {}
        changes: list[Message] = [{"at": [key]} for key in before if key not in self._state]
        for key, after in self._read().items():
            if after != before.get(key):
                old = marshal.loads(before[key]) if key in before else _ABSENT
                changes += _changes([key], old, marshal.loads(after))
        return {"state": changes} if changes else {}

    def repeat(self, effects: Message) -> None:
        for change in effects.get("state", ()):
            try:
                _apply(self._state, change)
            except (LookupError, TypeError, AttributeError):
                text = (
                    f"a recorded tool has changed {change['at']} in its session, which has no such place now"
                )
                warnings.warn(text, RuntimeWarning, stacklevel=2)


def _changes(at: list[Any], old: Any, new: Any) -> Iterator[Message]:
    """Each sets one place or, without a `to`, removes it. So parallel tools' may be repeated in any order."""
    if old is _ABSENT and len(at) <= _SHARED_LEVELS and new and type(new) in (dict, list):
        old = type(new)()
    is_alike = type(old) is type(new) and len(at) < _DEEPEST
    if is_alike and type(new) is dict and all(type(key) is str for key in (*old, *new)):
        yield from ({"at": [*at, key]} for key in old if key not in new)
        for key, part in new.items():
            yield from _changes([*at, key], old.get(key, _ABSENT), part)
    elif is_alike and type(new) is list and len(new) >= len(old):
        for index, part in enumerate(new):
            yield from _changes([*at, index], old[index] if index < len(old) else _ABSENT, part)
    elif is_json(new) and not (type(old) is type(new) and same(old, new)):
        yield {"at": at, "to": new}


def _apply(holder: Any, change: Message) -> None:
    for key, inner in pairwise(change["at"]):
        empty: Any = [] if isinstance(inner, int) else {}
        if isinstance(holder, list) and key == len(holder):
            holder.append(empty)
        holder = holder.setdefault(key, empty) if isinstance(holder, dict) else holder[key]
    last = change["at"][-1]
    if "to" not in change:
        holder.pop(last, None)
        return
    value = copy.deepcopy(change["to"])  # the program must not come to edit the log's own
    if isinstance(holder, list) and last >= len(holder):
        holder.append(value)
    else:
        holder[last] = value
