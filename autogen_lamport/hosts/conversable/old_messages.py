"""The wrappers on a manager's `resume`, by which a program gives a group its earlier messages."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from ...protocol.errors import LamportError
from ..port import scope_in, set_to
from .chats import host_for, join
from .internals import Agent
from .member import ConversableHost, member_of
from .sending import RESTORED


def resume(original: Callable[..., Any], manager: Agent, /, messages: Any, *args: Any, **kwargs: Any) -> Any:
    host = host_for(manager, manager)
    if host is None:
        return original(messages, *args, **kwargs)
    with _restoring(host, manager):
        return _note_opener(host, original(_accepted(host, manager, messages), *args, **kwargs))


async def a_resume(
    original: Callable[..., Any], manager: Agent, /, messages: Any, *args: Any, **kwargs: Any
) -> Any:
    host = host_for(manager, manager)
    if host is None:
        return await original(messages, *args, **kwargs)
    with _restoring(host, manager):
        return _note_opener(host, await original(_accepted(host, manager, messages), *args, **kwargs))


def _accepted(host: Any, manager: Agent, messages: Any) -> Any:
    """With the names of now. The host would refuse them only after clearing what the log has restored."""
    names = host.names_now()
    given = manager.messages_from_string(messages) if names and isinstance(messages, str) else messages
    if not (names and isinstance(given, list) and all(isinstance(one, dict) for one in given)):
        return messages
    given = [one | {"name": names[one["name"]]} if _is_by(one, names) else one for one in given]
    manager._valid_resume_messages(given)
    return given


def validate(original: Callable[..., Any], manager: Agent, /, messages: Any) -> Any:
    """One that has left the group may have spoken, but not last, since that one opens the next chat."""
    member = member_of(manager) if RESTORED.get() else None
    names = member.host.names_now() if member else {}
    return original([one for one in messages[:-1] if not _is_by(one, names)] + messages[-1:])


def _is_by(message: dict[str, Any], names: dict[str, str]) -> bool:
    return isinstance(name := message.get("name"), str) and name in names


@contextmanager
def _restoring(host: Any, manager: Agent) -> Iterator[None]:
    join(host, manager)
    scope = scope_in(host)
    with scope.outermost(), set_to(RESTORED, cast(Any, [None])), scope.inner():
        yield
        return
    raise LamportError(
        f"the recorded process died while {manager.name} was being given its messages: "
        "catch this error, and go on as the next process did"
    )


def _note_opener(host: ConversableHost, result: Any) -> Any:
    """The last old message is returned, for the user to open the next chat with."""
    host.restored_opener = result[1]
    return result
