"""Printing. What comes from a log stays text: it is never markup, and never a control sequence."""

from __future__ import annotations

import re
import sys

from rich.console import Console
from rich.text import Text

from ..log.report import Report

FAILED = 1
CANNOT_RUN = 2

# Controls, line separators and direction overrides could hide or forge a line of the verdict.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def say(line: str, style: str = "", *, stderr: bool = False) -> None:
    encoding = (sys.stderr if stderr else sys.stdout).encoding or "utf-8"
    safe = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], line)
    safe = safe.encode(encoding, "backslashreplace").decode(encoding)
    Console(stderr=stderr, soft_wrap=True).print(Text(safe, style))


def complain(message: str) -> None:
    say(f"autogen-lamport: {message}", "red", stderr=True)


def show_report(report: Report) -> None:
    for found in report.findings:
        say(str(found), "red" if found.severity == "error" else "yellow")
    say(report.summary(), "bold green" if report.ok else "bold red")
    for line in report.details():
        say(line)
