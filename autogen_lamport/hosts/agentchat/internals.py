"""What this adapter reads from the private attributes of agents, teams and clients."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from autogen_agentchat.base import ChatAgent, Team
from autogen_core.models import ChatCompletionClient

from ...protocol.errors import UnsupportedHost
from ..shared.secrets import secrets_in, secrets_of_a_server

# No public hook shows who receives what, or lets a team be ended between two speakers.
_OF_A_TEAM = ("_participants", "_runtime", "_team_id", "_group_chat_manager_topic_type", "_initialized")


def everyone_in(runner: Any, holder: Any = None) -> list[tuple[Any, Any]]:
    """It and all that it holds, each with its holder. Nothing if it is no agent or team."""
    if not isinstance(runner, (ChatAgent, Team)):
        return []
    return [(runner, holder), *(each for inner in held_by(runner) for each in everyone_in(inner, runner))]


def held_by(runner: Any) -> Iterator[Any]:
    held = [
        *getattr(runner, "_participants", ()),
        getattr(runner, "_team", None),
        getattr(runner, "_wrapped_agent", None),
    ]
    held += tools_of(runner)
    return (inner for inner in held if isinstance(inner, (ChatAgent, Team)) and inner is not runner)


def is_part_of(runner: Any, whole: Any) -> bool:
    return any(runner is held for held in held_by(whole)) and all(runner is not t for t in tools_of(whole))


def kept_by(runner: Any) -> list[Any]:
    """The agents and teams in its attributes that the host knows nothing of."""
    if type(runner).__module__.startswith("autogen_agentchat"):
        return []
    values = [
        each
        for value in list(vars(runner).values())
        for each in (
            value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        )
    ]
    known = {id(held) for held in (runner, *held_by(runner))}
    return [value for value in values if isinstance(value, (ChatAgent, Team)) and id(value) not in known]


def client_of(runner: Any) -> Any:
    return getattr(runner, "_model_client", None)


def clients_of(client: Any) -> list[Any]:
    """It, and those that it wraps, as a cache does."""
    clients = [] if client is None else [client]
    for outer in clients:
        parts = getattr(outer, "__dict__", {}).values()
        clients += [part for part in parts if isinstance(part, ChatCompletionClient) and part not in clients]
    return clients


def note_tools(clients: list[Any], tools: Any) -> None:
    """As Anthropic's client would have. It sends them again with a request that has results and no tools."""
    for client in clients if tools else ():
        if hasattr(client, "_last_used_tools"):
            module = import_module("autogen_ext.models.anthropic._anthropic_client")
            client._last_used_tools = module.convert_tools(tools)


def _benches_of(runner: Any) -> list[Any]:
    benches = getattr(runner, "_workbench", None)
    return benches if isinstance(benches, list) else []


def _tools_on(benches: list[Any]) -> list[Any]:
    return [tool for bench in benches for tool in getattr(bench, "_tools", ())]


def tools_of(runner: Any) -> list[Any]:
    """The agents and teams that it has as tools."""
    return [getattr(tool, "_task_runner", None) for tool in _tools_on(_benches_of(runner))]


def require_attachable(runner: Any) -> None:
    if isinstance(runner, Team) and not all(hasattr(runner, name) for name in _OF_A_TEAM):
        raise UnsupportedHost(f"this {type(runner).__name__} is no BaseGroupChat: attach its agents instead")


def secrets_of(runner: Any) -> Iterator[str]:
    """A custom agent keeps its client under a name of its own."""
    for value in list(vars(runner).values()):
        for client in clients_of(value) if hasattr(type(value), "create") else ():
            yield from secrets_of_client(client)
    benches = _benches_of(runner)
    for holder in (*benches, *_tools_on(benches)):  # of an MCP server
        yield from secrets_of_a_server(getattr(holder, "_server_params", None))


def secrets_of_client(client: Any) -> Iterator[str]:
    """Its SDK may have taken the key from the environment."""
    key = getattr(getattr(client, "_client", None), "api_key", None)
    yield from secrets_in(getattr(client, "_raw_config", None))
    yield from [key] if isinstance(key, str) else ()
