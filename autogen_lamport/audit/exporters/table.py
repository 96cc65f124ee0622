"""CSV: one row for each tick of a clock."""

from __future__ import annotations

import csv
import io
import re

from ...log.reader import Log
from ...protocol.records.base import Event
from ...protocol.stamps import digest

COLUMNS = ("agent", "kind", "message_id", "send_clock", "receive_clock", "peer", "digest")
# A spreadsheet runs a cell that starts with one of these, and an apostrophe makes it text.
_NEEDS_GUARD = re.compile(r"'*(?:[=+\-@＝＋－＠]|\s)")


def guarded(cell: str) -> str:
    return f"'{cell}" if _NEEDS_GUARD.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell


def as_csv(log: Log) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    # With this line end, not every Python quotes a lone carriage return.
    rows = (_row(event) for event in log.events if event.kind == "message" or (event.agent and event.clock))
    writer.writerows(
        [COLUMNS, *([guarded(str(cell or "")).replace("\r", "\\r") for cell in row] for row in rows)]
    )
    return output.getvalue()


def _row(event: Event) -> tuple[object, ...]:
    content = event.message and {
        key: part for key, part in event.message.items() if key not in ("role", "name")
    }
    fingerprint = event.details.get("digest") or (content and digest(content))
    if event.kind == "receive":
        stamp = event.details.get("stamp")
        return event.agent, "receive", event.message_id, stamp, event.clock, event.peer, fingerprint
    kind = event.kind if event.kind in ("send", "message") else "local"
    return event.agent, kind, event.message_id, event.clock, None, event.peer, fingerprint
