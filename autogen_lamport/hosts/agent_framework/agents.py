"""The wrapper around an agent's `run`, and asking an agent afresh."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from agent_framework import (
    Agent,
    AgentResponse,
    AgentResponseUpdate,
    Content,
    InMemoryHistoryProvider,
    Message,
)

from ...protocol.errors import LamportError
from ..port import Profile, Scope, current_scope, scope_in
from . import messages as stamps
from .chats import RecordedRun, left_alone
from .fresh_context import afresh
from .going_on import drop_what_is_on_its_way, not_given_yet, open_requests, workflows_within
from .internals import own_name, parts_of, tools_of
from .member import Member, meet
from .payloads import input_messages
from .sessions import drop_task, enter_session, save_session, save_task, saved_task, was_dropped
from .streams import Final, Source, as_given, items_of, streams
from .turns import MembersTurn, Unwound, running_turn
from .unsent import answer_with_unsent


def run(original: Callable[..., Any], agent: Any, /, messages: Any = None, *more: Any, **options: Any) -> Any:
    scope = current_scope()
    turn = scope.turn if scope and not scope.call else None
    if isinstance(turn, MembersTurn) and turn.agent is agent:
        if running_turn(scope):  # each of its layers has a `run`
            return original(messages, *more, **options)
        source = Source(AgentResponse.from_updates)
        items = _for_its_executor(turn, original, messages, options, source)
        return as_given(items, streams(original, options), source)
    if more or (member := meet(agent, messages)) is None:
        return left_alone(original, (messages, *more), options)
    return _AgentsRun(member, original, messages, options).as_given()


async def _for_its_executor(
    turn: MembersTurn, original: Callable[..., Any], messages: Any, options: dict[str, Any], source: Source
) -> AsyncGenerator[Any, None]:
    item, messages, run = None, not_given_yet(turn, messages), partial(original, **options)
    turn.has_nothing_to_keep, turn.has_kept_results = True, False  # a handoff may ask several times in a turn
    steps = answer_with_unsent(
        turn, messages, input_messages(messages), options, lambda given: source.items_of(run(given))
    )
    async with aclosing(steps) as items:
        async for item in items:
            if isinstance(item, Final) and turn.was_halted:
                break
            yield item
    if item is None or turn.was_halted:
        raise Unwound


class _AgentsRun(RecordedRun):
    async def steps(self, scope: Scope) -> AsyncIterator[Any]:
        member, session = self.member, self.options.get("session")
        if not self.asker:
            await scope.before_use(member)
            await self.restore_workflows(scope)
            await enter_session(scope, member, session)
        task, said = self.task, input_messages(self.task)
        refs: list[str] = []
        if said or task:
            sent, refs = await stamps.send(scope, self.asker, said or task, self.voice)
            if sent is not (said or task):  # a fork has replaced it
                task = sent[-1].text if isinstance(task, str) else sent
            if not self.asker:
                scope.forget_cut_off_step(member)
                await save_task(scope, member, session, input_messages(task))
        elif waiting := scope.messages_of_waiting_turn(member, or_cut_off=not was_dropped(member, session)):
            said = saved_task(member, session)
            task = said or [Message("user", [message["content"]]) for _, message in waiting]
            for workflow in () if self.asker else workflows_within(member):  # as it did the first time
                drop_what_is_on_its_way(workflow)
        turn = MembersTurn(scope, member, task)
        turn.has_nothing_to_keep = isinstance(self.outer.turn, MembersTurn) and not self.outer.call
        turn.is_a_tool = getattr(self.outer.call, "runs_an_agent", False)
        with turn.scope:
            await stamps.take(turn.scope, member, refs)
            turn.scope.go_on_with_waiting_turn(member)
        run = partial(self.original, **self.options)
        steps = answer_with_unsent(
            turn, task, said, self.options, lambda given: self.source.items_of(run(given))
        )
        try:
            async with aclosing(steps) as items:
                async for item in items:
                    yield item
        except Exception:
            if not self.asker:
                drop_task(member, session)
            raise
        finally:
            turn.end()

    @staticmethod
    def nothing(updates: object = ()) -> Any:
        return AgentResponse(messages=[])

    def with_closing_reply(self, result: Any, text: str) -> tuple[Any, Any]:
        name, contents = own_name(self.member.agent), [Content.from_text(text)]
        result.messages = [*result.messages, Message("assistant", contents, author_name=name)]
        return result, AgentResponseUpdate(contents=contents, role="assistant", author_name=name)

    async def finish(self, scope: Scope, result: Any) -> str:
        if not self.asker:
            await save_session(scope, self.member, self.options.get("session"))
        return "waiting" if getattr(result, "user_input_requests", None) else "answered"


async def ask(seat: Any, prompt: str) -> str | None:
    async with afresh(scope_in(seat.host), seat):
        return await _answer(seat, Message("user", [prompt]))


async def _answer(seat: Member, question: Any) -> str | None:
    turn = MembersTurn(scope_in(seat.host), seat, [question])
    # Some of the host's middleware works only in a session.
    options = {"session": seat.agent.create_session()} if isinstance(seat.agent, Agent) else {}
    items = [item async for item in turn.answer(lambda: items_of(seat.agent.run([question], **options)), [])]
    turn.end()
    if not items or turn.was_halted:
        return None
    response = items[-1].value
    if response.user_input_requests or any(map(open_requests, parts_of(seat.agent))):
        raise LamportError("it asked for approval or input instead of answering")
    return str(response.messages[-1].text) if response.messages else None


def host_of_stand_in(agent: Any) -> None:
    if not hasattr(agent, "create_session"):
        raise LamportError(f"expected an agent, not {type(agent).__name__}: give a workflow as `as_agent()`")


def profile_of(agent: Any) -> Profile | None:
    if not isinstance(agent, Agent):
        return None
    options = agent.default_options
    # The host adds that one at an agent's first run in a session.
    providers = [one for one in agent.context_providers if type(one) is not InMemoryHistoryProvider]
    return Profile(
        instructions=[options.get("instructions"), type(agent), providers, agent.middleware],
        description=agent.description,
        tools={
            (getattr(tool, "name", id(tool)), getattr(tool, "description", "")) for tool in tools_of(agent)
        },
        model=options.get("model") or getattr(agent.client, "model", agent.client),
    )
