"""What an agent's memories add to one request to its model. No history ever holds it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from .host import Seat
from .scope import scope_in

T = TypeVar("T")


def takes_notes(seat: Seat) -> bool:
    """Only in its own turn, and not for a call that one of its tools makes."""
    scope = scope_in(seat.host)
    return bool(
        seat.notes and scope.turn and scope.turn.agent is seat.agent and not scope.call and seat.host.is_open
    )


def with_notes(
    seat: Seat, messages: Sequence[T], read: Callable[[T], tuple[object, str]], write: Callable[[str], T]
) -> Sequence[T]:
    """`read` gives a message's role and text, and `write` makes a user's message.

    The note comes just before the last user's message: there it parts no call from its result, and a provider
    can still cache all that came earlier.
    """
    if not takes_notes(seat) or scope_in(seat.host).cancel_if_stopped("recall", seat):
        return messages
    roles = (at for at in reversed(range(len(messages))) if read(messages[at])[0] == "user")
    first = (at for at, message in enumerate(messages) if read(message)[0] not in ("system", "developer"))
    if (place := next(roles, None)) is None:
        place = next(first, len(messages))
    known = "\n".join(read(message)[1] for message in messages[place:])
    notes = []
    for note in list(seat.notes.values()):
        said = map(read, (*messages[place : place + 1], *reversed(messages[:place])))
        notes.append(note((text for role, text in said if role == "user"), known))
    text = "\n\n".join(filter(None, notes))
    return [*messages[:place], write(text), *messages[place:]] if text else messages
