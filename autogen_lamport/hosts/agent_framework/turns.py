"""One turn of an executor or an agent, and the tool calls and results within it."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from typing import Any

from agent_framework import Agent, AgentResponse, Message, WorkflowExecutor

from ...protocol.errors import LamportError
from ...protocol.messages import tool_message
from ..port import Halted, Scope, Turn, steps_of
from . import messages as stamps
from .member import Member
from .payloads import to_chat
from .streams import Final


class Unwound(BaseException):
    """Takes a stop out through an executor, which would retry or report an `Exception`."""


def is_a_stop(error: BaseException) -> bool:
    """Also from the tasks of a group."""
    parts = getattr(error, "exceptions", None)
    return all(map(is_a_stop, parts)) if parts else isinstance(error, Unwound) or Halted.caused(error)


def _decided_in(contents: Iterable[Any]) -> list[Any]:
    return [one.function_call for one in contents if one.type == "function_approval_response"]


class MembersTurn(Turn):
    def __init__(self, outer: Scope, member: Member, given: Any) -> None:
        super().__init__(member.agent, None, given)
        with outer.inner():
            outer.log_turn(member, self)
        self.member, self._outer, self.given = member, outer, given
        self.at_hand = stamps.at_hand(getattr(given, "data", None)) if member.is_the_programs else None
        # Its session lasts for this call only, and the host may copy that one's state to its caller's.
        self.is_a_tool = False
        self.sent: list[Any] = []  # a workflow's messages
        self.broadcast = stamps.Broadcast() if member.is_an_orchestrator else None
        self.has_kept_results = False  # in its session, and with them what it was given
        self.has_half_an_answer = False
        self.given_before: dict[int, Any] = {}  # by `id`: marks of what its session has from before a stop
        self.has_nothing_to_keep = False  # whoever asks it would do so again, and no tool has begun yet
        self.is_running = self.was_halted = False
        self.model_calls = 0
        self.undo_model_call: Callable[[], None] | None = None  # while one has not been answered in full
        self.session: Any = None
        self.asked: Sequence[Any] = ()  # the messages that its agent is answering
        self._results: list[tuple[str, Any]] = []  # those that are not logged yet
        self._calls: list[Any] = []  # those that the model has made, and that have no results yet
        self._unsaid: Any = None  # their message, until it is sure that the turn does not end with it
        self._in_order = asyncio.Lock()

    @property
    def scope(self) -> Scope:
        return self._outer.for_turn(self)

    async def answer(
        self, start: Callable[[], AsyncIterator[Any]], given: Sequence[Any], session: Any = None
    ) -> AsyncGenerator[Any, None]:
        """Runs the agent. It gives nothing at all if a stop comes first."""
        with self.scope:
            await self.scope.pace(self.member)
            if not self.scope.may_reply(self.member):
                return
        self.asked = given
        decided = _decided_in(one for message in given for one in message.contents)
        self.expect_results_of([Message("assistant", decided)])
        self.is_running, self.was_halted, self.origin, self.session = True, False, None, session
        try:
            async with aclosing(self._steps(start)) as items:
                async for item in items:
                    if isinstance(item, Final):
                        with self.scope:
                            item = Final(await self._log_answer(item.value))
                    yield item
        except (Exception, asyncio.CancelledError):
            self._drop_calls()
            raise
        finally:
            self.is_running = False
            if self.was_halted and self.undo_model_call:
                self.undo_model_call()
            self.undo_model_call = None

    def _drop_calls(self) -> None:
        """As the host has, unless a server keeps them, or a history that is saved with each model call."""
        if not self._calls or self._unsaid:
            return
        is_saved_early = getattr(self.agent, "require_per_service_call_history_persistence", True)
        if not (
            self.session and (is_saved_early or (self.session.service_session_id and not self.is_a_tool))
        ):
            self._calls = []
            self.scope.drop_open_calls(self.member)

    async def _steps(self, start: Callable[[], AsyncIterator[Any]]) -> AsyncGenerator[Any, None]:
        try:
            async with aclosing(steps_of(start, self.scope.inner)) as items:
                async for item in items:
                    yield item
        except (Exception, Unwound) as error:
            if not is_a_stop(error):
                if isinstance(error, LamportError) or not self.was_halted:
                    raise
                text = f"{self.member.name} raised {error!r} once a stop had left its model's reply empty"
                warnings.warn(text, RuntimeWarning, stacklevel=2)
            self.was_halted = True
            yield Final(AgentResponse(messages=[]))

    async def _log_answer(self, response: Any) -> Any:
        if not isinstance(response, AgentResponse):  # a `run` of the program's own may give anything
            await self.log_results()
            return (await stamps.send(self.scope, self.member, response, "agent", origin="rule"))[0]
        origin, messages = self.origin or "rule", response.messages
        self.collect_results(messages)
        if not any(one.type == "function_call" for message in messages for one in message.contents):
            self._drop_calls()  # a middleware has given them up, and answered by itself
        await self.log_results()
        start = max((at + 1 for at, message in enumerate(messages) if message.role == "tool"), default=0)
        self.has_kept_results = start > 0
        if said := [message for message in messages[start:] if message.contents]:
            self.has_half_an_answer = self.was_halted
            sent, _ = await stamps.send(self.scope, self.member, said, "agent", origin=origin)
            if sent is not said:
                response = AgentResponse(messages=[*messages[:start], *sent])
        if self.was_halted:
            self.scope.end_by_the_stop("reply", self.member)
        return response

    def give_up(self, in_a_call: bool) -> None:
        """Whoever has asked an agent that was stopped must not go on with half an answer."""
        # These have something to keep: their own answer, or their workflow's outputs so far.
        if in_a_call or not isinstance(self.agent, Agent if self.is_running else WorkflowExecutor):
            raise Halted if in_a_call or self.is_running else Unwound
        self.was_halted = True

    def expect_results_of(self, messages: Sequence[Any]) -> None:
        asking = [one for message in messages if message.role == "assistant" for one in message.contents]
        if calls := [one for one in asking if one.type == "function_call" and not one.hosted]:
            self._drop_calls()  # those of an earlier try, which a middleware has given up
            self._calls, self._unsaid = calls, Message("assistant", asking)

    def expect_the_whole_batch(self, about_to_run: Sequence[Any]) -> None:
        """The host holds back the other calls of a reply until each that needs its approval is decided."""
        known = {call.call_id for call in self._calls}
        held_back = [call for call in _decided_in(about_to_run) if call.call_id not in known]
        if held_back and self._unsaid:
            self.expect_results_of([Message("assistant", [*self._calls, *held_back])])

    async def log_calls(self) -> None:
        """Only once one runs. Those that wait for the host's own approval are rightly unanswered."""
        self.has_nothing_to_keep = False
        async with self._in_order:  # so that parallel tools begin as they were asked for
            if self._unsaid:
                (said,), self._unsaid = to_chat(self._unsaid), None
                await self._publish({key: said[key] for key in ("content", "tool_calls")}, "model")

    def collect_results(self, messages: Sequence[Any]) -> None:
        """From the end of the next request or of the answer, where they are as the model gets them."""
        ids = {call.call_id for call in self._calls}
        for message in reversed(messages if ids else ()):
            if any(one.type == "function_call" for one in message.contents):
                break
            given = (one for one in message.contents if one.type == "function_result" and one.call_id in ids)
            self._results[:0] = [(one.call_id, one.result) for one in given]
        self._calls = [] if self._results else self._calls

    async def log_results(self) -> None:
        if self.abandoned:
            raise self.abandoned
        if results := self._results:
            self._results = []
            await self.log_calls()
            await self._publish(tool_message(results), "tool")

    async def _publish(self, entry: dict[str, Any], origin: str) -> None:
        with self.scope:
            await self.scope.pace(self.member)
            reply = self.scope.reply(self.member, None, {"origin": origin})
            ref = stamps.publish(self.scope, self.member, entry, "other", {"reply": reply})
        if origin == "model" and entry["content"]:  # an orchestration passes these words on without the calls
            self.member.host.said.add(entry["content"], ref, self.member.name)


def running_turn(scope: Scope | None) -> MembersTurn | None:
    """That of the agent whose own model or tool is being called."""
    turn = scope.turn if scope and not scope.call else None
    return turn if isinstance(turn, MembersTurn) and turn.is_running else None
