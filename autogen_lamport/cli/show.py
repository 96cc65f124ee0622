"""The command `show`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from ..audit import sources
from ..audit.calls import CallRows, prompts_of
from ..audit.transcript import ROW_KINDS, Row, Transcript
from ..log.following import follow as lines_as_written
from ..log.lines import numbered
from ..log.reader import Log, read_lines
from ..log.sole_writer import has_a_writer
from ..protocol.errors import LamportError
from ..protocol.records.base import Event
from .arguments import Files
from .layout import BRIEF_LINES, Layout, Style
from .terminal import as_cost, as_length, progress, say, show_findings, show_report, show_verdict

_ALIASES = {"send": "message", "receive": "message", "local": "note"}


def show(
    files: Files,
    agent: Annotated[
        list[str] | None, typer.Option(help="Only what this agent said or was sent; may be repeated.")
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help=f"Only these rows: {', '.join(ROW_KINDS)}.")] = None,
    brief: Annotated[
        bool, typer.Option("--brief", help=f"Only the first {BRIEF_LINES} lines of each text.")
    ] = False,
    times: Annotated[bool, typer.Option("--times", help="Each row's time, and each call's latency.")] = False,
    usage: Annotated[bool, typer.Option("--usage", help="Each call's latency, tokens and cost.")] = False,
    prompt: Annotated[
        int | None, typer.Option(metavar="SEQ", help="Only what this model call, or this row's, was sent.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the log is sealed.")] = False,
) -> None:
    """Print the transcript, in causal order."""
    kinds = [_ALIASES.get(name, name) for name in kind or ()]
    if unknown := set(kinds) - set(ROW_KINDS):
        raise LamportError(f"there is no kind {min(unknown)!r}: choose from {', '.join(ROW_KINDS)}")
    if folder := next(filter(os.path.isdir, files), None):
        raise LamportError(
            f"{folder} is a folder: `autogen-lamport ls` lists its logs, and `show` prints one"
        )
    if follow and (files[1:] or prompt is not None):
        raise LamportError("--follow takes one log, and no --prompt")
    is_live = follow and has_a_writer(Path(files[0]))
    printer = _Printer(kinds, Style(brief, times, is_live), usage)
    if is_live:
        printer.names = set(agent or ())
        return _follow(files[0], printer)
    with progress():
        log = sources.read(*files)
        report = sources.check(log)
    transcript = Transcript(log, report.findings)
    if prompt is None:
        printer.names = {log.name_of(name) for name in agent or ()}
        printer.print(transcript.rows, log.events)
    else:
        printer.write(prompts_of(log, transcript, prompt))
    printer.end(log)
    show_findings(transcript.unplaced)
    return show_verdict(report)


def _follow(file: str, printer: "_Printer") -> None:
    transcript, told = Transcript(log := Log(file)), 0

    def print_the_new() -> None:
        nonlocal told
        events, told, shown = log.events[told:], len(log.events), len(transcript.rows)
        transcript.extend(events)
        printer.print(transcript.rows[shown:], events)

    read_lines(numbered(lines_as_written(Path(file), print_the_new)), file, log)
    print_the_new()
    printer.end(log)
    show_report(sources.check(file))


class _Printer:
    def __init__(self, kinds: list[str], style: Style, usage: bool) -> None:
        self.names: set[str] = set()
        self._kinds, self._style, self._usage = kinds, style, usage
        self._console = Console(soft_wrap=True)
        self._layout = Layout(self._console.width if self._console.is_terminal else None, style)
        self._calls = CallRows(as_length, as_cost if usage else None)

    def print(self, rows: list[Row], events: Iterable[Event]) -> None:
        rows = [row for row in rows if not self._kinds or any(map(row.is_of, self._kinds))]
        if self._usage or self._style.times:
            rows = sorted([*self._calls.rows(events), *rows], key=lambda row: row.event.seq)
        self.write([row for row in rows if not self.names or self.names & {row.sender, *row.recipients}])

    def write(self, rows: list[Row]) -> None:
        self._layout.make_room_for(rows)
        for start in range(0, len(rows), 200):
            lines = [line for row in rows[start : start + 200] for line in self._layout.lines(row)]
            if self._console.is_terminal:
                self._console.print(Text("\n").join(lines))
            else:
                print("\n".join(line.plain for line in lines), flush=True)

    def end(self, log: Log) -> None:
        say("")
        if self._usage and not log.reconstructed:
            say(f"in all: {log.usage.tokens} tokens, cost {as_cost(log.usage.cost)}")
