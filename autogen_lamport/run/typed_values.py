"""Values with their types, so that a replay or a resume gives back what the program had.

Only data is rebuilt: built-in containers, and pydantic models, dataclasses and enums of classes that the
program has loaded itself. Nothing is imported, and no constructor or validator is called.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from ..protocol.lists import OTHER_DICTS
from ..protocol.values import MOST_CYCLES, SCALARS, TOP_LEVELS, describe, encode

_TYPE = "$type"
_LEVELS_IN_A_PART = 25  # each may take four of the levels that a log keeps
_STORED_AS_IS = (str, int, float, bytes, datetime.date, datetime.time, PurePath)
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in OTHER_DICTS}
_FACTORIES = {kind.__name__: kind for kind in (bool, dict, float, int, list, set, str, Counter)}
_PARTS_OF_OBJECTS = ("fields", "member", "flags", "items")
_TEXTS: dict[str, Any] = {"Decimal": Decimal, "UUID": UUID}


class NotLoaded(LookupError):
    """The program has no class of the name that a log gives."""


def is_json(value: Any, levels: int = _LEVELS_IN_A_PART) -> bool:
    """Whether a log gives it back as it is, without `dump`."""
    if levels and type(value) in (dict, list):
        return all(is_json(part, levels - 1) for part in (value.values() if type(value) is dict else value))
    return type(value) in SCALARS


def spelled_out(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:  # Python limits the digits of an integer
        return repr(encode(value))


def dump(value: Any, lost: list[str]) -> Any:
    """JSON values come out as they are. `lost` gets the types of those of which only a text is kept."""
    dumper = _Dumper(value, lost)
    parts = [dumper.dump_part(part, parents) for part, parents in dumper.parts]
    return parts[0] if len(parts) == 1 else {_TYPE: "parts", "items": parts}


class _Dumper:
    """What is nested too deeply becomes a part of its own, so that no depth is too much."""

    def __init__(self, value: Any, lost: list[str]) -> None:
        self.parts: list[tuple[Any, dict[int, Any]]] = [(value, {})]
        self._lost, self._cycles = lost, 0

    def dump_part(self, value: Any, parents: dict[int, Any]) -> Any:
        """`parents` keeps them alive, or another object could come to have the identity of one."""
        self._parents, self._deepest = parents, len(parents) + _LEVELS_IN_A_PART
        return self._dump(value)

    def _dump(self, value: Any) -> Any:
        kind, parents = type(value), self._parents
        if kind in SCALARS:
            return value
        if kind is not dict and isinstance(value, _STORED_AS_IS) and not isinstance(value, enum.Enum):
            zone = value.tzinfo if type(value) is datetime.datetime else None
            is_zoned = isinstance(zone, ZoneInfo) and zone.key
            return {_TYPE: "zoned", "moment": value, "zone": str(zone)} if is_zoned else value
        if (identity := id(value)) in parents or (self._cycles > MOST_CYCLES and len(parents) > TOP_LEVELS):
            self._cycles += 1
            self._lost.append("cycle")
            return "<cycle>"
        if len(parents) == self._deepest:
            self.parts.append((value, parents.copy()))
            return {_TYPE: "part", "index": len(self.parts) - 1}
        parents[identity] = value
        if isinstance(value, list):
            dumped = list(map(self._dump, value))
        else:
            dumped = self._mapping(value) if isinstance(value, (dict, Mapping)) else self._object(value)
        del parents[identity]
        return dumped

    def _object(self, value: Any) -> Any:
        kind, inner = type(value), self._dump
        if kind in _COLLECTIONS.values():
            items = sorted(value, key=spelled_out) if isinstance(value, (set, frozenset)) else value
            longest = {"maxlen": value.maxlen} if kind is deque else {}
            return {_TYPE: kind.__name__, "items": [inner(part) for part in items], **longest}
        if kind in _TEXTS.values():
            return {_TYPE: kind.__name__, "text": str(value)}
        named = {_TYPE: f"{kind.__module__}:{kind.__qualname__}"}
        if not _is_data(kind):
            self._lost.append(kind.__qualname__)
            return describe(value)
        if isinstance(value, enum.Flag):  # a combination has no member of its own
            return named | {"flags": value.value}
        if isinstance(value, enum.Enum):
            return named | {"member": value.name}
        if isinstance(value, tuple):
            return named | {"items": [inner(part) for part in value]}
        if not isinstance(value, BaseModel):
            names = [field.name for field in dataclasses.fields(value)] if kind is not SimpleNamespace else []
            fields = {name: getattr(value, name, None) for name in names} | getattr(value, "__dict__", {})
            return named | {"fields": inner(fields)}
        more = {"extra": value.__pydantic_extra__, "private": value.__pydantic_private__}
        return named | {
            "fields": inner(vars(value)),
            "unset": [name for name in vars(value) if name not in value.model_fields_set],
            **{key: inner(part) for key, part in more.items() if part is not None},
        }

    def _mapping(self, value: Mapping[Any, Any]) -> Any:
        name, inner = type(value).__name__ if type(value) in OTHER_DICTS else "dict", self._dump
        if name == "dict" and _TYPE not in value and set(map(type, value)) <= {str}:
            return {key: part if type(part) in SCALARS else inner(part) for key, part in value.items()}
        dumped = {_TYPE: name, "items": [[inner(key), inner(part)] for key, part in value.items()]}
        if type(value) is not defaultdict:
            return dumped
        if value.default_factory not in (None, *_FACTORIES.values()):
            self._lost.append("defaultdict with a factory of the program's own")
            return dumped | {_TYPE: "dict"}
        return dumped | {"factory": getattr(value.default_factory, "__name__", None)}


def _is_data(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return not hasattr(kind, "__del__") and (
        kind is SimpleNamespace
        or is_named_tuple
        or issubclass(kind, (BaseModel, enum.Enum))
        or dataclasses.is_dataclass(kind)
    )


def load(dumped: Any) -> Any:
    """Raises `NotLoaded`, or for what `dump` did not write a LookupError, TypeError or ValueError."""
    if not (isinstance(dumped, dict) and dumped.get(_TYPE) == "parts"):
        return _load(dumped, {})
    parts: dict[int, Any] = {}
    for index, part in reversed(list(enumerate(dumped["items"]))):
        parts[index] = _load(part, parts)
    return parts[0]


def _load(dumped: Any, parts: dict[int, Any]) -> Any:
    if isinstance(dumped, list):
        return [_load(part, parts) for part in dumped]
    if not isinstance(dumped, dict):
        return dumped
    stored = {key: _load(part, parts) for key, part in dumped.items()}
    name = stored.get(_TYPE)
    if name == "part":
        return parts[stored["index"]]
    if name == "dict":
        return dict(stored["items"])
    if name == "defaultdict":
        return defaultdict(stored["factory"] and _FACTORIES[stored["factory"]], stored["items"])
    if isinstance(name, str) and name in _MAPPINGS:
        return _MAPPINGS[name](dict(stored["items"]))
    if name == "zoned" and isinstance(moment := stored["moment"], datetime.datetime):
        return moment.astimezone(ZoneInfo(stored["zone"]))
    if name == "deque":
        return deque(stored["items"], stored["maxlen"])
    if isinstance(name, str) and name in _COLLECTIONS:
        return _COLLECTIONS[name](stored["items"])
    if isinstance(name, str) and name in _TEXTS:
        try:
            return _TEXTS[name](stored["text"])
        except ArithmeticError as error:
            raise ValueError(f"it is no {name}") from error
    is_object = isinstance(name, str) and ":" in name and not stored.keys().isdisjoint(_PARTS_OF_OBJECTS)
    return _built(_data_class(str(name)), stored) if is_object else stored


def _built(kind: Any, stored: dict[str, Any]) -> Any:
    if issubclass(kind, enum.Flag) and "flags" in stored:
        return kind(stored["flags"])
    if issubclass(kind, enum.Enum):
        return kind.__members__[stored["member"]]
    if issubclass(kind, tuple):
        return tuple.__new__(kind, stored["items"])
    if kind is SimpleNamespace:
        return SimpleNamespace(**stored["fields"])
    value = object.__new__(kind)
    if isinstance(value, BaseModel):
        given = {*stored["fields"], *stored.get("extra", ())}.difference(stored["unset"])
        state = {"__dict__": stored["fields"], "__pydantic_fields_set__": given}
        state |= {"__pydantic_extra__": stored.get("extra"), "__pydantic_private__": stored.get("private")}
        BaseModel.__setstate__(value, state)
    elif hasattr(value, "__dict__"):
        vars(value).update(stored["fields"])
    else:
        for field in dataclasses.fields(kind):
            object.__setattr__(value, field.name, stored["fields"][field.name])
    return value


def _data_class(name: str) -> type:
    module, _, path = name.partition(":")
    generic = path.partition("[")[0]  # pydantic makes `Reply[int]` only when it is first used
    found: Any = sys.modules.get(module)
    for step in path.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    if not isinstance(found, type):  # such as a class within a function, whose latest definition is meant
        candidates = [kind for kind in subclasses(object) if kind.__module__ == module]
        exact, general = (
            [kind for kind in candidates if kind.__qualname__ == one] for one in (path, generic)
        )
        found = next(reversed(exact or general), None)
    if found is None or not _is_data(found):
        raise NotLoaded(name)
    return found  # type: ignore[no-any-return]


def subclasses(base: type) -> list[type]:
    """It, and all that derive from it. Those of one parent come in the order of their definition."""
    kinds, seen = [base], {id(base)}
    for kind in kinds:
        derived: list[type] = type.__subclasses__(kind)
        for subclass in derived:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                kinds.append(subclass)
    return kinds
