"""The wrappers around a workflow's `run`, and around each delivery in it, for which the host has no hook."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from agent_framework import (
    AgentExecutor,
    AgentExecutorRequest,
    AgentResponse,
    AgentResponseUpdate,
    Message,
    WorkflowEvent,
    WorkflowMessage,
    WorkflowRunResult,
)
from agent_framework._workflows._const import INTERNAL_SOURCE_ID

from ..port import Scope, innermost
from . import messages as stamps
from .chats import RecordedRun
from .internals import own_name, party_of
from .member import FrameworkHost, meet
from .payloads import says_something
from .state import drop_messages_on_their_way
from .streams import items_of
from .turns import MembersTurn, Unwound, is_a_stop

_NO_ANSWERS: dict[str, Any] = {}


def run(original: Callable[..., Any], workflow: Any, /, message: Any = None, **options: Any) -> Any:
    if workflow._is_run_active() or (member := meet(workflow)) is None:  # the host refuses the first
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
        if self.options.get("checkpoint_id"):
            scope.before_reset(self.member)
        await scope.before_use(self.member)
        options, was_cut_off, self.member.was_cut_off = self.options, self.member.was_cut_off, False
        if was_cut_off and self.task is not None:
            await drop_messages_on_their_way(self.member)
        elif was_cut_off and not (options.get("responses") or options.get("checkpoint_id")):
            options = options | {"responses": _NO_ANSWERS}
        given = self.original(self.task, **options)
        self._active = self.member.agent._active_run
        async with aclosing(items_of(given)) as items:
            async for item in items:
                yield item

    def nothing(self) -> Any:
        return WorkflowRunResult([], [])

    def with_closing_reply(self, result: Any, text: str) -> tuple[Any, Any]:
        name = own_name(self.member.agent)
        reply = AgentResponse(messages=[Message("assistant", [text], author_name=name)])
        result.append(event := WorkflowEvent("output", reply, executor_id=name))
        return result, event

    async def finish(self, scope: Scope, result: Any) -> str:
        self.member.was_cut_off = any(self.member.agent._runner.context._messages.values())
        await scope.save_state(self.member)
        return "waiting" if result.get_request_info_events() else "idle"


def _scope() -> Scope | None:
    scope = innermost()
    return scope if scope and scope.chat and isinstance(scope.host, FrameworkHost) else None


async def validate_responses(original: Callable[..., Any], workflow: Any, /, responses: Any) -> Any:
    """The host goes on with what is on its way only from a checkpoint of its own, or with an answer."""
    return {} if responses is _NO_ANSWERS else await original(responses)


async def end_superstep(original: Callable[..., Any], runner: Any, /) -> None:
    """Where the host itself makes a checkpoint. A workflow within a turn begins anew with that turn."""
    await original()
    scope = _scope()
    is_its_own = scope and scope.chat and getattr(scope.chat.sender, "_runner", None) is runner
    if scope and scope.chat and is_its_own and not stamps.asker_in(scope):
        await scope.save_state(_member_of(scope), in_mid_chat=True)


async def send_message(original: Callable[..., Any], context: Any, /, message: Any) -> None:
    if scope := _scope():
        sender = stamps.asker_in(scope)
        voice: Any = "agent" if scope.turn else "other" if sender else "person"
        message.data, refs = await stamps.send(scope, sender, message.data, voice)
        stamps.set_out(scope.host, message, refs)
        if not scope.turn and scope.cancel_if_stopped("delivery", _member_of(scope)):
            if request := message.original_request_info_event:  # it can be answered again
                context._pending_request_info_events[request.request_id] = request
            return
    await original(message)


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
    turn = MembersTurn(outer, member, message)
    with turn.scope.inner() as scope:
        await stamps.take(scope, member, _refs_of(outer.host, message, source_executor_ids))
        scope.go_on_with_waiting_turn(member)
        try:
            if member.agent is executor:  # an agent's executor may only be keeping this for later
                await scope.pace(member)
                if not scope.may_reply(member):
                    raise Unwound
            await handle()
        except BaseException as error:
            if not is_a_stop(error):
                raise
            if scope.chat and not scope.chat.stopped_by:
                scope.cancel_if_stopped("delivery", member)
            _put_back(scope, executor, message, source_executor_ids)
        finally:
            turn.is_over = True
            await scope.pace_cancellation(member)


def _put_back(scope: Any, executor: Any, message: Any, sources: list[str]) -> None:
    """So that the turn begins anew when the workflow goes on."""
    from_outside = INTERNAL_SOURCE_ID(executor.id)
    if isinstance(executor, AgentExecutor):  # it has kept its messages; an approval among them is spent
        if scope.turn.was_halted:
            executor._cache = list(filter(says_something, executor._cache))
        again = WorkflowMessage(AgentExecutorRequest([], should_respond=True), from_outside, executor.id)
    else:
        given = message if isinstance(message, WorkflowMessage) else WorkflowMessage(message, from_outside)
        source = sources[0] if len(sources) == 1 else from_outside
        again = dataclasses.replace(given, source_id=source, target_id=executor.id)
    scope.chat.sender._runner.context._messages.setdefault(again.source_id, []).append(again)


def _refs_of(host: Any, message: Any, sources: list[str]) -> list[str]:
    """A fan-in comes as a new list. What a checkpoint has brought back has no send in this run."""
    if id(message) in host.under_way:
        return list(host.under_way[id(message)][1])
    parts = message.data if isinstance(message, WorkflowMessage) and isinstance(message.data, list) else ()
    sent = [(alive, refs) for reference, refs in list(host.under_way.values()) if (alive := reference())]
    joined = [
        (one, refs)
        for one, refs in sent
        if one.source_id in sources and any(one.data is part for part in parts)
    ]
    return [
        ref for one, refs in sorted(joined, key=lambda pair: sources.index(pair[0].source_id)) for ref in refs
    ]
