"""The errors that users can catch. Each type says whose fault it is."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError

from .findings import Finding
from .records.base import Event


class LamportError(Exception):
    """Base of every error of this package; raised itself for wrong use."""


class ProtocolViolation(LamportError):
    """A message broke a rule and was refused."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(str(finding))
        self.finding = finding

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.finding,)


class ReplayDivergence(LamportError):
    """A replay did something other than its recording. Either event is None where there was none."""

    def __init__(self, message: str, recorded: Event | None, actual: Event | None, line: int) -> None:
        super().__init__(message)
        self.recorded = recorded
        self.actual = actual
        self.line = line

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.recorded, self.actual, self.line)


class LogError(LamportError):
    """A log or a key cannot be read or written."""


class LogInUse(LogError):
    """Another run, in this process or another, has the log open."""


class UnsupportedHost(LamportError):
    """AutoGen is missing, damaged or of a version that is not supported."""


def invalid_argument(error: ValidationError) -> LamportError:
    """pydantic's own text would repeat the value, which may be a secret."""
    first = error.errors()[0]
    return LamportError(f"`{first['loc'][0]}` is not valid: {first['msg'].removeprefix('Value error, ')}")
