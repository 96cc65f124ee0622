"""Payloads as JSON and back. They are the same in one process as across machines: always a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from .errors import BusError, PayloadError

Model = type[BaseModel]
_DEEPEST = 100  # the log keeps 150 levels
_LONGEST_INTEGER = 10**4000  # JSON readers refuse more digits


def serialise(payload: Any) -> tuple[Any, bytes]:
    """The payload as a plain JSON value, and as bytes."""
    try:
        value = _plain(payload, 0)
        return value, to_json(value)
    except ValueError as error:
        raise PayloadError(f"a payload must be a JSON value or a pydantic model: {error}") from None


def parse(data: bytes) -> Any:
    """Raises ValueError for anything that `serialise` would not have written."""
    value = from_json(data, allow_inf_nan=False)
    if data.count(b"[") + data.count(b"{") > _DEEPEST:
        _plain(value, 0)
    return value


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, (int, float)):
        if not (abs(value) < _LONGEST_INTEGER if isinstance(value, int) else math.isfinite(value)):
            raise ValueError("it holds NaN, infinity, or an integer of over 4,000 digits")
        return value
    if depth >= _DEEPEST:
        raise ValueError(f"it holds a cycle, or is nested over {_DEEPEST} levels deep")
    if isinstance(value, (list, tuple)):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, (dict, Mapping)):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("it holds a key that is not a str")
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return _plain(_dumped(value), depth)
    raise ValueError(f"it holds a value of type {type(value).__name__}")


def _dumped(model: BaseModel) -> Any:
    """Under its aliases, unless its own class would not read those."""
    aliased, named = (model.model_dump(mode="json", by_alias=way, round_trip=True) for way in (True, False))
    try:
        return aliased if aliased == named or model.model_validate_json(to_json(aliased)) == model else named
    except ValidationError:
        return named


def as_model(model: Model, data: bytes) -> BaseModel:
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the payload"
        raise PayloadError(f"the payload is no {model.__name__}: {where}: {first['msg']}") from None


def checked_model(model: Any) -> Model | None:
    if model is not None and not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise BusError("`model` must be a pydantic model class")
    return model
