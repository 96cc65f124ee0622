"""The records of a message bus, besides its sends and receives."""

from typing import Literal

from pydantic import with_config
from typing_extensions import NotRequired, TypedDict

from .record_parts import STRICT, AnyRecord, Count
from .work_records import Act


@with_config(STRICT)
class OnTheBus(TypedDict):
    """`bus` is request, reply, publish or broadcast. A reply `answers` a request, perhaps with an `error`."""

    bus: NotRequired[str]
    topic: NotRequired[str]
    answers: NotRequired[str]
    error: NotRequired[str]


class EndpointOpened(AnyRecord):
    """This run takes the bus messages for `agent`."""

    kind: Literal["endpoint"]
    agent: str
    capabilities: NotRequired[dict[str, list[str]]]


class Handling(Act):
    """A handler has ended, is cut off by the bus's closing, or runs again. The body is the `error`'s text.

    For a request, the send of the reply says that its handler has ended.
    """

    kind: Literal["handled", "abandoned", "rerun"]
    message_id: str
    error: NotRequired[str]
    body: NotRequired[Count]


class Drop(Act):
    """A message goes no further. Without an ID it was never sent; if `unsure`, it may yet arrive."""

    kind: Literal["drop"]
    peer: str | None
    topic: str
    why: str
    message_id: NotRequired[str]
    unsure: NotRequired[bool]
    body: NotRequired[Count]


class Timeout(Act):
    """One attempt of a request got no reply in time."""

    kind: Literal["timeout"]
    peer: str
    topic: str
    message_id: str
    attempt: Count
    seconds: int | float
