"""The public names. Import them from `autogen_lamport`."""

from .audit.export import export
from .audit.listing import LogSummary, ls
from .audit.repairing import Repaired, repair
from .audit.sources import check, read
from .hosts.attach import attach
from .hosts.remote import serve, stand_in
from .hosts.replay import replay
from .log.erase import erase
from .log.reader import Log
from .log.report import Report
from .protocol.errors import (
    LamportError,
    LogError,
    LogInUse,
    ProtocolViolation,
    ReplayDivergence,
    UnsupportedHost,
)
from .protocol.findings import Finding
from .protocol.records.base import Event
from .protocol.stamps import Stamp
from .protocol.stop_commands import TERMINATE
from .protocol.usage import Usage
from .run.approvals import PendingApproval
from .run.limits import Limits
from .run.reply_chain import ReplyChain, ReplyFunction
from .run.run import Run
from .run.stops import Stop
from .run.unanswered_tools import InterruptedCall
from .version import __version__

__all__ = [
    "TERMINATE",
    "Event",
    "Finding",
    "InterruptedCall",
    "LamportError",
    "Limits",
    "Log",
    "LogError",
    "LogInUse",
    "LogSummary",
    "PendingApproval",
    "ProtocolViolation",
    "Repaired",
    "ReplayDivergence",
    "ReplyChain",
    "ReplyFunction",
    "Report",
    "Run",
    "Stamp",
    "Stop",
    "UnsupportedHost",
    "Usage",
    "__version__",
    "attach",
    "check",
    "erase",
    "export",
    "ls",
    "read",
    "repair",
    "replay",
    "serve",
    "stand_in",
]
