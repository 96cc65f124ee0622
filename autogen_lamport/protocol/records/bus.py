"""The records of a message bus, besides its sends and receives."""

from .base import OPTIONAL, Act, Body, Bookkeeping, Count, Event, Flag, Id, Name, Volatile
from .calls import MayFail


class EndpointOpened(Bookkeeping, tag="endpoint"):
    """This run takes the bus messages for `agent`."""

    agent: Name
    capabilities: dict[Name, list[Name]] = OPTIONAL


class Handled(MayFail, tag="handled"):
    """A handler has ended. For a request, the send of the reply says so."""

    message_id: Id
    body: Body = OPTIONAL


class AboutAHandler(Act, kw_only=True):
    row = "bus"

    message_id: Id


class Abandoned(AboutAHandler, tag="abandoned"):
    @classmethod
    def describe(cls, event: Event) -> str:
        return f"was still handling {event.message_id} when the bus closed"


class Rerun(AboutAHandler, tag="rerun"):
    @classmethod
    def describe(cls, event: Event) -> str:
        return f"handles {event.message_id} again, since its handler had not ended"


class Drop(Act, tag="drop"):
    """A message goes no further. Without an ID it was never sent; if `unsure`, it may yet arrive."""

    row = "bus"

    peer: Name | None
    topic: Name
    why: Id
    message_id: Id = OPTIONAL
    unsure: Flag = OPTIONAL
    body: Body = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        details, to = event.details, f" to {event.peer}" if event.peer else ""
        fate = "may have lost" if details.get("unsure") else "dropped"
        return f'{fate} a message on "{details["topic"]}"{to}: {details["why"]}'


class Timeout(Act, tag="timeout"):
    """One attempt of a request got no reply in time."""

    row = "bus"

    peer: Name
    topic: Name
    message_id: Id
    attempt: Volatile[Count]
    seconds: Volatile[int | float]

    @classmethod
    def describe(cls, event: Event) -> str:
        waited = f"{event.details['seconds']:g} s (attempt {event.details['attempt']})"
        return f'got no reply on "{event.details["topic"]}" from {event.peer} in {waited}'
