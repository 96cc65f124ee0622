"""The wrapper around an agent's `run`, and asking an agent afresh."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from agent_framework import Agent, AgentResponse, AgentResponseUpdate, Content, Message, normalize_messages

from ...protocol.errors import LamportError
from ..port import Halted, Profile, Scope, Seat, current_scope, scope_in
from . import messages as stamps
from .chats import RecordedRun, left_alone
from .internals import own_name, tools_of
from .member import meet
from .sessions import claim
from .streams import Final, as_given, items_of
from .turns import MembersTurn, Unwound, running_turn


def run(original: Callable[..., Any], agent: Any, /, messages: Any = None, *more: Any, **options: Any) -> Any:
    scope = current_scope()
    turn = scope.turn if scope and not scope.call else None
    if isinstance(turn, MembersTurn) and turn.agent is agent:
        if running_turn(scope):  # each of its layers has a `run`
            return original(messages, *more, **options)
        return as_given(_for_its_executor(turn, original, messages, options), options.get("stream", False))
    if more or (member := meet(agent)) is None:
        return left_alone(original, (messages, *more), options)
    return _AgentsRun(member, original, normalize_messages(messages), options).as_given()


async def _for_its_executor(
    turn: MembersTurn, original: Callable[..., Any], messages: Any, options: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    item = None
    async with aclosing(
        turn.answer(lambda: items_of(original(messages, **options)), normalize_messages(messages))
    ) as items:
        async for item in items:
            yield item
    if item is None:
        raise Unwound


class _AgentsRun(RecordedRun):
    async def steps(self, scope: Scope) -> AsyncIterator[Any]:
        member = self.member
        if not self.asker:
            await scope.before_use(member)
            claim(member, self.options.get("session"))
        waiting = [] if self.task else scope.messages_of_waiting_turn(member, or_cut_off=not member.has_run)
        member.has_run = True
        self.task = self.task or [Message("user", [said["content"]]) for _, said in waiting]
        refs: list[str] = []
        if self.task and not waiting:
            self.task, refs = await stamps.send(scope, self.asker, self.task, self.voice)
        turn = MembersTurn(scope, member, self.task)
        with turn.scope.inner():
            await stamps.take(turn.scope, member, refs)
            turn.scope.go_on_with_waiting_turn(member)
        async with aclosing(
            turn.answer(lambda: items_of(self.original(self.task, **self.options)), self.task)
        ) as items:
            async for item in items:
                yield item

    def nothing(self) -> Any:
        return AgentResponse(messages=[])

    def with_closing_reply(self, result: Any, text: str) -> tuple[Any, Any]:
        name, contents = own_name(self.member.agent), [Content.from_text(text)]
        result.messages = [*result.messages, Message("assistant", contents, author_name=name)]
        return result, AgentResponseUpdate(contents=contents, role="assistant", author_name=name)

    async def finish(self, scope: Scope, result: Any) -> str:
        if not self.asker:
            await scope.save_state(self.member)
        return "waiting" if result.user_input_requests else "answered"

    async def items(self) -> AsyncGenerator[Any, None]:
        """Whoever has asked must not go on with half an answer."""
        async with aclosing(super().items()) as items:
            async for item in items:
                if isinstance(item, Final) and self.was_stopped and isinstance(self.outer.turn, MembersTurn):
                    raise Halted if self.outer.call or self.outer.turn.is_running else Unwound
                yield item


async def ask(seat: Seat, prompt: str) -> str | None:
    turn = MembersTurn(scope_in(seat.host), seat, [question := Message("user", [prompt])])  # type: ignore[arg-type]
    items = [item async for item in turn.answer(lambda: items_of(seat.agent.run([question])), [])]
    if not items or turn.was_halted:
        return None
    response = items[-1].value
    if response.user_input_requests:
        raise LamportError("it asked for approval or input instead of answering")
    return str(response.messages[-1].text) if response.messages else None


def host_of_stand_in(agent: Any) -> None:
    if not hasattr(agent, "create_session"):
        raise LamportError(f"expected an agent, not {type(agent).__name__}: give a workflow as `as_agent()`")


def profile_of(agent: Any) -> Profile | None:
    if not isinstance(agent, Agent):
        return None
    options = agent.default_options
    return Profile(
        instructions=[options.get("instructions"), type(agent), agent.context_providers, agent.middleware],
        description=agent.description,
        tools={
            (getattr(tool, "name", id(tool)), getattr(tool, "description", "")) for tool in tools_of(agent)
        },
        model=options.get("model") or getattr(agent.client, "model", agent.client),
    )
