"""A workflow that answers a pattern's question. It knows nothing of its other runs, nor they of this one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from agent_framework import AgentExecutor, FunctionalWorkflowAgent, Workflow, WorkflowRunState

from ..port import Scope
from .going_on import workflows_within
from .internals import everyone_in, fan_ins_of, is_an_orchestrator, parts_of
from .member import Member


def _of_an_executor(executor: Any) -> dict[str, Any]:
    lists = "_cache", "_full_conversation", "_pending_responses_to_agent", "_pending_request_order"
    session = {"_session": executor._agent.create_session()} if hasattr(executor, "_agent") else {}
    return {
        **{name: [] for name in lists},
        **dict.fromkeys(("_magentic_context", "_task_ledger", "_progress_ledger")),
        **session,
        "_pending_agent_requests": {},
        "_round_index": 0,
        "_terminated": False,
    }


def _fresh_attributes(member: Member) -> Iterator[tuple[Any, dict[str, Any]]]:
    """For each object that may have them. The program's own executors keep their state."""
    workflow, runner = member.agent, member.agent._runner
    yield (
        member,
        {"was_cut_off": False, "is_set_aside": True, "untold_requests": (), "broadcasts": None},
    )
    yield workflow, {"_status": WorkflowRunState.IDLE}
    yield runner, {"_iteration": 0}
    yield runner.state, {"_committed": {}, "_pending": {}}
    yield (
        runner.context,
        {
            "_messages": {},
            "_pending_request_info_events": {},
            "_checkpoint_storage": None,
            "_event_queue": None,
        },
    )
    for _, edges in fan_ins_of(workflow):
        yield edges, {"_buffer": defaultdict(list)}
    for executor in workflow.get_executors_list():
        if isinstance(executor, AgentExecutor) or is_an_orchestrator(executor):
            yield executor, _of_an_executor(executor)


@asynccontextmanager
async def afresh(scope: Scope, seat: Member) -> AsyncIterator[None]:
    """An agent's conversations are in its sessions, but a workflow holds one, and runs once at a time."""
    async with AsyncExitStack() as undo:
        if any(isinstance(each, (Workflow, FunctionalWorkflowAgent)) for each, _ in everyone_in(seat.agent)):
            await undo.enter_async_context(scope.one_at_a_time(seat))
        for member in filter(None, map(seat.host.seat, parts_of(seat.agent))):
            await scope.before_use(member)
            within = () if member.agent._is_run_active() else workflows_within(member)  # the host refuses it
            for each in (one for one in within if one is member or not one.keeps_own_state):
                for holder, fresh in _fresh_attributes(each):
                    own = {name: value for name, value in vars(holder).items() if name in fresh}
                    undo.callback(vars(holder).update, own)
                    vars(holder).update({name: fresh[name] for name in own})
        yield
