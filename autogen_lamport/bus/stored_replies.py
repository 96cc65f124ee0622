"""The latest replies, which answer a repeated request without its handler."""

from __future__ import annotations

import time
from collections import OrderedDict

from ..protocol.rules.traffic import MOST_STORED_REPLIES
from .envelope import Parcel

_MOST_STORED_BYTES = 64 * 2**20


class StoredReplies:
    def __init__(self, window: float) -> None:
        self._window = window
        self._replies: OrderedDict[str, tuple[float, Parcel]] = OrderedDict()
        self._bytes = 0

    def add(self, reply: Parcel) -> None:
        if replaced := self._replies.pop(reply.header["answers"], None):
            self._bytes -= len(replaced[1].data)
        self._replies[reply.header["answers"]] = time.monotonic() + self._window, reply
        self._bytes += len(reply.data)
        self._forget()

    def get(self, request_id: str) -> Parcel | None:
        self._forget()
        return self._replies[request_id][1] if request_id in self._replies else None

    def _forget(self) -> None:
        replies, now = self._replies, time.monotonic()
        while replies and (
            len(replies) > MOST_STORED_REPLIES
            or self._bytes > _MOST_STORED_BYTES
            or next(iter(replies.values()))[0] < now
        ):
            self._bytes -= len(replies.popitem(last=False)[1][1].data)
