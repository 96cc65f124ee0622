"""A transcript's rows as lines of a terminal."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.text import Text

from ..audit.transcript import Row, ToolLine
from ..protocol.messages import as_text
from .terminal import printable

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
    "call": "dim",
}
_COLOURS |= dict.fromkeys(("workflow", "task", "state", "arbitration", "pattern"), "blue")
BRIEF_LINES = 4
_WIDEST_NAME = 24
_DEEPEST = 10


class Style(NamedTuple):
    brief: bool
    times: bool
    is_live: bool  # so that a call may yet be answered


class Layout:
    """Columns are measured in terminal cells, of which a CJK character takes two."""

    def __init__(self, width: int | None, style: Style) -> None:
        self._seqs = self._clocks = 1
        self._names = 0
        self._width, self._style = width, style

    def make_room_for(self, rows: list[Row]) -> None:
        for row in rows:
            self._seqs = max(self._seqs, len(str(row.event.seq)))
            self._clocks = max(self._clocks, len(str(row.event.clock or 0)))
            self._names = min(_WIDEST_NAME, max(self._names, cell_len(_sender(row))))

    def lines(self, row: Row) -> Iterator[Text]:
        colour = _COLOURS.get(row.kind) or _COLOURS.get(row.origin or "", "")
        clock = f"@{row.event.clock}" if row.event.clock else ""
        nesting = "    " * min(row.depth, _DEEPEST)
        when = f"{_time_of(row):<24}" if self._style.times else ""
        numbers = f"#{row.event.seq:<{self._seqs}} {clock:<{self._clocks + 1}} {when}"
        head = Text().append(numbers + nesting, "dim")
        margin = Text(" " * len(numbers) + nesting).append(printable("│ ", "| "), colour or "dim")
        if row.kind in ("message", "refusal"):
            yield head.append_text(self._heading(row, colour))
            if row.text or not row.tools:
                yield from self._block(margin, row.text if row.text.strip() else "(blank)", "")
            for line in row.tools:
                number = f"#{line.seq} " if line.seq and row.tools[1:] else ""  # by which it can be edited
                yield from self._block(
                    margin, number + _tool_text(line, self._style.is_live), _COLOURS["tool"]
                )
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
        if self._style.brief and len(lines) > BRIEF_LINES:
            lines[BRIEF_LINES:] = [f"... {len(lines) - BRIEF_LINES} more lines"]
        for line in lines:
            yield margin.copy().append(line, style)


def _sender(row: Row) -> str:
    role = (row.event.message or {}).get("role", "unnamed")
    return printable(row.sender or (f"({role})" if row.kind in ("message", "refusal") else ""))


def _time_of(row: Row) -> str:
    """Local. An import may have none."""
    whole, thousandths = divmod(round(row.event.time * 1000), 1000)
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(whole))}.{thousandths:03}" if whole else ""


def _tool_text(line: ToolLine, is_live: bool) -> str:
    if line.ran and not (line.partner or is_live):
        fate = f"never answered, though it ran and gave in #{line.ran.seq}"
        return f"calls {line.tool}({line.text}) as {line.call_id}, {fate}: {as_text(line.ran.data)}"
    if line.is_call:
        return f"calls {line.tool}({line.text}) as {line.call_id}, " + (
            f"answered in #{line.partner}" if line.partner else "waiting" if is_live else "never answered"
        )
    call = (
        f"{line.tool} {line.call_id} of #{line.partner}"
        if line.partner
        else f"{line.call_id}, which nobody called"
    )
    return f"{'repeat of the ' if line.repeats else ''}result of {call}: {line.text}"
