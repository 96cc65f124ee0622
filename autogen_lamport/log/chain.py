"""The hash chain. Each line ends in the SHA-256 of the hash before it and its own bytes up to there.

This layout is the same in every format version, so that any release can tell a newer log from a
damaged one.
"""

from __future__ import annotations

import re
from binascii import hexlify
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ..protocol.errors import LamportError, LogError
from ..protocol.records.base import Record
from ..protocol.values import encode

MAX_RECORD_BYTES = 128 * 2**20
GENESIS = b"0" * 64

_OPEN, _CLOSE = b',"hash":"', b'"}'
_SUFFIX_LENGTH = len(_OPEN) + len(GENESIS) + len(_CLOSE)
_SIGNED = re.compile(rb'(.*),"signature":"([0-9a-f]{128})"', re.DOTALL)
_SUFFIX = re.compile(rb',"hash":"([0-9a-f]{64})"\}')
as_json = msgspec.json.Encoder(enc_hook=encode).encode  # the hook takes subclasses of str, int and float


def link(record: Record, previous: bytes, line_end: bytes = b"") -> tuple[bytes, bytes]:
    """The record's line and its hash."""
    content = as_json(record)[:-1]
    digest = hexlify(sha256(previous + content).digest())
    return b"".join((content, _OPEN, digest, _CLOSE, line_end)), digest


def follows(line: bytes, previous: bytes) -> bytes | None:
    """The line's hash if the line continues the chain, else None."""
    digest = hexlify(sha256(previous + line[:-_SUFFIX_LENGTH]).digest())
    return digest if line.endswith(_OPEN + digest + _CLOSE) else None


def claimed_hash(line: bytes) -> bytes | None:
    match = _SUFFIX.fullmatch(line[-_SUFFIX_LENGTH:])
    return match[1] if match else None


def signed_part(line: bytes, previous: bytes) -> tuple[str, bytes] | None:
    """A record's signature, and what it must be over: the hash that the line would have without it."""
    match = _SIGNED.fullmatch(line[:-_SUFFIX_LENGTH])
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


def too_large(size: int) -> LogError:
    return LogError(
        f"a record of {size / 2**20:.0f} MiB is past the log's limit of {MAX_RECORD_BYTES // 2**20} MiB: "
        "send a reference to the data, or shorten it with `redact`"
    )
