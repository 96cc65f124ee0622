"""Each run of a workflow or of an agent is a chat."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from agent_framework import AgentResponse, ResponseStream

from ..port import Scope, Voice, scope_in, steps_of, unattached
from . import messages as stamps
from .going_on import drop_what_is_on_its_way, workflows_within
from .member import Member
from .payloads import content_of, input_messages, messages_in
from .streams import Final, Source, as_given, streams
from .turns import MembersTurn


def left_alone(original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Its calls are no run's, even on a client that it shares with one."""
    with unattached():
        given = original(*args, **kwargs)
    if not (inspect.iscoroutine(given) or isinstance(given, ResponseStream)):
        return given
    items = (source := Source(AgentResponse.from_updates)).items_of(given)
    return as_given(steps_of(lambda: items, unattached), isinstance(given, ResponseStream), source)


class RecordedRun(ABC):
    def __init__(
        self, member: Member, original: Callable[..., Any], task: Any, options: dict[str, Any]
    ) -> None:
        self.member, self.original, self.task, self.options = member, original, task, options
        self.outer = scope_in(member.host)
        self.asker = stamps.asker_in(self.outer)
        self.voice: Voice = "other" if self.asker else "person"
        self.was_stopped = False
        self.source = Source(type(self).nothing)

    @abstractmethod
    def steps(self, scope: Scope) -> AsyncIterator[Any]:
        """Its updates and, unless a stop came first, its `Final`."""

    @staticmethod
    @abstractmethod
    def nothing(updates: object = ()) -> Any:
        """The result of one that did nothing."""

    @abstractmethod
    def with_closing_reply(self, result: Any, text: str) -> tuple[Any, Any]:
        """The result, and the update that tells of the reply."""

    @abstractmethod
    async def finish(self, scope: Scope, result: Any) -> str:
        """Saves its state, and gives the cause of its end."""

    async def restore_workflows(self, scope: Scope) -> None:
        """The nested ones too, for their holders look into them before they run them."""
        for member in workflows_within(self.member):
            if self.options.get("checkpoint_id"):
                scope.before_reset(member)
                member.was_cut_off = member is not self.member  # as its holder's checkpoint may have it
            member.executors = {}  # so that all is read anew, since the program may have changed anything
            await scope.before_use(member, self.member if self.task is None and not self.asker else None)
            if self.task is not None and not self.asker:
                scope.forget_cut_off_step(member)
                drop_what_is_on_its_way(member)

    def as_given(self) -> Any:
        return as_given(self.items(), streams(self.original, self.options), self.source)

    async def items(self) -> AsyncGenerator[Any, None]:
        result = self.nothing()  # where a recorded crash cuts it off
        with self.outer.outermost():
            scope = await self._begin()
            try:
                async with aclosing(steps_of(lambda: self.steps(scope), scope.inner)) as items:
                    async for item in items:
                        if isinstance(item, Final):
                            result = item.value
                        else:
                            yield item
                with scope.inner():
                    result, updates = await self._end(scope, result)
            except BaseException as error:
                scope.fail_chat(scope.failure or error)
                if scope.failure and scope.failure is not error and isinstance(error, Exception):
                    raise scope.failure from None
                raise
            finally:
                last_words = self.member.host.last_words.pop(scope.chat_id, {})
            if self.asker:
                with self.outer.inner():
                    await stamps.take(self.outer, self.asker, self._answers_among(last_words))
            for update in updates:
                yield update
        if self.was_stopped and isinstance(turn := self.outer.turn, MembersTurn) and not turn.is_over:
            turn.give_up(in_a_call=self.outer.call is not None)
        yield Final(result)

    def _answers_among(self, last_words: dict[str, str]) -> list[str]:
        return [last_words[name] for name in sorted(last_words) if name != self.asker.name]

    async def _begin(self) -> Scope:
        said = messages_in(self.task) or input_messages(self.task)
        with self.outer.inner():
            await self.outer.pace_cut_off()
            names = self.asker.name if self.asker else self.member.host.mention("user"), self.member.name
            return self.outer.begin_chat(
                names, self.member.agent, None, map(content_of, said) if said else [self.task]
            )

    async def _end(self, scope: Scope, result: Any) -> tuple[Any, list[Any]]:
        assert scope.chat
        if scope.failure:  # the host has made a tool's result of it
            raise scope.failure
        updates: list[Any] = []
        self.was_stopped = scope.chat.stopped_by is not None
        if self.was_stopped and (text := scope.take_closing_reply()) is not None:
            await scope.pace(self.member)
            stamps.publish(scope, self.member, {"content": text}, "other", {"after": True})
            result, *updates = self.with_closing_reply(result, text)
        await scope.pace_cut_off()
        scope.end_chat(await self.finish(scope, result))
        return result, updates
