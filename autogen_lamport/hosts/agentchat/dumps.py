"""The host's messages as plain data, without dumping one again for each request and each saved state."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from autogen_core import Image

from ...protocol.lists import same, snapshot
from ...protocol.messages import Message
from ..port import Growing

_FOR_THE_LOG = ContextVar("autogen_lamport_dumping", default=False)
_ENCODED: weakref.WeakKeyDictionary[Any, tuple[Any, str]] = weakref.WeakKeyDictionary()


def dumped(dump: Callable[[Any], Message], message: Any) -> Message:
    try:
        _FOR_THE_LOG.set(True)
        return dump(message)
    finally:
        _FOR_THE_LOG.set(False)


def to_base64(original: Callable[[], str], image: Any, /) -> str:
    """The host encodes a PNG anew each time. The log's own dumps do so once."""
    if not _FOR_THE_LOG.get():
        return original()
    picture, encoded = _ENCODED.get(image, (None, ""))
    if picture is not image.image:
        _ENCODED[image] = image.image, (encoded := original())
    return encoded


class Dumps:
    """Follows one list of messages, which mostly grows."""

    def __init__(self, dump: Callable[[Any], Message]) -> None:
        self._dump = dump
        self._fields: list[Any] = []  # copies, which show an edit in place
        self._dumps: list[Message] = []

    def __len__(self) -> int:
        return len(self._dumps)

    def of(self, messages: Sequence[Any], fresh: dict[int, Any], only_grows: bool = False) -> Growing:
        """`fresh` has what other lists have just made of their new messages."""
        fields, dumps, self._fields, self._dumps = self._fields, self._dumps, [], []  # for Ctrl-C
        start = max(len(fields) - 1, 0) if only_grows else 0
        if not same(list(map(vars, messages[start : len(fields)])), fields[start:]):
            fields, dumps = [], []
        known = len(fields)
        for message in messages[known:]:
            if id(message) not in fresh:
                copies = {name: _copy_of(value) for name, value in vars(message).items()}
                fresh[id(message)] = dumped(self._dump, message), copies
            dumps.append(fresh[id(message)][0])
            fields.append(fresh[id(message)][1])
        self._fields, self._dumps = fields, dumps
        result = Growing(dumps)
        result.known = known
        return result


def _copy_of(value: Any) -> Any:
    """An image equals only itself."""
    if value is None or isinstance(value, (str, datetime)):
        return value
    if isinstance(value, list):
        return [part if isinstance(part, Image) else copy.copy(part) for part in value]
    return snapshot(value) if isinstance(value, dict) else copy.copy(value)
