"""What `attach` was asked for, checked before any file or agent is touched."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationError, field_validator

from ..log.sinks import StrPath
from ..protocol.errors import LamportError
from ..protocol.events import Event
from ..protocol.records import Record

OnViolation = Literal["raise", "record"]
Model = TypeVar("Model", bound=BaseModel)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    log: SkipValidation[Any] = None
    overwrite: bool = False
    all_agents: bool = False
    on_violation: OnViolation = "raise"
    redact: Callable[[str], str] | None = None
    key: SkipValidation[Any] = None
    fsync: bool = False
    metadata: Mapping[Any, Any] | None = None
    on_event: Callable[[Event], object] | None = None

    @field_validator("on_event", "redact")
    @classmethod
    def _not_async(cls, function: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            raise ValueError("it is called from synchronous code, so it cannot be async")
        return function

    @property
    def path(self) -> StrPath | None:
        return None if self.log is None else checked_path(self.log, "log")

    def for_header(self) -> Record:
        return {"on_violation": self.on_violation, "all_agents": self.all_agents, "fsync": self.fsync}


def checked_path(path: object, argument: str) -> StrPath:
    if not isinstance(path, (str, os.PathLike)) or not isinstance(os.fspath(path), str):
        raise LamportError(f"`{argument}` must be a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise LamportError(f"`{argument}` is an empty path")
    return path


def validated(model: type[Model], **values: Any) -> Model:
    try:
        return model(**values)
    except ValidationError as error:
        raise invalid_argument(error) from None


def invalid_argument(error: ValidationError) -> LamportError:
    """pydantic's own text would repeat the value, which may be a secret."""
    first = error.errors()[0]
    return LamportError(f"`{first['loc'][0]}` is not valid: {first['msg'].removeprefix('Value error, ')}")
