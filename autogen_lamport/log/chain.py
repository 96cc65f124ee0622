"""The hash chain. Each line ends in the SHA-256 of the hash before it and its own bytes up to there.

This layout is the same in every format version, so that any release can tell a newer log from a
damaged one.
"""

from __future__ import annotations

import re
from binascii import hexlify
from hashlib import sha256
from typing import NamedTuple

from pydantic_core import SchemaSerializer, core_schema

from ..protocol.errors import LamportError
from ..protocol.records import Record

MAX_RECORD_BYTES = 128 * 2**20
GENESIS = b"0" * 64

_OPEN, _CLOSE = b',"hash":"', b'"}'
_SUFFIX_LENGTH = len(_OPEN) + len(GENESIS) + len(_CLOSE)
_SIGNED = re.compile(rb'(.*),"signature":"([0-9a-f]{128})"', re.DOTALL)
_SUFFIX = re.compile(rb',"hash":"([0-9a-f]{64})"\}')
_to_json = SchemaSerializer(core_schema.dict_schema(core_schema.str_schema())).to_json


def link(record: Record, previous: bytes, line_end: bytes = b"") -> tuple[bytes, bytes]:
    """The record's line and its hash."""
    content = _to_json(record)[:-1]
    digest = hexlify(sha256(previous + content).digest())
    return b"".join((content, _OPEN, digest, _CLOSE, line_end)), digest


def follows(line: bytes, previous: bytes) -> bytes | None:
    """The line's hash if the line continues the chain, else None."""
    digest = hexlify(sha256(previous + line[:-_SUFFIX_LENGTH]).digest())
    return digest if line.endswith(_OPEN + digest + _CLOSE) else None


def claimed_hash(line: bytes) -> bytes | None:
    match = _SUFFIX.fullmatch(line[-_SUFFIX_LENGTH:])
    return match[1] if match else None


def signed_part(seal_line: bytes, previous: bytes) -> tuple[str, bytes] | None:
    """A seal's signature, and what it must be over: the hash that the line would have without it."""
    match = _SIGNED.fullmatch(seal_line[:-_SUFFIX_LENGTH])
    return (match[2].decode(), sha256(previous + match[1]).hexdigest().encode()) if match else None


class Checkpoint(NamedTuple):
    """A record's number and hash, which pin that record and all before it."""

    seq: int
    hash: bytes

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash.decode()}"

    @classmethod
    def parse(cls, text: object) -> Checkpoint:
        match = re.fullmatch(r"([1-9][0-9]{0,15}):([0-9a-f]{64})", str(text).strip().lower())
        if not match:
            raise LamportError(
                f"{str(text)[:100]!r} is not a checkpoint: give the whole NUMBER:HASH "
                "that `run.checkpoint` or `autogen-lamport check` gave"
            )
        return cls(int(match[1]), match[2].encode())
