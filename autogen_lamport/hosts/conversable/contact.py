"""Wrappers on the host's class that attach a stranger as it sends to, or hears from, an attached agent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..port import is_stand_in
from .internals import Agent
from .member import member_of


def on_first_contact(tap: Callable[..., Any], peer_argument: str) -> Callable[..., Any]:
    """The stranger's own taps come too late for this call, so `tap` is applied here."""

    def around(original: Callable[..., Any], agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
        is_a_stranger = member_of(agent) is None and not is_stand_in(agent)
        known = member_of(args[1] if args[1:] else kwargs.get(peer_argument)) if is_a_stranger else None
        member = known.host.attach(agent) if known else None
        return tap(member, original, *args, **kwargs) if member else original(*args, **kwargs)

    return around
