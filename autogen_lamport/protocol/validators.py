"""pydantic's validators for the records, built straight from their type hints.

`TypeAdapter` would build the same, but takes longer over it than checking a small log does.
The tests hold the two to the same verdicts.
"""

from __future__ import annotations

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic_core import SchemaValidator
from typing_extensions import NotRequired, is_typeddict

from .records import KnownRecord, LaterRecord, kinds_of

Schema = dict[str, Any]

_LIMITS = ("ge", "le", "min_length", "max_length", "pattern")


@cache
def known_records() -> SchemaValidator:
    choices = {kind: _schema(record) for record in get_args(KnownRecord) for kind in kinds_of(record)}
    return SchemaValidator({"type": "tagged-union", "discriminator": "kind", "choices": choices})


@cache
def later_records() -> SchemaValidator:
    return SchemaValidator(_schema(LaterRecord))


def _schema(hint: Any) -> Schema:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return {"type": "any"}
    if hint in (str, int, float, bool):
        return {"type": hint.__name__, "strict": True}
    if is_typeddict(hint):
        fields = {name: _field(inner) for name, inner in hint.__annotations__.items()}
        return {"type": "typed-dict", "fields": fields, "extra_behavior": "allow"}
    if origin is Annotated:
        limits = parts[1].metadata
        return _schema(parts[0]) | {
            name: getattr(limit, name) for limit in limits for name in _LIMITS if hasattr(limit, name)
        }
    if origin is Literal:
        return {"type": "literal", "expected": list(parts)}
    if origin is list:
        return {"type": "list", "items_schema": _schema(parts[0])}
    if origin is dict:
        return {"type": "dict", "keys_schema": _schema(parts[0]), "values_schema": _schema(parts[1])}
    if origin in (Union, UnionType):
        choices = [_schema(part) for part in parts if part is not NoneType]
        either = choices[0] if len(choices) == 1 else {"type": "union", "choices": choices}
        return {"type": "nullable", "schema": either} if NoneType in parts else either
    raise TypeError(f"a record cannot hold a {hint}")


@cache
def _field(hint: Any) -> Schema:
    required = get_origin(hint) is not NotRequired
    schema = _schema(hint if required else get_args(hint)[0])
    return {"type": "typed-dict-field", "schema": schema, "required": required}
