"""The viewer: one HTML file with its style, script and data inside."""

from __future__ import annotations

import base64
import json
import os
from hashlib import sha256
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from typing import Any

from ...log.reader import Log
from ...log.report import MEANINGS, Report
from ...protocol.causality import Causality, ticks_of
from ...protocol.messages import as_text
from ...protocol.records.base import Event
from ..transcript import Row, Transcript

_SCRIPTS = ("model.js", "diagram.js", "panels.js", "main.js")
_NAMELESS = "(unnamed)"


def page(log: Log, report: Report) -> str:
    assets = files(__name__)
    script = "\n".join((assets / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return Template((assets / "page.html").read_text(encoding="utf-8")).substitute(
        style=(assets / "style.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
        # Without a "<", no text can end the element that holds it.
        data=json.dumps(_data(log, report), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _data(log: Log, report: Report) -> dict[str, Any]:
    transcript = Transcript(log, report.findings)
    row_numbers = {id(row): number for number, row in enumerate(transcript.rows)}
    drawn = ticks_of(log.events)
    causality = Causality(drawn, log.shows_every_delivery)
    numbers = {event.seq: number for number, event in enumerate(drawn)}
    lanes = {name: number for number, name in enumerate(dict.fromkeys(e.agent or _NAMELESS for e in drawn))}

    def row_number(seq: int) -> int:
        return row_numbers.get(id(transcript.row_of.get(seq)), -1)

    def point(event: Event) -> list[Any]:
        causes = [numbers[seq] for seq in causality.causes_of(event.seq)]
        row = transcript.row_of.get(event.seq)
        altered = row and event.kind == "receive" and causes and event.message is not drawn[causes[0]].message
        lane, shown = (
            lanes[event.agent or _NAMELESS],
            as_text((event.message or {}).get("content")) if altered else None,
        )
        return [
            event.seq,
            lane,
            event.kind,
            event.clock,
            None if "stand_in" in event.details else event.peer,
            event.label,
            causes,
            row_number(event.seq),
            shown,
        ]

    return {
        "title": " + ".join(PurePath(part.source).name for part in log.parts),
        "summary": report.summary(),
        "ok": report.ok,
        "integrity": report.integrity,
        "meaning": MEANINGS[report.integrity],
        "notes": report.notes,
        "complete": log.shows_every_delivery,
        "lanes": list(lanes),
        "events": [point(event) for event in drawn],
        "rows": [_row(row, numbers.get(row.event.seq, -1), row_number) for row in transcript.rows],
        "findings": [
            found.model_dump(include={"code", "severity", "message", "line", "refused"})
            | {
                "event": next((numbers[seq] for seq in reversed(found.events) if seq in numbers), -1),
                "row": max(map(row_number, found.events), default=-1),
            }
            for found in log.placed(report.findings)
        ],
    }


def _row(row: Row, event: int, row_number: Any) -> dict[str, Any]:
    tools = [
        {
            "call": line.is_call,
            "id": line.call_id,
            "tool": line.tool,
            "text": line.text,
            "partner": row_number(line.partner),
            "repeats": line.repeats,
        }
        for line in row.tools
    ]
    fields = {
        "seq": row.event.seq,
        "kind": row.kind,
        "depth": row.depth,
        "text": row.text,
        "sender": row.sender,
        "to": row.recipients,
        "clock": row.event.clock,
        "origin": row.origin,
        "reply": {
            key: row.reply[key]
            for key in ("function", "position", "rewritten", "withheld")
            if key in row.reply
        },
        "tools": tools,
        "tags": row.tags,
    }
    return {key: value for key, value in fields.items() if value} | {"event": event}


def is_a_page(path: Path) -> bool:
    """Whether the file is an earlier page of ours, which can be made again and so may be replaced."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return b"<title>autogen-lamport</title>" in file.read(1000)
