"""Reading and loading what a checkpoint of a workflow would hold, or the sessions of a lone agent."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from agent_framework import (
    AgentExecutor,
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
from .internals import end_magentics_task, fan_ins_of, forget_handoffs, parts_of, party_of
from .member import Member
from .messages import set_out
from .sessions import load_sessions, read_sessions
from .stored_values import Reader, restored

# In the shared state: copies of the rest, and the arguments of a run, which may be credentials.
_THE_HOSTS_KEYS = {value for name, value in vars(_const).items() if name.endswith("_KEY")}
_PROGRESS = "progress"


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
    if type(executor) is AgentExecutor:  # most are empty, as it takes those that are missing to be
        state = {key: part for key, part in state.items() if part}
    return reader.unless_unchanged(owner, state, lambda: reader.stored(state, owner))


def _entry_for(message: Any) -> dict[str, Any]:
    """Without the spans that it was sent in, which end with the process."""
    data, asked = message.data, message.original_request_info_event
    return {"data": data, "to": message.target_id, "asked": asked, "kind": type(data).__name__}


def _messages_of(batch: Any, all_refs: Iterator[str]) -> list[Any]:
    """Older logs have the references in each message, or in each batch."""
    if isinstance(batch, dict):
        batch, all_refs = batch["messages"], iter(batch["refs"])
    return [
        one
        if isinstance(one, list)
        else [one["data"], one["to"], one["asked"], next(all_refs, "").split(), one["kind"]]
        for one in batch
    ]


async def read_state(member: Member, in_mid_chat: bool) -> Any:
    if not isinstance(member.agent, Workflow):
        tasks = {"tasks": member.tasks.copy()} if member.tasks else {}
        return {"sessions": read_sessions(member, Reader(member, None))} | tasks
    known = member.executors if in_mid_chat else {}
    acted = [name for name, executor in known.items() if executor.id in member.acted]
    reader, member.acted = Reader(member, acted if known else None), set()
    if not known:
        member.executors = _executors(member)
        member.nested = _nested(member, member.executors)
    executors = member.executors
    states = {
        name: await _state_of(executor, name, reader)
        for name, executor in executors.items()
        if not isinstance(executor, WorkflowExecutor)  # all that it saves is its workflow
    }
    for key, inner in member.nested.items():
        states[key] = await read_state(inner, in_mid_chat)
    return {
        "executors": member.unclaimed | states,
        "ids": {name: executor.id for name, executor in executors.items()},
        "runner": await _state_of_the_runner(member, reader),
    }


async def _state_of_the_runner(member: Member, reader: Reader) -> dict[str, Any]:
    """Each part is logged only when it changes, so what each superstep changes stands apart."""
    runner, under_way = member.agent._runner, member.host.under_way
    refs: list[str] = []

    def entries_for(batches: dict[str, list[Any]]) -> dict[str, Any]:
        for batch in batches.values():
            refs.extend(" ".join(under_way.get(id(message), (None, []))[1]) for message in batch)
        return {source: list(map(_entry_for, batch)) for source, batch in batches.items() if batch}

    parts = {
        "shared": {
            key: value for key, value in runner.state._committed.items() if key not in _THE_HOSTS_KEYS
        },
        "requests": list((await runner.context.get_pending_request_info_events()).values()),
        "moving": {
            "sent": entries_for(runner.context._messages),
            "gathered": [[key, entries_for(edges._buffer)] for key, edges in fan_ins_of(member.agent)],
            "stopped": member.was_cut_off,
        },
    }
    stored = {_PROGRESS: {"supersteps": runner._iteration, "refs": refs}}
    for name, part in parts.items():
        if part:
            stored[name] = reader.stored(part, (None, name))
        else:
            member.lists.pop((None, name), None)
    return stored


def _message(data: Any, source: str, target: str | None, request: Any) -> Any:
    kind = MessageType.RESPONSE if request else MessageType.STANDARD
    return WorkflowMessage(data, source, target, kind, original_request_info_event=request)


async def load_state(member: Member, state: Any) -> None:
    if not isinstance(member.agent, Workflow):
        load_sessions(member, state["sessions"])
        member.tasks = dict(state.get("tasks", {}))
        return
    executors, member.executors, member.broadcasts = _executors(member), {}, None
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
        if getattr(executors[name], "_terminated", False):  # it asks for a new workflow, which this one is
            end_magentics_task(executors[name])
    for key in state["executors"].keys() & nested.keys():
        await load_state(nested[key], state["executors"][key])
    await _load_runner(member, state["runner"], ids)


async def _load_runner(member: Member, stored: dict[str, Any], ids: dict[str, str]) -> None:
    def on_their_way(batches: dict[str, Any]) -> dict[str, list[Any]]:
        """Those of an executor that is gone, or to one, went with its state."""
        return {
            ids[source]: [
                set_out(
                    member.host,
                    _message(data, ids[source], ids.get(to), asked),
                    refs,
                )
                for data, to, asked, refs, _ in batch
                if to is None or to in ids
            ]
            for source, batch in batches.items()
            if source in ids
        }

    runner = member.agent._runner
    parts = {name: restored(member, part, ids) for name, part in stored.items() if name != _PROGRESS}
    moving = parts["moving"] | stored.get(_PROGRESS, {})
    all_refs = iter(moving.get("refs", ()))
    every_batch = [moving["sent"], *(batches for _, batches in moving["gathered"])]
    for batches in every_batch:
        batches |= {source: _messages_of(batch, all_refs) for source, batch in batches.items()}
    gathered = {tuple(map(ids.get, key)): batches for key, batches in moving["gathered"]}
    for key, edges in fan_ins_of(member.agent):
        edges._buffer.clear()
        edges._buffer.update(on_their_way(gathered.get(key, {})))
    runner.state.import_state(parts.get("shared", {}))
    runner._iteration = moving["supersteps"]
    asked = parts.get("requests", ())
    requests = {one.request_id: one for one in asked if one.source_executor_id in ids.values()}
    checkpoint = WorkflowCheckpoint(
        "", "", messages=on_their_way(moving["sent"]), pending_request_info_events=requests
    )
    await runner.context.apply_checkpoint(checkpoint)
    await runner.context.drain_events()  # it emits the requests again, and would for a new task too
    # By this, its `as_agent()` tells an answer from a task.
    member.agent._status = WorkflowRunState.IDLE_WITH_PENDING_REQUESTS if requests else WorkflowRunState.IDLE
    member.untold_requests = list(requests)
    member.was_cut_off = moving["stopped"] or any(checkpoint.messages.values())
    sent = (one for batches in every_batch for batch in batches.values() for one in batch)
    member.lost_payload = next((kind for data, *_, kind in sent if type(data) is str and kind != "str"), None)
