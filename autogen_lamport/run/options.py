"""What `attach` was asked for, checked before any file or agent is touched."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, field_validator

from ..log.files import StrPath, checked_path
from ..protocol.errors import LamportError, invalid_argument
from ..protocol.records.base import Event, Record
from ..protocol.rules.approvals import patterns_of
from ..protocol.stop_commands import Matcher
from .limits import Limits

OnViolation = Literal["raise", "record"]
_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Model = TypeVar("Model", bound=BaseModel)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    log: SkipValidation[Any] = None
    overwrite: bool = False
    resume: bool = False
    renamed: dict[str, str | None] | None = None
    wait: Annotated[float, Field(ge=0)] = 0
    allow_redacted: bool = False
    fits_state: bool = True  # to a team's present members, which recordings of earlier releases did not
    all_agents: bool = False
    all_chats: bool = False  # the pytest plugin's: also chats between agents made before the run
    on_violation: OnViolation = "raise"
    repair: bool | None = None  # None, here and in `approve`, is what the log has recorded
    approve: Any = None
    approver: Any = None
    allow_cli_approval: bool = False
    approval_timeout: Annotated[float, Field(gt=0, le=1e9)] | None = None
    stop_on: tuple[Any, ...] | None = None
    stop_from: tuple[Any, ...] | None = None
    stop_reply: str | None = None
    limits: Limits | None = None
    prices: dict[str, tuple[_Price, _Price]] | None = None
    redact: Callable[[str], str] | None = None
    key: SkipValidation[Any] = None
    fsync: bool = False
    metadata: Mapping[Any, Any] | None = None
    on_event: Callable[[Event], object] | None = None
    otel: frozenset[Literal["content", "deliveries"]] | None = None  # what spans carry besides

    @field_validator("otel", mode="before")
    @classmethod
    def _extras(cls, given: Any) -> Any:
        extras = () if given is True else None if given is False else _one_or_many(given)
        if any(extra not in ("content", "deliveries") for extra in extras or ()):
            raise ValueError('give True, or a list of "content" and "deliveries"')
        return None if extras is None else frozenset(extras)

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

    @field_validator("approve", mode="before")
    @classmethod
    def _guarded_tools(cls, given: Any) -> Any:
        if given is None or (callable(given) and not inspect.iscoroutinefunction(given)):
            return given
        names = _one_or_many(given) or ()
        if not all(isinstance(name, str) and name and name == name.strip() for name in names):
            raise ValueError(
                "give tools' names or patterns such as delete_*, or one sync function of the call"
            )
        return names

    @field_validator("approver", mode="before")
    @classmethod
    def _an_approver(cls, given: Any) -> Any:
        if not (given is None or callable(given) or (isinstance(given, str) and given == "console")):
            raise ValueError('give a function of the call, or "console"')
        return given

    @field_validator("renamed", mode="before")
    @classmethod
    def _new_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        names = [name for name in given.values() if isinstance(name, str)]
        if any(name in given for name in names):
            raise ValueError("a new name cannot be an old one too: map each old name to the latest")
        if any("/" in name for name in names):
            raise ValueError("give each agent's own new name: state cannot move into or out of a team")
        return dict(given)

    @field_validator("prices", mode="before")
    @classmethod
    def _pairs(cls, given: Any) -> Any:
        if given is None:
            return None
        if not isinstance(given, Mapping) or not all(
            isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in given.values()
        ):
            raise ValueError("give each model's prices for a million tokens, as {name: (prompt, completion)}")
        return {name: tuple(pair) for name, pair in given.items()}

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
            "repair": bool(self.repair),
        }
        if self.fits_state:
            recorded["renamed"] = self.renamed or {}
        if self.approve:
            recorded["approve"] = (
                _describe_matcher(self.approve, clean) if callable(self.approve) else list(self.approve)
            )
        if self.stop_on is not None:
            recorded["stop_on"] = [_describe_matcher(matcher, clean) for matcher in self.stop_on]
        if self.stop_from is not None:
            recorded["stop_from"] = [getattr(agent, "name", agent) for agent in self.stop_from]
        if self.stop_reply is not None:
            recorded["stop_reply"] = clean(self.stop_reply)
        if self.limits:
            recorded["limits"] = self.limits.model_dump(exclude_defaults=True)
        if self.prices:
            recorded["prices"] = {name: list(pair) for name, pair in self.prices.items()}
        return recorded


class LostFunction:
    """Stands for the function that `approve` was, which no log holds. Only a replay can do without."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, call: object) -> bool:
        return False

    def needed(self, source: str) -> LamportError:
        return LamportError(
            f"the function {self.__name__} chose which calls of {source} need approval: "
            "pass `approve` again to go live, or approve=() to guard none"
        )


def recorded_guards(setting: Record) -> dict[str, Any]:
    """The options of a header or a `resume` that are not dropped by leaving them out."""
    stored = setting["options"]
    chosen = stored.get("approve")
    approve = (
        LostFunction(str(chosen.get("function"))) if isinstance(chosen, dict) else tuple(patterns_of(setting))
    )
    return {"repair": stored.get("repair") is True, "approve": approve}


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
