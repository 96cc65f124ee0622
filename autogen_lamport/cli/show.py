"""The command `show`."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from ..audit import sources
from ..audit.transcript import ROW_KINDS, Row, ToolLine, Transcript
from ..protocol.errors import LamportError
from .arguments import Files
from .terminal import printable, progress, say, show_findings, show_verdict

_COLOURS = {"model": "magenta", "tool": "cyan", "code": "yellow", "human": "green"}
_COLOURS |= {
    "repair": "yellow",
    "stop": "red",
    "error": "red",
    "refusal": "red",
    "chat": "dim",
    "note": "blue",
    "approval": "magenta",
    "bus": "dim",
}
_COLOURS |= dict.fromkeys(("workflow", "task", "state", "arbitration", "pattern"), "blue")
_ALIASES = {"send": "message", "receive": "message", "local": "note"}
_BRIEF_LINES = 4
_WIDEST_NAME = 24
_DEEPEST = 10


def show(
    files: Files,
    agent: Annotated[
        list[str] | None, typer.Option(help="Only what this agent said or was sent; may be repeated.")
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help=f"Only these rows: {', '.join(ROW_KINDS)}.")] = None,
    brief: Annotated[
        bool, typer.Option("--brief", help=f"Only the first {_BRIEF_LINES} lines of each text.")
    ] = False,
) -> None:
    """Print the transcript, in causal order."""
    kinds = [_ALIASES.get(name, name) for name in kind or ()]
    if unknown := set(kinds) - set(ROW_KINDS):
        raise LamportError(f"there is no kind {min(unknown)!r}: choose from {', '.join(ROW_KINDS)}")
    with progress():
        log = sources.read(*files)
        report = sources.check(log)
    names = {log.name_of(name) for name in agent or ()}
    transcript = Transcript(log, report.findings)
    rows = [
        row
        for row in transcript.rows
        if (not names or names & {row.sender, *row.recipients}) and (not kinds or any(map(row.is_of, kinds)))
    ]
    console = Console(soft_wrap=True)
    layout = _Layout(rows, console.width if console.is_terminal else None, brief)
    for start in range(0, len(rows), 200):
        lines = [line for row in rows[start : start + 200] for line in layout.lines(row)]
        if console.is_terminal:
            console.print(Text("\n").join(lines))
        else:
            print("\n".join(line.plain for line in lines))
    say("")
    show_findings(transcript.unplaced)
    show_verdict(report)


class _Layout:
    """Columns are measured in terminal cells, of which a CJK character takes two."""

    def __init__(self, rows: list[Row], width: int | None, brief: bool) -> None:
        self._seqs = len(str(max((row.event.seq for row in rows), default=0)))
        self._clocks = len(str(max((row.event.clock or 0 for row in rows), default=0)))
        self._names = min(_WIDEST_NAME, max((cell_len(_sender(row)) for row in rows), default=0))
        self._width = width
        self._brief = brief

    def lines(self, row: Row) -> Iterator[Text]:
        colour = _COLOURS.get(row.kind) or _COLOURS.get(row.origin or "", "")
        clock = f"@{row.event.clock}" if row.event.clock else ""
        nesting = "    " * min(row.depth, _DEEPEST)
        head = Text().append(f"#{row.event.seq:<{self._seqs}} {clock:<{self._clocks + 1}} {nesting}", "dim")
        margin = Text(" " * (self._seqs + self._clocks + 4) + nesting).append(
            printable("│ ", "| "), colour or "dim"
        )
        if row.kind in ("message", "refusal"):
            yield head.append_text(self._heading(row, colour))
            if row.text or not row.tools:
                yield from self._block(margin, row.text if row.text.strip() else "(blank)", "")
            for line in row.tools:
                yield from self._block(margin, _tool_text(line), _COLOURS["tool"])
        else:
            first, _, rest = row.text.partition("\n")
            yield head.append(printable(f"{row.sender + ' ' if row.sender else ''}{first}"), colour)
            yield from self._block(margin, rest, colour) if rest else ()
        for found in row.findings:
            label = f"{found.severity}: {found.code}{' (refused)' if found.refused else ''}: {found.message}"
            style = "bold red" if found.severity == "error" else "bold yellow"
            yield Text(margin.plain[:-2]).append(printable(f"! {label}"), style)

    def _heading(self, row: Row, colour: str) -> Text:
        sender = _sender(row)
        heading = Text().append(sender + " " * max(0, self._names - cell_len(sender)), f"bold {colour}")
        if row.recipients:
            heading.append(printable(" → ", " -> ") + printable(", ".join(row.recipients)))
        tags = [
            row.event.kind == "message" and row.event.chat_id,
            row.origin,
            *row.tags,
            row.reply.get("rewritten") and "rewritten by a hook",
            row.kind == "refusal" and "not delivered",
        ]
        if shown := ", ".join(tag for tag in tags if tag):
            heading.append(printable(f"  [{shown}]"), colour or "dim")
        return heading

    def _block(self, margin: Text, text: str, style: str) -> Iterator[Text]:
        """Each line has the margin, so that no text can pass for a row of its own."""
        lines = [printable(line.removesuffix("\r").expandtabs(4)) for line in text.strip("\n").split("\n")]
        if self._width:
            room = max(20, self._width - margin.cell_len)
            lines = [part for line in lines for part in chop_cells(line, room) or [""]]
        if self._brief and len(lines) > _BRIEF_LINES:
            lines[_BRIEF_LINES:] = [f"... {len(lines) - _BRIEF_LINES} more lines"]
        for line in lines:
            yield margin.copy().append(line, style)


def _sender(row: Row) -> str:
    role = (row.event.message or {}).get("role", "unnamed")
    return printable(row.sender or (f"({role})" if row.kind in ("message", "refusal") else ""))


def _tool_text(line: ToolLine) -> str:
    if line.is_call:
        return f"calls {line.tool}({line.text}) as {line.call_id}, " + (
            f"answered in #{line.partner}" if line.partner else "never answered"
        )
    call = (
        f"{line.tool} {line.call_id} of #{line.partner}"
        if line.partner
        else f"{line.call_id}, which nobody called"
    )
    return f"{'repeat of the ' if line.repeats else ''}result of {call}: {line.text}"
