"""A file for ShiViz: its pattern, an empty delimiter, and two lines for each event."""

from __future__ import annotations

import json
import re
from collections import Counter

from ...log.reader import Log
from ...protocol.causality import Causality, ticks_of
from ...protocol.errors import LamportError
from ..transcript import one_line

_PATTERN = r"(?<host>\S*) (?<clock>{.*})\n(?<event>.*)"
# ShiViz keeps hosts as the keys of plain objects, which have these already.
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString"}
    | {"valueOf", "__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)
_ODD_IN_A_NAME = re.compile(r"[^\w.#-]")
# What could be taken for a clock, for HTML, or for the end of a line.
_ODD_IN_A_TEXT = re.compile(r"[{}<>\x00-\x1f\x7f-\x9f\u2028\u2029]")


def as_shiviz(log: Log) -> str:
    events = [event for event in ticks_of(log.events) if event.agent is not None]
    if log.events and not events:
        raise LamportError(f"{log.source} names no agent, and ShiViz needs one for each event")
    causality, hosts = Causality(events, complete=False), _hosts(log)
    lines = [_PATTERN, ""]
    for event in events:
        vector = {hosts[agent]: count for agent, count in causality.vector(event.seq).items()}
        peer = f" {'to' if event.kind == 'send' else 'from'} {hosts[event.peer]}" if event.peer else ""
        text = one_line(event, 200)
        lines += [
            f"{hosts[event.agent or '']} {json.dumps(vector, separators=(',', ':'), ensure_ascii=False)}",
            _ODD_IN_A_TEXT.sub(" ", f"{event.kind}{peer}{': ' if text else ''}{text}"),
        ]
    return "\n".join(lines) + "\n"


def _hosts(log: Log) -> dict[str, str]:
    """A name that ShiViz can take stays as it is, and two agents never become one."""
    names = dict.fromkeys(name for e in log.events for name in (e.agent, e.peer) if name is not None)
    plain = {name: _ODD_IN_A_NAME.sub("_", name) or "_" for name in names}
    hosts = {name: name for name in names if plain[name] == name and name not in _INHERITED}
    taken = {*hosts, *_INHERITED}
    clashes: Counter[str] = Counter()
    for name, stem in plain.items():
        if name not in hosts:
            host = stem
            while host in taken:
                clashes[stem] += 1
                host = f"{stem}_{clashes[stem]}"
            taken.add(host)
            hosts[name] = host
    return hosts
