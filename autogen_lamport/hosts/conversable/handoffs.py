"""What a tool does in classic's handoff patterns besides returning text: context variables and targets."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from ...protocol.lists import same, snapshot
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import CannotLoad, Outcome, is_json, subclasses
from .internals import CLASSIC, Agent, members_of

_GROUP: Any = importlib.import_module("autogen.agentchat.group") if CLASSIC else None


def context_of(agent: Agent) -> dict[str, Any]:
    variables = getattr(agent, "context_variables", None) if CLASSIC else None
    return dict(snapshot(variables.to_dict())) if variables else {}


def describe(agent: Agent, before: dict[str, Any], content: Any) -> Message:
    """The parts of a tool's outcome that a pattern acts on."""
    if not CLASSIC:
        return {}
    after = context_of(agent)
    parts: Message = {}
    is_reply = isinstance(content, _GROUP.ReplyResult)
    if is_reply and content.context_variables and isinstance(agent, _executor_type()):
        after |= content.context_variables.to_dict()
    parts["set"] = {
        key: value for key, value in after.items() if key not in before or not same(value, before[key])
    }
    parts["unset"] = [key for key in before if key not in after]
    target = content.target if is_reply else content
    if isinstance(target, _target_type()):
        parts["handoff"] = {"target": _stored(target), "in_reply": is_reply}
    return {key: value for key, value in parts.items() if value}


def effects(content: Any, changed: Message, with_types: Callable[[Any], Message]) -> Message:
    """What `describe` leaves out: the types of the context's values, and of what the tool returned."""
    is_reply = CLASSIC and isinstance(content, _GROUP.ReplyResult)
    is_told = content is None or type(content) is str or is_reply or "handoff" in changed
    exact = {"set": changed.get("set", {}), **({} if is_told else {"content": content})}
    parts = {} if is_told and is_json(exact) else with_types(exact)
    return parts | {"reply_result": {"context": content.context_variables is not None}} if is_reply else parts


def unstorable_target(changed: Message) -> str | None:
    """The type of a target that the tool itself returned, if a replay could not rebuild it."""
    try:
        _ = "handoff" in changed and _rebuilt(changed["handoff"]["target"])
    except CannotLoad:
        return str(changed["handoff"]["target"]["type"])
    return None


def apply(agent: Agent, tool: str, outcome: Outcome, exact: Message) -> Any:
    """Repeats the tool's changes to the context, and gives what it returned."""
    body = outcome.body
    if not CLASSIC:
        return body.get("content")
    agent.context_variables.update(exact.get("set", body.get("set", {})))
    for key in body.get("unset", ()):
        agent.context_variables.remove(key)
    handoff, reply = body.get("handoff"), outcome.effects.get("reply_result")
    if reply or (handoff and handoff["in_reply"]):
        return _GROUP.ReplyResult(
            message=body["content"],
            target=handoff and _rebuilt(handoff["target"]),
            context_variables=agent.context_variables if reply and any(reply.values()) else None,
        )
    if handoff:
        return transfer_target(agent, tool) or _rebuilt(handoff["target"])
    return exact.get("content", body.get("content"))


def transfer_target(agent: Agent, tool: str) -> Any:
    """The host's own transfer tool only returns its condition's target, which may have been changed."""
    for member in members_of(getattr(agent, "_group_manager", None)):
        for condition in member.handoffs.llm_conditions:
            if condition.llm_function_name == tool:
                return condition.target
    return None


def _target_type() -> Any:
    return _GROUP.targets.transition_target.TransitionTarget


def _executor_type() -> Any:
    return importlib.import_module("autogen.agentchat.group.group_tool_executor").GroupToolExecutor


def _stored(model: BaseModel) -> Record:
    fields: Record = {}
    for key, value in BaseModel.__iter__(model):
        if isinstance(value, BaseModel):
            fields[key] = _stored(value)
        elif (
            value is None
            or isinstance(value, (str, int, float))
            or (isinstance(value, list) and set(map(type, value)) <= {str})
        ):
            fields[key] = value
        else:
            return {"type": type(model).__name__}
    return {"type": type(model).__name__, "fields": fields}


def _rebuilt(stored: Record) -> Any:
    """Only targets and the host's own models are built, and without running their validators."""
    kinds = [
        kind
        for kind in subclasses(BaseModel)
        if kind.__name__ == stored["type"]
        and (kind.__module__.startswith("autogen.agentchat.group") or issubclass(kind, _target_type()))
    ]
    if "fields" not in stored or not kinds:
        raise CannotLoad(f"it returned a {stored['type']}, which a log cannot hold: pass run_tools=True")
    kind: Any = kinds[-1]
    return kind.model_construct(
        **{
            key: _rebuilt(value) if isinstance(value, dict) else value
            for key, value in stored["fields"].items()
        }
    )
