"""An ordered, audited message bus, in one process or across machines on NATS JetStream."""

from .bus import Bus
from .directory import Capabilities, EndpointInfo
from .endpoint import Endpoint
from .errors import (
    BusError,
    HandlerError,
    HopLimitExceeded,
    PayloadError,
    QueueFull,
    RequestTimeout,
    RunStopped,
)
from .message import Message

__all__ = [
    "Bus",
    "BusError",
    "Capabilities",
    "Endpoint",
    "EndpointInfo",
    "HandlerError",
    "HopLimitExceeded",
    "Message",
    "PayloadError",
    "QueueFull",
    "RequestTimeout",
    "RunStopped",
]
