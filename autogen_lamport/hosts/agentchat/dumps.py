"""The host's messages as plain data. An image is encoded only once."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from autogen_core import Image

from ...protocol.lists import snapshot
from ...protocol.messages import Message
from ..shared.dumps import StateDumps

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


def follower(dump: Callable[[Any], Message]) -> StateDumps:
    def read(message: Any) -> tuple[Message, dict[str, Any]]:
        return dumped(dump, message), {name: _copy_of(value) for name, value in vars(message).items()}

    return StateDumps(read, vars)


def _copy_of(value: Any) -> Any:
    """An image equals only itself."""
    if value is None or isinstance(value, (str, datetime)):
        return value
    if isinstance(value, list):
        return [part if isinstance(part, Image) else copy.copy(part) for part in value]
    return snapshot(value) if isinstance(value, dict) else copy.copy(value)
