"""What tools change in a state that their host lends them. A recorded result must leave the same there.

Only JSON values count: an object may hold secrets that its own saved form leaves out.
Nothing tells which of several parallel tools made a change. So each result has what changed since the one
before it, with a `number` among them, and the changes are repeated so. Its `order` counts the whole turn's.
"""

from __future__ import annotations

import copy
import json
import marshal
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem, itemgetter
from typing import Any

from ..protocol.messages import Message
from .typed_values import is_json

_ABSENT = object()
State = dict[Any, Any]


class StateChanges:
    """Those of one turn's tools."""

    def __init__(self, around: StateChanges | None = None) -> None:
        """`around` are those of the turn whose tool runs this one's agent."""
        self.state: State = {}
        self._around = around
        self._running: dict[object, bool] = {}  # whether each runs an agent
        self._values: State = {}  # the very objects, as of the last reading
        self._last_read: dict[str, bytes | None] = {}
        self._written: set[str] = set()  # by tools that have really run
        self._written_within: set[str] = set()  # the same for the tools of agents that are tools
        self._repeated: dict[str, int] = {}  # for each key, the `order` of the last change
        self._next = self._order = 0
        self._held: list[Message] = []
        self._is_parallel = False

    @contextmanager
    def batch(self, calls: int) -> Iterator[None]:
        """Around the calls of one reply."""
        self._next, self._is_parallel = 0, calls > 1
        try:
            yield
        finally:
            self._repeat_held(waits_for_earlier_ones=False)

    def watch(self, call: object, runs_an_agent: bool = False) -> None:
        if not self._running:
            self._last_read, self._values = _read(self.state), self.state.copy()
        self._running[call] = runs_an_agent

    def effects(self, call: object, has_middleware: bool) -> Message:
        if call not in self._running:
            return {}
        only_agents_ran = all(self._running.values())  # whose own tools may have been served
        del self._running[call]
        before, now = self._last_read, _read(self.state)
        changes: list[Message] = [{"at": [key]} for key in before if key not in now]
        for key, copied in now.items():
            if copied != before.get(key) and (new := _json_value(copied)) is not _ABSENT:
                changes += _changes([key], _json_value(before.get(key)), new)
        values, self._last_read, self._values = self._values, now, self.state.copy()
        if not changes:
            return {}
        keys = _keys_of(changes)
        self._written |= keys & self._written_within if only_agents_ran else keys
        if self._around:
            self._around._written_within |= self._written
        if has_middleware and self._is_parallel:  # they may be its own, and it will run again
            return {"state": {"unclear": sorted(keys)}}
        logged: Message = {"number": self._next, "order": self._order, "changes": changes}
        self._next, self._order = self._next + 1, self._order + 1
        in_place = sorted(key for key in keys if key in values and values[key] is self._values.get(key))
        return {"state": logged | {"in_place": in_place} if in_place else logged}

    def repeat(self, effects: Message) -> None:
        if "unclear" in (logged := effects.get("state", {})):
            _warn(logged["unclear"], "a middleware ran beside it and may have made them")
        elif logged:
            self._held = sorted([*self._held, logged], key=itemgetter("number"))
            self._repeat_held(waits_for_earlier_ones=True)

    def _repeat_held(self, waits_for_earlier_ones: bool) -> None:
        while self._held and not (waits_for_earlier_ones and self._held[0]["number"] > self._next):
            logged = self._held.pop(0)
            self._next = max(self._next, logged["number"] + 1)
            self._order = max(self._order, (order := logged.get("order", self._order)) + 1)
            self._apply(logged["changes"], order, logged.get("in_place", ()))

    def _apply(self, changes: list[Message], order: int, in_place: Container[str]) -> None:
        """All or none, and to copies: the tool may have replaced a value that the program holds elsewhere."""
        keys = _keys_of(changes)
        if keys & self._written:
            _warn(sorted(keys), "another tool has written there since")
            return
        if any(self._repeated.get(key, order) > order for key in keys):
            _warn(sorted(keys), "the model has changed the order of its calls, and a later one's are there")
            return
        now = _read(self.state)
        copies = {key: _json_value(now[key]) for key in now if key in keys}
        try:
            for change in changes:
                _make(change, copies)
        except (LookupError, TypeError, AttributeError):
            _warn(sorted(keys), "it has no such place now")
            return
        self._repeated |= dict.fromkeys(keys, order)
        for key, value in copies.items():
            self.state[key] = _refilled(self.state.get(key), value) if key in in_place else value
        for key in keys - copies.keys():
            self.state.pop(key, None)
            self._last_read.pop(key, None)
        self._last_read |= _read(copies)  # or they would be logged again, as those of a tool that is running
        self._values = self._values | {key: self.state[key] for key in copies}


def _refilled(old: Any, new: Any) -> Any:
    """A context provider's tools write through the reference that it was given for the turn."""
    if type(old) is type(new) is dict:
        old.clear()
        old.update(new)
    elif type(old) is type(new) is list:
        old[:] = new
    else:
        return new
    return old


def _keys_of(changes: list[Message]) -> set[str]:
    return {change["at"][0] for change in changes}


def _warn(keys: list[str], why: str) -> None:
    text = f"a recorded tool's changes to {keys} in its session's state were not repeated: {why}"
    warnings.warn(text, RuntimeWarning, stacklevel=2)


def _read(state: State) -> dict[str, bytes | None]:
    """marshal copies a value in one go, so that a parallel tool's thread cannot change it meanwhile."""
    copies: dict[str, bytes | None] = {}
    for key, part in state.copy().items():
        if type(key) is str:
            copies[key] = None
            with suppress(ValueError):  # it holds an object, as a history does
                copies[key] = marshal.dumps(part)
    return copies


def _json_value(copied: bytes | None) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        if copied:
            json.dumps(value := marshal.loads(copied))  # it refuses a cycle, which `is_json` would follow
            return value if is_json(value) else _ABSENT
    return _ABSENT


def _changes(at: list[Any], old: Any, new: Any) -> Iterator[Message]:
    """Each sets one place or, without a `to`, removes it."""
    is_alike = type(old) is type(new)
    if is_alike and type(new) is dict and list(new) == [key for key in old | new if key in new]:
        yield from ({"at": [*at, key]} for key in old if key not in new)
        for key, part in new.items():
            yield from _changes([*at, key], old.get(key, _ABSENT), part)
    elif is_alike and type(new) is list and len(new) >= len(old):
        for index, part in enumerate(new):
            yield from _changes([*at, index], old[index] if index < len(old) else _ABSENT, part)
    elif not is_alike or type(new) is dict or old != new:
        yield {"at": at, "to": new}


def _make(change: Message, state: State) -> None:
    *path, last = change["at"]
    holder = reduce(getitem, path, state)
    if "to" not in change:
        holder.pop(last, None)
    elif isinstance(holder, list) and last == len(holder):
        holder.append(copy.deepcopy(change["to"]))  # the program must not come to edit the log's own
    else:
        holder[last] = copy.deepcopy(change["to"])
