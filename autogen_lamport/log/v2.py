"""How format 2 lays records out in lines.

Each body has a salted line of its own, outside the chain, so that it can be erased; its record holds that
line's hash. The sends and receives of a broadcast share one line.
"""

from __future__ import annotations

import os
from binascii import hexlify
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256

from ..protocol.messages import NO_TOOLS, tool_parts
from ..protocol.records.base import Record
from ..protocol.records.kinds import KINDS
from ..protocol.stamps import next_clock
from .chain import MAX_RECORD_BYTES, as_json, link, too_large
from .signing import Signer

SALT_BYTES = 16
_BODY_LINE = b'{"body":%b,"salt":"%b","value":%b}'
_OF_THE_LINE = ("others", "clocks", "bodies", "outlines")


def lines_of(
    record: Record, previous: bytes, signer: Signer | None = None, salt: Callable[[int], bytes] = os.urandom
) -> tuple[bytes, bytes]:
    """The lines of its new bodies and its own, and its hash."""
    lines = []
    if "bodies" in record:
        hashes, outlines = {}, {}
        for number, body in record["bodies"].items():
            lines.append(_BODY_LINE % (number.encode(), hexlify(salt(SALT_BYTES)), as_json(body)))
            hashes[number] = sha256(lines[-1]).hexdigest()
            if outlined := outline_of(body):
                outlines[number] = outlined
        record = record | {"bodies": hashes}
        if outlines:
            record["outlines"] = outlines
    if signer and KINDS[record["kind"]].is_signed:
        record = record | {"signature": signer.sign(link(record, previous)[1])}
    line, head = link(record, previous, b"\n")
    if len(line) > MAX_RECORD_BYTES + 1:
        raise too_large(len(line))
    return b"\n".join([*lines, line]) if lines else line, head


def outline_of(body: Record) -> Record:
    """The IDs and tools' names in a body. They are chained, for the rules to judge once it is erased."""
    if (parts := tool_parts(body)) is NO_TOOLS and "tool_call_id" not in body:
        return {}
    calls = [{"id": key.id, "function": {"name": tool}} for key, tool in parts.calls if not key.legacy]
    results = [
        {"role": "function", "name": key.id} if key.legacy else {"tool_call_id": key.id}
        for key in parts.results
    ]
    legacy = next(({"name": tool} for key, tool in parts.calls if key.legacy), None)
    answered = body.get("tool_call_id") if isinstance(body.get("tool_call_id"), (str, int)) else None
    outlined = {
        "tool_calls": calls,
        "function_call": legacy,
        "tool_responses": results,
        "tool_call_id": answered,
    }
    return {key: value for key, value in outlined.items() if value}


def as_broadcast(send: Record, others: Sequence[str], clocks: Mapping[str, int] | None) -> Record:
    """With the agents' `clocks`, each send is followed by its receive."""
    line = send | {"kind": "broadcast", "others": list(others)}
    if clocks is not None:
        peers = enumerate([send["peer"], *others], send["clock"])
        line["clocks"] = [next_clock(clocks.get(peer, 0), stamp) for stamp, peer in peers]
    return line


def records_in(broadcast: Record) -> list[Record]:
    """Those that the line stands for, if nothing cuts it short."""
    send: Record = broadcast | {"kind": "send"}
    for key in _OF_THE_LINE:
        send.pop(key, None)
    place: Record = {key: send[key] for key in ("time", "chat_id", "within", "hash") if key in send}
    seq, clock, sender = send["seq"], send["clock"], send["agent"]
    run, clocks, records = send["message_id"].rpartition("-")[0], iter(broadcast.get("clocks", ())), []
    for peer in (send["peer"], *broadcast["others"]):
        identity = f"{run}-{seq}"
        records.append({**send, "seq": seq, "clock": clock, "peer": peer, "message_id": identity})
        if received_at := next(clocks, None):
            seq += 1
            records.append(
                {
                    "seq": seq,
                    "kind": "receive",
                    "agent": peer,
                    "clock": received_at,
                    "peer": sender,
                    "message_id": identity,
                    "stamp": clock,
                    **place,
                }
            )
        seq, clock = seq + 1, clock + 1
    if "bodies" in broadcast:
        records[0]["bodies"] = broadcast["bodies"]
    return records
