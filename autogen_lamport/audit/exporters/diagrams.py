"""Mermaid and ShiViz."""

from __future__ import annotations

import json
import re

from ...log.reader import Log
from ...protocol.causality import Causality
from ...protocol.diagram_text import mermaid_text
from ...protocol.errors import LamportError
from ..steps import ROW_KINDS
from ..transcript import Transcript, one_line

_SHIVIZ_PATTERN = r"(?<host>\S*) (?<clock>{.*})\n(?<event>.*)"
_NAMELESS = "unknown"


def as_mermaid(log: Log) -> str:
    """A sequence diagram with an arrow for each delivery. A broadcast's copies are dotted."""
    aliases: dict[str, str] = {}

    def alias(agent: str | None) -> str:
        return aliases.setdefault(agent or _NAMELESS, f"P{len(aliases)}")

    transcript, lines = Transcript(log), []
    for event in log.events:
        row = transcript.row_of.get(event.seq)
        text = mermaid_text(f"{f'[{event.clock}] ' if event.clock else ''}{one_line(event, 80)}")
        if event.kind == "send" and event.peer is not None:
            arrow = "-->>" if event.details.get("relay") else "->>"
            lines.append(f"{alias(event.agent)}{arrow}{alias(event.peer)}: {text}")
        elif event.kind == "receive" and row and (row.event is event or row.event.peer is None):
            lines.append(f"{alias(event.peer)}->>{alias(event.agent)}: {text}")
        elif event.kind == "refusal":
            sender, recipient = event.details["sender"], event.details["recipient"]
            lines.append(f"{alias(sender)}-x{alias(recipient or sender)}: {text}")
        elif (
            row
            and row.event is event
            and row.kind in ("message", "note", "stop", *ROW_KINDS.values())
            and (row.sender or row.kind == "message")
        ):
            lines.append(f"Note over {alias(row.sender)}: {text}")
    participants = [f"participant {short} as {mermaid_text(name)}" for name, short in aliases.items()]
    return "sequenceDiagram\n" + "".join(f"    {line}\n" for line in participants + lines)


def as_shiviz(log: Log) -> str:
    events = [event for event in log.events if event.agent and (event.clock or event.kind == "message")]
    if log.events and not events:
        raise LamportError(f"{log.source} names no agent, and ShiViz needs one for each event")
    causality, hosts = Causality(events, complete=False), _hosts(log)
    lines = [_SHIVIZ_PATTERN, ""]
    for event in events:
        vector = {hosts[agent]: count for agent, count in causality.vector(event.seq).items()}
        peer = f" {'to' if event.kind == 'send' else 'from'} {hosts[event.peer]}" if event.peer else ""
        text = re.sub(r"[{}<>\x00-\x1f\x7f-\x9f]", " ", one_line(event, 200))
        lines += [
            f"{hosts[event.agent or '']} {json.dumps(vector, separators=(',', ':'), ensure_ascii=False)}"
        ]
        lines += [f"{event.kind}{peer}{': ' if text else ''}{text}"]
    return "\n".join(lines) + "\n"


def _hosts(log: Log) -> dict[str, str]:
    """ShiViz splits a line at white space and braces, and two agents must not become one."""
    hosts: dict[str, str] = {}
    taken: set[str] = set()
    for name in dict.fromkeys(name for event in log.events for name in (event.agent, event.peer) if name):
        host = re.sub(r"[^\w.#-]", "_", name)
        while host in taken:
            host += "_"
        taken.add(host)
        hosts[name] = host
    return hosts
