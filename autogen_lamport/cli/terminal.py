"""Printing. What comes from a log stays text: it is never markup, and never a control sequence."""

from __future__ import annotations

import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..log.lines import PROGRESS
from ..log.report import Report, verdict_lines
from ..protocol.findings import Finding

FAILED = 1
CANNOT_RUN = 2
_WIDEST_COLUMN = 60
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_QUIET_SECONDS = 0.4
_FORCING_COLOUR = {"FORCE_COLOR", "TTY_COMPATIBLE"}

# Controls, line separators and direction overrides could hide or forge a line of the verdict.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, fallback: str | None = None, *, stderr: bool = False) -> str:
    """`fallback` replaces a text that the stream cannot encode; otherwise such characters are escaped."""
    encoding = (sys.stderr if stderr else sys.stdout).encoding or "utf-8"
    safe = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    encoded = safe.encode(encoding, "backslashreplace").decode(encoding)
    return encoded if fallback is None or encoded == safe else fallback


def say(line: str, style: str = "", *, stderr: bool = False) -> None:
    stream, text = sys.stderr if stderr else sys.stdout, printable(line, stderr=stderr)
    if not (style and (stream.isatty() or _FORCING_COLOUR & os.environ.keys())):
        print(text, file=stream, flush=True)
        return
    from rich.console import Console  # slow to import, so only where there is colour to show
    from rich.text import Text

    Console(stderr=stderr, soft_wrap=True).print(Text(text, style))


@contextmanager
def progress() -> Iterator[None]:
    """A bar on standard error, if that is a terminal and the job takes a while."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("Reading", total=None)
    token = PROGRESS.set(lambda fraction: bar.update(task, completed=min(fraction, 0.99), total=1))
    starter = threading.Timer(_QUIET_SECONDS, bar.start)
    starter.start()
    try:
        yield
    finally:
        starter.cancel()
        starter.join()
        if bar.live.is_started:
            bar.stop()
        PROGRESS.reset(token)


@contextmanager
def warnings_shown() -> Iterator[None]:
    """Each once, after the output, whatever Python has been told to do with warnings."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    finally:
        for text in dict.fromkeys(str(warning.message) for warning in caught):
            say(f"autogen-lamport: warning: {text}", "yellow", stderr=True)


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> None:
    """rich's own is far too slow for thousands of rows."""
    from rich.cells import cell_len

    def width(cell: str) -> int:
        return len(cell) if cell.isascii() else cell_len(cell)

    lines = [
        [cell if cell.isascii() and cell.isprintable() else printable(cell) for cell in row]
        for row in (head, *rows)
    ]
    widths = [min(max(map(width, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell + pad if alignment == "<" else pad + cell
            for cell, room, alignment in zip(line, widths, alignments, strict=True)
            for pad in [" " * (room - width(cell))]
        )
        sys.stdout.write("  ".join(cells).rstrip(" ") + "\n")


def as_length(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("ms", 0.001))
    return f"{seconds / size:.{0 if unit == 'ms' else 1}f}{unit}"


def as_cost(cost: float | None) -> str:
    """One that is unknown, or tiny, is not 0."""
    return "?" if cost is None else f"{cost:.4f}" if not cost or cost >= 0.001 else f"{cost:.2g}"


def complain(message: str) -> None:
    say(f"autogen-lamport: {message}", "red", stderr=True)


def show_findings(findings: Iterable[Finding]) -> None:
    for found in findings:
        say(str(found), "red" if found.severity == "error" else "yellow")


def show_report(report: Report) -> None:
    show_findings(report.findings)
    show_verdict(report)


def show_verdict(report: Report) -> None:
    summary = report.summary()
    colour = "green" if summary.startswith("ok") else "yellow" if report.ok else "red"
    for line in verdict_lines(report):
        say(line, f"bold {colour}" if line == summary else "")
