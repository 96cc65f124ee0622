"""What `attach` was asked for, checked before any file or agent is touched."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationError, field_validator

from ..log.files import StrPath, checked_path
from ..protocol.errors import LamportError, invalid_argument
from ..protocol.records.base import Event, Record
from ..protocol.stop_commands import Matcher
from .limits import Limits

OnViolation = Literal["raise", "record"]
Model = TypeVar("Model", bound=BaseModel)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    log: SkipValidation[Any] = None
    overwrite: bool = False
    resume: bool = False
    allow_redacted: bool = False
    all_agents: bool = False
    all_chats: bool = False  # the pytest plugin's: also chats between agents made before the run
    on_violation: OnViolation = "raise"
    repair: bool = False
    stop_on: tuple[Any, ...] | None = None
    stop_from: tuple[Any, ...] | None = None
    stop_reply: str | None = None
    limits: Limits | None = None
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

    @field_validator("stop_on", mode="before")
    @classmethod
    def _matchers(cls, given: Any) -> Any:
        matchers = _one_or_many(given)
        for matcher in matchers or ():
            if isinstance(matcher, re.Pattern):
                usable = isinstance(matcher.pattern, str)
            elif isinstance(matcher, str):
                usable = bool(matcher.strip())
            else:
                usable = callable(matcher) and not inspect.iscoroutinefunction(matcher)
            if not usable:
                raise ValueError("give texts that are not blank, compiled text patterns, or sync functions")
        return matchers

    @field_validator("stop_from", mode="before")
    @classmethod
    def _agents(cls, given: Any) -> Any:
        agents = _one_or_many(given)
        if not all(isinstance(getattr(agent, "name", agent), str) for agent in agents or ()):
            raise ValueError("give agents, or their names")
        return agents

    @property
    def path(self) -> StrPath | None:
        path = None if self.log is None else checked_path(self.log, "log")
        if self.resume and self.overwrite:
            raise LamportError("resume=True keeps a log and overwrite=True replaces it: give only one")
        if self.resume and (path is None or os.path.isdir(path)):  # noqa: PTH112
            raise LamportError("resume=True needs `log` to be the file to go on with")
        return path

    def for_header(self, clean: Callable[[str], str]) -> Record:
        recorded: Record = {
            "on_violation": self.on_violation,
            "all_agents": self.all_agents,
            "fsync": self.fsync,
            "repair": self.repair,
        }
        if self.stop_on is not None:
            recorded["stop_on"] = [_describe_matcher(matcher, clean) for matcher in self.stop_on]
        if self.stop_from is not None:
            recorded["stop_from"] = [getattr(agent, "name", agent) for agent in self.stop_from]
        if self.stop_reply is not None:
            recorded["stop_reply"] = clean(self.stop_reply)
        if self.limits:
            recorded["limits"] = self.limits.model_dump(exclude_none=True)
        return recorded


def _one_or_many(given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, (str, bytes)) else (given,)


def _describe_matcher(matcher: Matcher, clean: Callable[[str], str]) -> Record:
    if isinstance(matcher, str):
        return {"text": clean(matcher)}
    if isinstance(matcher, re.Pattern):
        return {"pattern": clean(matcher.pattern), "flags": matcher.flags}
    return {"function": getattr(matcher, "__name__", type(matcher).__name__)}


def validated(model: type[Model], **values: Any) -> Model:
    try:
        return model(**values)
    except ValidationError as error:
        raise invalid_argument(error) from None
