"""What a bus, or one call on it, was asked for."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..protocol.values import safe_name
from .errors import BusError

OnFull = Literal["wait", "drop", "raise"]
LONGEST_NAME = 256
_LONGEST_WAIT = 1e7

Seconds = Annotated[float, Field(gt=0, le=_LONGEST_WAIT)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    namespace: Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
    timeout: Seconds
    queue_size: Annotated[int, Field(ge=1, le=2**31)]
    on_full: OnFull
    max_hops: Annotated[int, Field(ge=1, le=2**31)]
    duplicate_window: Seconds
    max_bytes: Annotated[int, Field(ge=16384, le=64 * 2**20)]

    def timeout_for(self, given: float | None) -> float:
        return self.timeout if given is None else checked_seconds(given, "timeout")

    def on_full_for(self, given: OnFull | None) -> OnFull:
        if given not in (None, "wait", "drop", "raise"):
            raise BusError('`on_full` must be "wait", "drop" or "raise"')
        return given or self.on_full


def checked_seconds(given: object, argument: str) -> float:
    if isinstance(given, bool) or not isinstance(given, (int, float)) or not 0 < given <= _LONGEST_WAIT:
        raise BusError(f"`{argument}` must be a number of seconds above 0, not {given!r:.40}")
    return given


def checked_name(given: object, what: str) -> str:
    if not isinstance(given, str):
        raise BusError(f"{what} must be a str, not {type(given).__name__}")
    if not given.strip() or len(given) > LONGEST_NAME:
        raise BusError(f"{what} must have 1 to {LONGEST_NAME} characters, and not be blank")
    return safe_name(str.__str__(given))


def checked_retries(given: object) -> int:
    if type(given) is not int or given < 0:
        raise BusError(f"`retries` must be an integer from 0, not {given!r:.40}")
    return given
