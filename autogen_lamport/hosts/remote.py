"""`serve` and `stand_in`: an agent in one process takes part in a chat in another."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..protocol.errors import LamportError
from . import detect

if TYPE_CHECKING:
    from ..bus import Bus, Endpoint


async def serve(
    bus: Bus, agent: Any, *, can: str | Iterable[str] = (), message_types: Iterable[type] = ()
) -> Endpoint:
    """Attaches the agent to the bus's run, and has it answer its stand-ins until the bus closes.

    Args:
        can: Capabilities to be found by. Each tool that the agent can run is added as `tool:NAME`.
        message_types: For AgentChat, the custom and structured message classes that it may be given.
    """
    generation = None if isinstance(agent, str) else detect.generation_of(agent)
    if generation in (None, "agent_framework"):
        raise LamportError(f"only an AutoGen agent can be served, not {type(agent).__name__}")
    words = [can] if isinstance(can, str) else list(can)
    assert generation
    host = _checked(bus).run._adapters.host(generation)
    endpoint: Endpoint = await _module(generation).serve(bus, host, agent, words, list(message_types))
    return endpoint


async def stand_in(
    bus: Bus, name: str, *, timeout: float = 120, retries: int = 0, message_types: Iterable[type] = ()
) -> Any:
    """An agent for a `GroupChat` or a team, whose replies come from the agent served under this name.

    Args:
        timeout: Seconds to wait for the agent to be served, and then for each of its replies.
        retries: As for `Endpoint.request`. The agent answers once, however often it is asked.
        message_types: For AgentChat, the custom and structured message classes that it may produce.
    """
    from .shared.remote import RemoteAgent

    remote = RemoteAgent(_checked(bus), name, timeout, retries)
    installed = detect.installed()
    await remote.look_up(remote.host(installed[0]))
    if remote.generation not in installed:
        raise LamportError(
            f'"{name}" is served by another generation of AutoGen, which is not installed here'
        )
    return _module(remote.generation).stand_in(remote, list(message_types))


def _checked(bus: Bus) -> Bus:
    from ..bus import Bus

    if not isinstance(bus, Bus):
        raise LamportError(f"expected a Bus, not {type(bus).__name__}")
    bus._station.require_open()
    return bus


def _module(generation: Any) -> Any:
    detect.host_of(generation)
    return importlib.import_module(f".{generation}.remote", __package__)
