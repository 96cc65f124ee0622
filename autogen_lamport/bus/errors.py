"""What can go wrong on a bus."""

from __future__ import annotations

import logging
from typing import Any

from ..protocol.errors import LamportError

# For failures that no caller is waiting to hear of.
logger = logging.getLogger("autogen_lamport.bus")


class BusError(LamportError):
    """Base of the bus's errors; raised itself for wrong use and for a server that cannot be reached."""


class RequestTimeout(BusError, TimeoutError):
    """No reply came in time. The handler may still run."""


class QueueFull(BusError):
    """A recipient's queue had no room."""


class HopLimitExceeded(BusError):
    """Handlers have set one another off more often in a row than `max_hops` allows."""


class PayloadError(BusError):
    """A payload is no JSON value, is too large, or does not fit its model."""


class RunStopped(BusError):
    """A stop is in force, here or at the recipient."""


class HandlerError(BusError):
    """The recipient's handler raised an `error_type`, or it has no handler for the topic."""

    def __init__(self, message: str, endpoint: str, error_type: str) -> None:
        super().__init__(message)
        self.endpoint = endpoint
        self.error_type = error_type

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.endpoint, self.error_type)
