"""Tells a log, however damaged, from a file that never was one."""

from __future__ import annotations

import re

from ..protocol.errors import LogError
from ..protocol.records import FORMAT

_CHAIN_FIELD = re.compile(rb'"hash":\s*"[0-9a-f]{64}"')
_FORMAT_FIELD = re.compile(rb'"format":\s*"autogen-lamport"')
_HEADER_START = b'{"seq":1,"kind":"header"'


class NotALog(LogError):
    """It may yet be something that can be imported."""

    def __init__(self, source: object) -> None:
        super().__init__(f"{source} is not an {FORMAT} log: it has no header and no chained record")


def starts_a_header(line: bytes) -> bool:
    return line.startswith(_HEADER_START) or _HEADER_START.startswith(line)


def holds_chain_record(text: bytes) -> bool:
    is_record = b'"seq"' in text and b'"kind"' in text
    return is_record and bool(_CHAIN_FIELD.search(text) or _FORMAT_FIELD.search(text))
