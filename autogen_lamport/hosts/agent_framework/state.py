"""Reading and loading what a checkpoint of a workflow would hold, or the sessions of a lone agent."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from agent_framework import (
    AgentSession,
    Workflow,
    WorkflowCheckpoint,
    WorkflowExecutor,
    WorkflowMessage,
    WorkflowRunState,
)
from agent_framework._workflows import _const
from agent_framework._workflows._const import INTERNAL_SOURCE_ID
from agent_framework._workflows._runner_context import MessageType

from ..port import Part
from ..shared.patching import copy_with
from .internals import fan_ins_of, forget_handoffs, parts_of, party_of
from .member import Member
from .messages import set_out
from .sessions import load_sessions, read_sessions
from .stored_values import Reader, restored

# In the shared state: copies of the rest, and the arguments of a run, which may be credentials.
_THE_HOSTS_KEYS = {value for name, value in vars(_const).items() if name.endswith("_KEY")}


def _executors(member: Member) -> dict[str, Any]:
    """By their names in the log, which outlast a rename."""
    named: dict[str, Any] = {}
    for executor in member.agent.get_executors_list():
        name = member.host.seat(party_of(executor)).name.rpartition("/")[2]
        named[executor.id if name in named else name] = executor
    return named


def _nested(member: Member, executors: dict[str, Any]) -> dict[str, Member]:
    """The workflows that are saved with this one, by their keys in its state."""
    return {
        f"{name}/{inner.name.rpartition('/')[2]}": inner
        for name, executor in executors.items()
        for inner in map(member.host.seat, parts_of(party_of(executor)))
        if inner and not inner.keeps_own_state
    }


async def _state_of(executor: Any, name: str, reader: Reader) -> Any:
    def to_dict() -> Part:
        owner = name, "session"
        return reader.unless_unchanged(owner, vars(session), lambda: reader.session(session, owner))

    if isinstance(session := getattr(executor, "_session", None), AgentSession):
        executor = copy_with(executor, _session=SimpleNamespace(to_dict=to_dict))
    state, owner = await executor.on_checkpoint_save(), (name, "state")
    return reader.unless_unchanged(owner, state, lambda: reader.stored(state, owner))


def _entry_for(message: Any) -> dict[str, Any]:
    """Without the spans that it was sent in, which end with the process."""
    data, asked = message.data, message.original_request_info_event
    return {"data": data, "to": message.target_id, "asked": asked, "kind": type(data).__name__}


def _messages_of(batch: Any) -> list[Any]:
    if isinstance(batch, list):  # as older logs have it
        return batch
    pairs = zip(batch["messages"], batch["refs"], strict=True)
    return [[one["data"], one["to"], one["asked"], refs.split(), one["kind"]] for one, refs in pairs]


async def read_state(member: Member, in_mid_chat: bool) -> Any:
    if not isinstance(member.agent, Workflow):
        return {"sessions": read_sessions(member, Reader(member, None))}
    known = member.executors if in_mid_chat else {}
    acted = [name for name, executor in known.items() if executor.id in member.acted]
    reader, member.acted = Reader(member, acted if known else None), set()
    executors = member.executors = known or _executors(member)
    runner, under_way = member.agent._runner, member.host.under_way

    def with_refs(batches: dict[str, list[Any]]) -> dict[str, Any]:
        """The references stand apart, since the rest is often as in an earlier superstep."""
        return {
            source: {
                "messages": list(map(_entry_for, batch)),
                "refs": [" ".join(under_way.get(id(message), (None, []))[1]) for message in batch],
            }
            for source, batch in batches.items()
            if batch
        }

    states = {
        name: await _state_of(executor, name, reader)
        for name, executor in executors.items()
        if not isinstance(executor, WorkflowExecutor)  # all that it saves is its workflow
    }
    for key, inner in _nested(member, executors).items():
        states[key] = await read_state(inner, in_mid_chat)
    shared = {key: value for key, value in runner.state._committed.items() if key not in _THE_HOSTS_KEYS}
    requests = list((await runner.context.get_pending_request_info_events()).values())
    moving = {
        "sent": with_refs(runner.context._messages),
        "gathered": [[key, with_refs(edges._buffer)] for key, edges in fan_ins_of(member.agent)],
        "supersteps": runner._iteration,
        "stopped": member.was_cut_off,
    }
    return {
        "executors": member.unclaimed | states,
        "ids": {name: executor.id for name, executor in executors.items()},
        "runner": {  # each is logged only when it changes
            name: reader.stored(part, (None, name))
            for name, part in (("shared", shared), ("requests", requests), ("moving", moving))
        },
    }


def _message(data: Any, source: str, target: str | None, request: Any) -> Any:
    kind = MessageType.RESPONSE if request else MessageType.STANDARD
    return WorkflowMessage(data, source, target, kind, original_request_info_event=request)


async def load_state(member: Member, state: Any) -> None:
    if not isinstance(member.agent, Workflow):
        load_sessions(member, state["sessions"])
        return
    executors, runner, member.executors = _executors(member), member.agent._runner, {}
    ids = {then: executors[name].id for name, then in state["ids"].items() if name in executors}
    ids |= {INTERNAL_SOURCE_ID(then): INTERNAL_SOURCE_ID(now) for then, now in ids.items()}
    nested = _nested(member, executors)
    member.unclaimed = {
        name: own for name, own in state["executors"].items() if name not in executors | nested
    }
    holders = {key: key.partition("/")[0] for key in member.unclaimed}  # of nested workflows
    member.host.report_unmatched_members(
        member, (key if its in executors else its for key, its in holders.items())
    )
    for name in state["executors"].keys() & executors.keys():
        await executors[name].on_checkpoint_restore(restored(member, state["executors"][name], ids))
        forget_handoffs(executors[name])
    for key in state["executors"].keys() & nested.keys():
        await load_state(nested[key], state["executors"][key])

    def on_their_way(batches: dict[str, Any]) -> dict[str, list[Any]]:
        """Those of an executor that is gone, or to one, went with its state."""
        return {
            ids[source]: [
                set_out(
                    member.host,
                    _message(data, ids[source], ids.get(to), asked),
                    refs,
                )
                for data, to, asked, refs, _ in _messages_of(batch)
                if to is None or to in ids
            ]
            for source, batch in batches.items()
            if source in ids
        }

    parts = {name: restored(member, part, ids) for name, part in state["runner"].items()}
    moving = parts["moving"]
    gathered = {tuple(map(ids.get, key)): batches for key, batches in moving["gathered"]}
    for key, edges in fan_ins_of(member.agent):
        edges._buffer.clear()
        edges._buffer.update(on_their_way(gathered.get(key, {})))
    runner.state.import_state(parts["shared"])
    runner._iteration = moving["supersteps"]
    requests = {one.request_id: one for one in parts["requests"] if one.source_executor_id in ids.values()}
    checkpoint = WorkflowCheckpoint(
        "", "", messages=on_their_way(moving["sent"]), pending_request_info_events=requests
    )
    await runner.context.apply_checkpoint(checkpoint)
    # By this, its `as_agent()` tells an answer from a task.
    member.agent._status = WorkflowRunState.IDLE_WITH_PENDING_REQUESTS if requests else WorkflowRunState.IDLE
    member.has_untold_requests = bool(requests)
    member.was_cut_off = moving["stopped"] or any(checkpoint.messages.values())
    sent = (
        one
        for batches in (moving["sent"], *gathered.values())
        for batch in batches.values()
        for one in _messages_of(batch)
    )
    member.lost_payload = next((kind for data, *_, kind in sent if type(data) is str and kind != "str"), None)
