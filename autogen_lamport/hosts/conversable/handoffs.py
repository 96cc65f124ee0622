"""What a tool does in classic's handoff patterns besides returning text: context variables and targets."""

from __future__ import annotations

import importlib
from typing import Any

from pydantic import BaseModel

from ...protocol.diffs import same, snapshot
from ...protocol.messages import Message
from ...protocol.records import Record
from .host import CLASSIC, Agent, members_of

_GROUP: Any = importlib.import_module("autogen.agentchat.group") if CLASSIC else None


class CannotRebuild(Exception):
    """The value holds a function or a pattern, which no log can store."""


def context_of(agent: Agent) -> dict[str, Any]:
    variables = getattr(agent, "context_variables", None) if CLASSIC else None
    return dict(snapshot(variables.to_dict(), 20)) if variables else {}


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


def apply(agent: Agent, tool: str, body: Message) -> Any:
    """Repeats the tool's changes to the context, and gives what it returned."""
    if not CLASSIC:
        return body.get("content")
    agent.context_variables.update(body.get("set", {}))
    for key in body.get("unset", ()):
        agent.context_variables.remove(key)
    if "handoff" not in body:
        return body.get("content")
    if body["handoff"]["in_reply"]:
        return _GROUP.ReplyResult(message=body["content"], target=_rebuilt(body["handoff"]["target"]))
    # The host's own transfer tool only returns its condition's target, which may have been changed.
    for member in members_of(getattr(agent, "_group_manager", None)):
        for condition in member.handoffs.llm_conditions:
            if condition.llm_function_name == tool:
                return condition.target
    return _rebuilt(body["handoff"]["target"])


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
            or isinstance(value, str)
            or (isinstance(value, list) and set(map(type, value)) <= {str})
        ):
            fields[key] = value
        else:
            return {"type": type(model).__name__}
    return {"type": type(model).__name__, "fields": fields}


def _rebuilt(stored: Record) -> Any:
    """Only the host's own models are built, and without running their validators."""
    kind = (vars(_GROUP) | vars(_GROUP.targets.transition_target)).get(stored["type"])
    if "fields" not in stored or not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        raise CannotRebuild(f"it returned a {stored['type']}, which a log cannot hold: pass run_tools=True")
    return kind.model_construct(
        **{
            key: _rebuilt(value) if isinstance(value, dict) else value
            for key, value in stored["fields"].items()
        }
    )
