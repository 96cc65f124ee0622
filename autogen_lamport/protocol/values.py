"""Any Python value as JSON, and back. The rule is in docs/log-format.md.

What JSON cannot hold becomes an object whose `$` key names its type. Decoding builds only the
plain types listed here; it never imports or calls anything that a file names.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import enum
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel

TAG = "$"
HIDDEN = "[secret]"  # in the place of an API key
SHORTEST_SECRET = (
    12  # shorter keys are placeholders such as "ollama"; masking those would mangle ordinary text
)
SCALARS = frozenset({str, int, float, bool, type(None)})
LONG_TEXT = 80  # from this length, a log stores a text only once
MAX_DEPTH = 150  # some JSON readers stop at 199 levels, and a record adds a few of its own
MOST_CYCLES = 20_000  # a dense graph has too many paths, so after this many only the top of a value is kept
TOP_LEVELS = 4
_MAX_EXACT_INT = 2**53  # beyond this jq and JavaScript round
_LEAST_SECRET_INT = 1000  # a PIN; smaller ones are counts and positions
_BEYOND_STR = 10**640  # Python may refuse to spell out more digits

Clean = Callable[[str], str]
# Marks the structure within a value, which `clean` must leave alone. A key maps to the layout of
# its value, or to a test of whether that is an ID or one of a format's own words. A list has the
# layout of its items.
Layout = Mapping[str, Any]
_NO_LAYOUT: Layout = {}


class Erased(str):
    """Stands where the text of an erased body was."""

    __slots__ = ("body",)
    body: int

    @classmethod
    def of(cls, body: int) -> Erased:
        erased = cls("[erased]")
        erased.body = body
        return erased


def holds_erased(value: Any) -> Erased | None:
    if isinstance(value, (dict, list)):
        return next(
            filter(None, map(holds_erased, value.values() if isinstance(value, dict) else value)), None
        )
    return value if isinstance(value, Erased) else None


class _Parents(set[int]):
    cycles = 0


def encode(value: Any, clean: Clean | None = None, layout: Layout = _NO_LAYOUT) -> Any:
    """A JSON-safe snapshot of `value`, with `clean` applied to all text that is not structure."""
    return _encode(value, clean, layout, 0, _Parents())


def _encode(value: Any, clean: Clean | None, layout: Layout, depth: int, parents: _Parents) -> Any:
    if (kind := type(value)) is not dict and kind is not list:
        if isinstance(value, str):
            text = value if kind is str else str.__str__(value)
            return encode_text(clean(text) if clean else text)
        if value is None or kind is bool:
            return value
        if isinstance(value, (int, float)):
            return _encode_number(value, clean)
    if (identity := id(value)) in parents or (depth > TOP_LEVELS and parents.cycles > MOST_CYCLES):
        parents.cycles += 1
        return {TAG: "omitted", "value": "<cycle>"}
    if depth >= MAX_DEPTH:
        return {TAG: "omitted", "value": "<nested too deeply>"}
    parents.add(identity)
    try:
        if kind is dict:
            return _encode_items(value.copy(), clean, layout, depth, parents)
        if isinstance(value, (list, tuple)):
            items = []
            for item in value:  # a comprehension would make each call of this function slower
                items.append(_encode(item, clean, layout, depth + 1, parents))
            return items
        if isinstance(value, Mapping):
            return _encode_items(dict(value.items()), clean, layout, depth, parents)
        return _encode_object(value, clean, layout, depth, parents)
    finally:
        parents.discard(identity)


def _encode_number(value: float, clean: Clean | None) -> Any:
    if not isinstance(value, int):
        return float(value) if math.isfinite(value) else {TAG: "float", "value": repr(float(value))}
    if (
        clean
        and _LEAST_SECRET_INT <= abs(value) < _BEYOND_STR
        and (hidden := _changed(str(int(value)), clean))
    ):
        return hidden
    return int(value) if abs(value) <= _MAX_EXACT_INT else {TAG: "int", "value": hex(value)}


def _changed(text: str, clean: Clean) -> Any:
    """A number or date that `clean` does not let by is stored as the text that it leaves."""
    return None if (cleaned := clean(text)) == text else {TAG: "object", "value": encode_text(cleaned)}


def encode_text(text: str) -> Any:
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return {TAG: "str", "value": text.encode("unicode_escape").decode("ascii")}
    return text


def _encode_items(
    items: dict[Any, Any], clean: Clean | None, layout: Layout, depth: int, parents: _Parents
) -> Any:
    """`items` is a copy, whose values are replaced."""
    changed = {}
    for key in items:
        if type(key) is not str or not key.isascii() or (clean and key not in layout):
            stored = _encode(key, None if key in layout else clean, _NO_LAYOUT, depth + 3, parents)
            if type(key) is not str or stored != key:
                changed[key] = stored
    plain = TAG not in items
    if changed:
        keys = list(map(changed.get, items, items))
        plain = plain and set(map(type, keys)) == {str} and len({TAG, *keys}) > len(keys)
    depth += 1 if plain else 3
    for key, value in items.items():
        if value is not None and (clean or type(value) is not str or not value.isascii()):
            part = layout.get(key, _NO_LAYOUT)
            if callable(part):
                items[key] = _encode(value, None if part(value) else clean, _NO_LAYOUT, depth, parents)
            else:
                items[key] = _encode(value, clean, part, depth, parents)
    if plain and not changed:
        return items
    pairs = zip(map(changed.get, items, items), items.values(), strict=True)
    return dict(pairs) if plain else {TAG: "dict", "value": list(map(list, pairs))}


def _encode_object(value: Any, clean: Clean | None, layout: Layout, depth: int, parents: _Parents) -> Any:
    def inner(part: Any) -> Any:
        return _encode(part, clean, layout, depth + 1, parents)

    if isinstance(value, (bytes, bytearray, memoryview)):
        data = bytes(value)
        if clean:
            data = clean(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return {TAG: "bytes", "value": base64.b64encode(data).decode()}
    for name, kind in _MOMENTS.items():
        if isinstance(value, kind):
            text = kind.isoformat(value)
            return (clean and _changed(text, clean)) or {TAG: name, "value": text}
    if isinstance(value, PurePath):
        return {TAG: "path", "value": inner(str(value))}
    if isinstance(value, (set, frozenset)):
        return sorted((inner(item) for item in value), key=repr)
    if isinstance(value, enum.Enum):
        return inner(value.value)
    if isinstance(value, BaseModel):
        return inner(dict(BaseModel.__iter__(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return inner({field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)})
    return {TAG: "object", "value": inner(describe(value))}


def describe(value: object) -> str:
    """The object's own text where it has one. Memory addresses would differ in every run."""
    kind = type(value)
    if callable(value) and hasattr(value, "__qualname__"):
        return f"<{kind.__name__} {value.__qualname__}>"
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        return f"<{kind.__qualname__}>"
    try:
        return str(value)
    except Exception as error:
        return f"<{kind.__qualname__}: str() raised {type(error).__name__}>"


def decode(stored: Any) -> Any:
    """The value that `encode` stored. Raises ValueError if `stored` is not its work."""
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if TAG not in stored:
        return {key: decode(value) for key, value in stored.items()}
    try:
        return _DECODERS[stored[TAG]](decode(stored["value"]))
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"malformed value tagged {stored[TAG]!r:.40}") from error


def untagged(text: str) -> str:
    """JSON text with plain values for those that `encode` has tagged. Older logs have tags in arguments."""
    if not (text.startswith(("{", "[")) and f'{{"{TAG}": ' in text):
        return text
    try:
        return json.dumps(json.loads(text, object_hook=_plain), ensure_ascii=False)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):  # it is no work of `encode`
        return text


def _plain(stored: dict[str, Any]) -> Any:
    if stored.keys() != {TAG, "value"} or stored[TAG] not in _DECODERS:
        return stored
    if stored[TAG] == "dict":
        return {key if isinstance(key, str) else json.dumps(key): value for key, value in stored["value"]}
    return decode(stored) if stored[TAG] in ("str", "int", "float") else stored["value"]


def _hashable(key: Any) -> Any:
    if isinstance(key, list):
        return tuple(_hashable(item) for item in key)
    if isinstance(key, dict):
        return tuple((name, _hashable(item)) for name, item in key.items())
    return key


def on_one_line(value: Any) -> str:
    """For a prompt. Without controls, so that no value can pass for the prompt's own words."""
    text = json.dumps(value, ensure_ascii=False, default=describe)
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def is_within(name: str, holder: str) -> bool:
    """Whether this log name is the holder's own, or that of one which it holds at any depth."""
    return f"{name}/".startswith(f"{holder}/")


def safe_name(text: object) -> str:
    """A name or label as UTF-8 can hold it."""
    if type(text) is str and text.isascii():
        return text
    return str(text).encode(errors="backslashreplace").decode()


# datetime is a subclass of date, so it comes first.
_MOMENTS: dict[str, Any] = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "str": lambda text: text.encode("ascii").decode("unicode_escape"),
    "int": lambda text: int(text, 16),
    "float": float,
    "bytes": base64.b64decode,
    "dict": lambda pairs: {_hashable(key): value for key, value in pairs},
    "path": Path,
    "object": str,
    "omitted": str,
    **{name: kind.fromisoformat for name, kind in _MOMENTS.items()},
}
