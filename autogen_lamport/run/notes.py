"""What an agent's memories add to one request to its model. No history ever holds it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from .host import Seat
from .scope import scope_in
from .threads import in_a_thread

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
    said = list(map(read, messages))
    users = [at for at, (role, _) in enumerate(said) if role == "user"]
    others = (at for at, (role, _) in enumerate(said) if role not in ("system", "developer"))
    place = users[-1] if users else next(others, len(said))
    # An agent that has begun the chat may have said all that tells of the task.
    queries = [
        *(said[at][1] for at in reversed(users)),
        *(text for role, text in said if role == "assistant"),
    ]
    known = "\n".join(text for _, text in said)
    text = "\n\n".join(filter(None, [note(queries, known) for note in list(seat.notes.values())]))
    return [*messages[:place], write(text), *messages[place:]] if text else messages


async def a_with_notes(
    seat: Seat, messages: Sequence[T], read: Callable[[T], tuple[object, str]], write: Callable[[str], T]
) -> Sequence[T]:
    """A memory's store may block."""
    if not takes_notes(seat):
        return messages
    await scope_in(seat.host).pace(seat)
    noted: Sequence[T] = await in_a_thread(lambda: with_notes(seat, messages, read, write))
    return noted
