"""Lamport clocks, message validation and a tamper-evident log for AutoGen chats."""

from .hosts.attach import attach
from .log.checker import check
from .log.reader import Log, read
from .log.report import Report
from .protocol.errors import LamportError, LogError, ProtocolViolation, UnsupportedHost
from .protocol.events import Event
from .protocol.findings import Finding
from .protocol.stamps import Stamp
from .protocol.stop_commands import TERMINATE
from .run.limits import Limits
from .run.reply_chain import ReplyChain, ReplyFunction
from .run.run import Run
from .run.stopping import Stop
from .version import __version__

__all__ = [
    "TERMINATE",
    "Event",
    "Finding",
    "LamportError",
    "Limits",
    "Log",
    "LogError",
    "ProtocolViolation",
    "ReplyChain",
    "ReplyFunction",
    "Report",
    "Run",
    "Stamp",
    "Stop",
    "UnsupportedHost",
    "__version__",
    "attach",
    "check",
    "read",
]
