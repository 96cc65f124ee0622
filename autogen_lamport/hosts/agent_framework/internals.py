"""What this adapter takes from the host: who holds whom, and what each is called."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from agent_framework import (
    AgentExecutor,
    AgentExecutorRequest,
    BaseAgent,
    Executor,
    FanInEdgeGroup,
    FunctionalWorkflow,
    FunctionExecutor,
    Workflow,
)

from ...protocol.errors import UnsupportedHost
from ..shared.secrets import secrets_in, secrets_of_a_server

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OF_A_BUILDER = re.compile(f"WorkflowBuilder-{UUID.pattern}")
_OF_AN_MCP_SERVER = ("env", "args", "url", "_static_headers")


def party_of(executor: Any) -> Any:
    """An executor that only holds an agent has no timeline beside that agent's."""
    return executor.agent if isinstance(executor, AgentExecutor) else executor


def is_an_orchestrator(executor: Any) -> bool:
    """One of the host's own, or derived from that."""
    return any(kind.__name__ == "BaseGroupChatOrchestrator" for kind in type(executor).__mro__)


def is_the_programs(party: Any) -> bool:
    """An executor whose handlers the user wrote."""
    is_the_hosts = type(party).__module__.startswith("agent_framework") or is_an_orchestrator(party)
    return isinstance(party, FunctionExecutor) or (isinstance(party, Executor) and not is_the_hosts)


def only_collects(executor: Any, message: Any) -> bool:
    """A listener does, and the orchestrator that shows a function its "immutable" state. No subclass."""
    data: Any = getattr(message, "data", None)
    if (kind := type(executor)) is AgentExecutor:
        return type(data) is AgentExecutorRequest and not data.should_respond
    return kind.__name__ == "GroupChatOrchestrator" and kind.__module__.startswith("agent_framework")


def hands_off(executor: Any) -> bool:
    return isinstance(executor, AgentExecutor) and hasattr(executor, "_handoff_targets")


def forget_handoffs(executor: Any) -> None:
    """Those of a turn that was cut off. No checkpoint has them, and the host drops one made twice."""
    if middleware := getattr(executor, "_auto_handoff_middleware", None):
        middleware.consume_invoked_handoffs()


def end_magentics_task(executor: Any) -> None:
    """The host makes that orchestrator for a single one, and so never resets its count of rounds."""
    if is_an_orchestrator(executor) and hasattr(executor, "_magentic_context"):
        executor._terminated, executor._round_index = False, 0


def tools_of(agent: Any) -> list[Any]:
    return list((getattr(agent, "default_options", None) or {}).get("tools") or ())


def agent_behind(tool: Any) -> Any:
    return getattr(tool, "_wrapped_agent", None)


def parts_of(holder: Any) -> list[Any]:
    if isinstance(holder, Workflow):
        return list(map(party_of, holder.get_executors_list()))
    return [inner] if isinstance(inner := getattr(holder, "workflow", None), Workflow) else []


def fan_ins_of(workflow: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each by the IDs of its sources and its target."""
    for edges in workflow._runner._edge_runners:
        if isinstance(group := edges._edge_group, FanInEdgeGroup):
            yield (*group.source_executor_ids, *group.target_executor_ids), edges


def everyone_in(given: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, FunctionalWorkflow):
        raise UnsupportedHost("a function has no executors to attach: give its `as_agent()`, or its agents")
    if not (isinstance(given, (Workflow, BaseAgent, Executor)) or hasattr(given, "create_session")):
        return []
    found = {id(given): (given, None)}
    waiting = [given]
    for holder in waiting:
        for part in (*parts_of(holder), *filter(None, map(agent_behind, tools_of(holder)))):
            if id(part) not in found:
                found[id(part)] = part, holder
                waiting.append(part)
    return list(found.values())


def own_name(party: Any) -> str:
    """What has no name gets a random one from the host, which no replay would find again."""
    name = party.id if isinstance(party, Executor) else party.name
    if _OF_A_BUILDER.fullmatch(str(name)) or (isinstance(party, Workflow) and not name):
        return "workflow"
    return "agent" if not name or _goes_by_a_nameless_agent(party) else str(name)


def _goes_by_a_nameless_agent(party: Any) -> bool:
    """An orchestrator or a reviewer of the host's takes that one's ID."""
    if not isinstance(party, Executor) or is_the_programs(party):
        return False
    held = [getattr(party, "_agent", None), *(one for inner in parts_of(party) for one in parts_of(inner))]
    return any(isinstance(one, BaseAgent) and not one.name and one.id == party.id for one in held)


def secrets_of(party: Any) -> Iterator[str]:
    options = getattr(party, "default_options", None) or {}
    yield from secrets_in({key: part for key, part in options.items() if key.startswith("extra_")})
    for server in getattr(party, "mcp_tools", ()):
        yield from secrets_of_a_server({name: getattr(server, name, None) for name in _OF_AN_MCP_SERVER})
    yield from secrets_of_client(getattr(party, "client", None))


def secrets_of_client(client: Any) -> Iterator[str]:
    if sdk := getattr(client, "client", None) or getattr(client, "anthropic_client", None):
        names = {
            "api_key": "api_key",
            "base_url": "base_url",
            "headers": "_custom_headers",
            "query": "_custom_query",
        }
        settings = {key: getattr(sdk, name, None) for key, name in names.items()}
        yield from secrets_in(settings | {"base_url": str(settings["base_url"])})
