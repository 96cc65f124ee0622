"""The wrappers around a workflow's `run`, and around each delivery in it, for which the host has no hook."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentResponseUpdate,
    FanInEdgeGroup,
    Message,
    WorkflowAgent,
    WorkflowEvent,
    WorkflowExecutor,
    WorkflowMessage,
    WorkflowRunResult,
)

from ..port import Scope, innermost, set_to
from . import messages as stamps
from .chats import RecordedRun
from .going_on import (
    arguments_to_go_on,
    count_what_it_keeps,
    on_their_way,
    open_requests,
    put_back,
    send_kept_broadcasts,
    state_before_its_turn,
    undo_turn,
)
from .internals import only_collects, own_name, party_of
from .member import FrameworkHost, meet
from .turns import MembersTurn, Unwound, is_a_stop

_GATHERED: ContextVar[Sequence[Any]] = ContextVar("autogen_lamport_gathered", default=())


def run(original: Callable[..., Any], workflow: Any, /, message: Any = None, **options: Any) -> Any:
    if workflow._is_run_active() or (member := meet(workflow, message)) is None:  # the host refuses the first
        return original(message, **options)
    recorded = _WorkflowsRun(member, original, message, options)
    weakref.finalize(given := recorded.as_given(), recorded.let_go)
    return given


class _WorkflowsRun(RecordedRun):
    _active: Any = None

    def let_go(self) -> None:
        """The host is free once a stream is dropped, but ours holds that until the loop has closed it."""
        if self._active is self.member.agent._active_run:
            self.member.agent._active_run = None

    async def steps(self, scope: Scope) -> AsyncIterator[Any]:
        await self.restore_workflows(scope)
        self._requests = dict(open_requests(self.member.agent))
        task, options = await arguments_to_go_on(
            self.member, self.task, self.options, nested=bool(self.asker)
        )
        given = self.original(task, **options)
        self._active = self.member.agent._active_run
        async with aclosing(self.source.items_of(given)) as items:
            async for item in items:
                yield item

    @staticmethod
    def nothing(updates: object = ()) -> Any:
        return WorkflowRunResult([], [])

    def with_closing_reply(self, result: Any, text: str) -> tuple[Any, Any]:
        name = own_name(self.member.agent)
        reply = AgentResponse(messages=[Message("assistant", [text], author_name=name)])
        result.append(event := WorkflowEvent("output", reply, executor_id=name))
        return result, event

    async def finish(self, scope: Scope, result: Any) -> str:
        # The program cannot tell whether a stop has prevented anything, and so may go on after any.
        self.member.was_cut_off = self.was_stopped or bool(scope.stop and not self.asker)
        # Unless the program's own `as_agent()` has asked, the answers come again, and need their requests.
        is_asked_again = self.asker and (self.asker.holder or not isinstance(self.asker.agent, WorkflowAgent))
        if is_asked_again and any(on_their_way(self.member.agent).values()):
            answered = self._requests.keys() & (self.options.get("responses") or {})
            open_requests(self.member.agent).update({key: self._requests[key] for key in answered})
        if not self.member.is_set_aside:
            await scope.save_state(self.member)
        return "waiting" if result.get_request_info_events() else "idle"


def _scope() -> Scope | None:
    scope = innermost()
    return scope if scope and scope.chat and isinstance(scope.host, FrameworkHost) else None


async def end_superstep(original: Callable[..., Any], runner: Any, /) -> None:
    """Where the host itself makes a checkpoint. A workflow within a turn begins anew with that turn."""
    await original()
    scope = _scope()
    is_its_own = scope and scope.chat and getattr(scope.chat.sender, "_runner", None) is runner
    if scope and scope.chat and is_its_own and not stamps.asker_in(scope):
        await scope.save_state(_member_of(scope), in_mid_chat=True)


async def send_message(original: Callable[..., Any], context: Any, /, message: Any) -> None:
    if scope := _scope():
        stamps.set_out(scope.host, message, refs := await _stamp(scope, message))
        if isinstance(scope.turn, MembersTurn):
            scope.turn.sent.append(message)
        request = message.original_request_info_event
        is_stopped = not scope.turn and scope.cancel_if_stopped("delivery", _member_of(scope))
        is_stopped = is_stopped and bool(request or not _keeps_its_task(scope))
        if not (scope.turn or request):
            send_kept_broadcasts(_member_of(scope), None if is_stopped else message.data, refs)
        if is_stopped:
            if request:  # it can be answered again
                context._pending_request_info_events[request.request_id] = request
            return
    await original(message)


def _keeps_its_task(scope: Scope) -> bool:
    """One that was given before the stop came, unless it was the command."""
    assert scope.chat and scope.chat.stopped_by
    is_a_command = scope.chat.stopped_by.source == "command"
    return not (scope.chat.began_stopped or is_a_command or stamps.asker_in(scope))


async def _stamp(scope: Scope, message: Any) -> list[str]:
    sender, broadcast = stamps.asker_in(scope), getattr(scope.turn, "broadcast", None)
    if (
        broadcast
        and message.target_id
        and (ref := await broadcast.send(scope, sender, message.data, message.target_id))
    ):
        return [ref]
    voice: Any = "agent" if scope.turn else "other" if sender else "person"
    message.data, refs = await stamps.send(scope, sender, message.data, voice)
    return refs


def _member_of(scope: Scope) -> Any:
    assert scope.chat
    return scope.host.seat(scope.chat.sender)


async def has_messages(original: Callable[..., Any], context: Any, /) -> Any:
    """A stop ends the run with them on their way, and so in the host's last checkpoint."""
    return not ((scope := _scope()) and scope.chat and scope.chat.stopped_by) and await original()


async def yield_output(original: Callable[..., Any], context: Any, /, output: Any) -> None:
    if not isinstance(output, AgentResponseUpdate) and (scope := _scope()):
        output, _ = await stamps.send(scope, stamps.asker_in(scope), output, "other", only_news=True)
    await original(output)


async def execute(
    original: Callable[..., Any],
    executor: Any,
    /,
    message: Any,
    source_executor_ids: Any,
    *args: Any,
    **kwargs: Any,
) -> None:
    handle = partial(original, message, source_executor_ids, *args, **kwargs)
    if (outer := _scope()) is None or (member := outer.host.seat(party_of(executor))) is None:
        await handle()
        return
    await outer.pace_cut_off()
    turn, workflow = MembersTurn(outer, member, message), _member_of(outer)
    if not only_collects(executor, message):
        workflow.acted.add(executor.id)
    count_what_it_keeps(workflow, executor)
    with turn.scope as scope:
        await stamps.take(scope, member, _refs_of(outer.host, message, source_executor_ids))
        scope.go_on_with_waiting_turn(member)
        before = None
        try:
            if member.agent is executor:  # an agent's executor may only be keeping this for later
                await scope.pace(member)
                if not scope.may_reply(member):
                    raise Unwound
                before = await state_before_its_turn(executor) if member.is_an_orchestrator else None
            await handle()
            if turn.was_halted and isinstance(executor, WorkflowExecutor):
                raise Unwound
        except BaseException as error:
            if not is_a_stop(error):
                raise
            scope.end_by_the_stop("delivery", member)
            if before is not None:
                await undo_turn(executor, before)
            if scope.host.is_open:  # or no stop would keep the host from taking this turn again at once
                put_back(workflow, turn, executor, source_executor_ids)
                workflow.was_cut_off = True  # so that a close takes it out again
        finally:
            turn.end()
            count_what_it_keeps(workflow, executor)


async def gather(
    original: Callable[..., Any], fan_in: Any, /, message: Any, *args: Any, **kwargs: Any
) -> Any:
    """Its target gets a new list of their payloads."""
    with set_to(_GATHERED, [*(one for batch in fan_in._buffer.values() for one in batch), message]):
        return await original(message, *args, **kwargs)


def _refs_of(host: Any, message: Any, sources: list[str]) -> list[str]:
    """What a checkpoint has brought back has no send in this run."""
    parts = [message]
    if isinstance(message, WorkflowMessage) and message.source_id == FanInEdgeGroup.__name__:
        parts += [one for source in sources for one in _GATHERED.get() if one.source_id == source]
    return [ref for one in parts for ref in host.under_way.get(id(one), (None, ()))[1]]
