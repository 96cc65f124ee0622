"""A list as its difference from an earlier one, which keeps a log linear in the chat's length."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from operator import eq
from typing import Any, TypeVar

from .values import MAX_DEPTH, MOST_CYCLES, TOP_LEVELS

T = TypeVar("T")
OTHER_DICTS = (Counter, OrderedDict, defaultdict)
_CONTAINERS = frozenset({dict, list, tuple, *OTHER_DICTS})


class Growing(list[dict[str, Any]]):
    """Dumps, which nobody edits. The first `known` are as they were when their list was last read."""

    known = 0


def same(a: Any, b: Any) -> bool:
    """Equality for users' values. One that cannot be compared (an array, a cycle) counts as changed."""
    try:
        return a is b or bool(a == b)
    except Exception:
        return False


def all_same(some: Iterable[Any], others: Iterable[Any]) -> bool:
    """Pair by pair, as far as both go."""
    try:
        return all(map(eq, some, others))
    except Exception:
        return False


def difference(old: list[T], new: list[T]) -> list[T | slice]:
    """`new` as slices of `old` and items of its own."""
    if old and same(new[: len(old)], old):
        return [slice(0, len(old)), *new[len(old) :]]
    if not old:
        return [*new]
    pieces: list[T | slice] = []
    cursor = 0
    for item in new:
        found = _find(old, item, cursor)
        if found is None:
            pieces.append(item)
            continue
        last = pieces[-1] if pieces else None
        if isinstance(last, slice) and last.stop == found:
            pieces[-1] = slice(last.start, found + 1)
        else:
            pieces.append(slice(found, found + 1))
        cursor = found + 1
    return pieces


def _find(items: list[T], item: T, start: int) -> int | None:
    for begin, end in ((start, len(items)), (0, start)):
        try:
            for at in range(begin, end):
                if items[at] is item or items[at] == item:
                    return at
        except Exception:  # as in `same`
            continue
    return None


def patched(old: Sequence[T], pieces: Iterable[T | slice]) -> list[T]:
    new: list[T] = []
    for piece in pieces:
        new.extend(old[piece] if isinstance(piece, slice) else [piece])
    return new


def snapshot(value: Any) -> Any:
    """Histories share the lists inside a message, and edit them in place."""
    return _snapshot(value, (), []) if type(value) in _CONTAINERS else value


def _snapshot(value: Any, parents: tuple[int, ...], cycles: list[Any]) -> Any:
    if id(value) in parents or len(parents) > (TOP_LEVELS if len(cycles) > MOST_CYCLES else MAX_DEPTH):
        cycles.append(value)
        return value
    parents += (id(value),)
    if isinstance(value, dict):
        copy = value.copy()
        for key, part in value.items():
            if type(part) in _CONTAINERS:
                copy[key] = _snapshot(part, parents, cycles)
        return copy
    return type(value)(
        [_snapshot(part, parents, cycles) if type(part) in _CONTAINERS else part for part in value]
    )


def of_its_type(mapping: Any, items: dict[Any, Any]) -> Any:
    """`items` has the same keys. It stays a dict, unless the mapping is of the standard library's others."""
    if type(mapping) not in OTHER_DICTS:
        return items
    copy = mapping.copy()
    for key, value in items.items():
        copy[key] = value
    return copy
