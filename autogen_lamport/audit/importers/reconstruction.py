"""What an importer found, as the lines of a log that is marked as reconstructed."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from ...log.bodies import BodyWriter
from ...log.chain import GENESIS
from ...log.masks import Masks
from ...log.v2 import lines_of
from ...protocol.messages import split
from ...protocol.records.base import FORMAT, VERSION, Record
from ...protocol.stamps import next_clock
from ...protocol.values import safe_name
from ...version import __version__
from .found import Found, Said


def reconstruct(found: Found, source: str) -> list[bytes]:
    log = _Builder()
    for number, said in enumerate(found.said, 1):
        log.add_said(said, number)
    for event in found.events:
        log.add(**event)
    log.add("seal")
    # The same file gives the same log, and two files give two runs.
    run_id = sha256(ascii(log.records).encode()).hexdigest()[:12]
    header = {
        **{"seq": 1, "kind": "header", "time": 0, "format": FORMAT, "version": VERSION, "run_id": run_id},
        **{"writer": f"{FORMAT} {__version__}", "host": None, "host_version": None, "options": {}},
        **{"redacted": False, "metadata": None},
        "reconstructed": {"format": found.format, "source": safe_name(source), "skipped": found.skipped}
        | ({"logger_errors": found.logger_errors} if found.logger_errors else {})
        | ({"mostly_skipped": True} if found.is_mostly_skipped else {})
        | ({"unread": safe_name(unread)} if (unread := found.unread or found.pickled) else {}),
    }
    head, lines = GENESIS, []
    for record in (header, *log.records):
        data, head = lines_of(record, head, salt=bytes)  # no salt: an import is made anew, and never erased
        lines += [line + b"\n" for line in data.split(b"\n")[:-1]]
    return lines


class _Builder:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self._bodies = BodyWriter(Masks(None))
        self._clocks: dict[str, int] = {}

    def add(self, kind: str, time: float = 0, **fields: Any) -> None:
        fields = {key: safe_name(value) if isinstance(value, str) else value for key, value in fields.items()}
        for name in (fields.get("agent"), fields.get("peer")):
            if name is not None and name not in self._clocks:
                self._clocks[name] = 0
                self.add("agent", agent=name, name=name, type="name")
        record = {"seq": len(self.records) + 2, "kind": kind, "time": time, **fields}
        if self._bodies.unwritten:
            record["bodies"] = self._bodies.unwritten
            self._bodies.written_up_to(int(next(reversed(record["bodies"]))))
        self.records.append(record)

    def add_said(self, said: Said, number: int) -> None:
        body, envelope = split(said.message)
        place = {key: value for key, value in (("chat_id", said.chat), ("source_line", said.line)) if value}
        fields: Record = {
            "body": self._bodies.store(body),
            **envelope,
            "thread": said.thread,
            "number": said.number or number,
        }
        optional = {"relay": said.relay, "aside": said.aside, "rules": said.rules}
        fields |= {key: value for key, value in optional.items() if value}
        if said.sender is None or said.recipient is None:  # no delivery is known, and so no clock
            self.add(
                "message", said.time, **({"agent": said.sender} if said.sender else {}), **fields, **place
            )
            return
        sender, recipient, identity = safe_name(said.sender), safe_name(said.recipient), f"m{number}"
        stamp = next_clock(self._clocks.get(sender, 0))
        self.add(
            "send",
            said.time,
            agent=sender,
            clock=stamp,
            peer=recipient,
            message_id=identity,
            **fields,
            **place,
        )
        self._clocks[sender] = stamp
        clock = self._clocks[recipient] = next_clock(self._clocks[recipient], stamp)
        self.add(
            "receive",
            said.time,
            agent=recipient,
            clock=clock,
            peer=sender,
            message_id=identity,
            stamp=stamp,
            **place,
        )
