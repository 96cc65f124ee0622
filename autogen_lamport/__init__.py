"""Lamport clocks, message validation and a tamper-evident log for AutoGen chats."""

from .hosts.attach import attach
from .log.checker import check
from .log.reader import Log, read
from .log.report import Report
from .protocol.errors import LamportError, LogError, ProtocolViolation, UnsupportedHost
from .protocol.events import Event
from .protocol.findings import Finding
from .protocol.stamps import Stamp
from .run.run import Run
from .version import __version__

__all__ = [
    "Event",
    "Finding",
    "LamportError",
    "Log",
    "LogError",
    "ProtocolViolation",
    "Report",
    "Run",
    "Stamp",
    "UnsupportedHost",
    "__version__",
    "attach",
    "check",
    "read",
]
