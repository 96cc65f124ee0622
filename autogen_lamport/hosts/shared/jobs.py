"""The one way in which a model call, tool, code block, prompt or summary is started and logged."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, ClassVar

from ...protocol.errors import LogError
from ...protocol.records import Record
from ...protocol.values import decode, encode
from ...run.replay.errors import recorded_error
from ...run.stopping import Halted
from ...run.work import Outcome, Work, failure
from .scope import Scope, scope_in
from .session import Actor


class Job(ABC):
    kind: ClassVar[str]

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.session = actor.session
        self.scope = scope_in(actor.session)
        self.served = False
        self._earlier: Outcome | None = None

    @abstractmethod
    def request(self) -> Record:
        """The fields of the record that says what is being asked."""

    def outcome(self, value: Any) -> Outcome:
        """What the log keeps of the value that came back."""
        return Outcome({"content": value}, {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        """The value for an outcome from a log, with the changes that the host would have made."""
        return outcome.body["content"]

    def cancelled(self) -> Any:
        """What the host gets instead, while a stop is in force."""
        raise Halted

    def asking(self, content: Any) -> Record:
        return {"body": self.session.journal.store_body({"content": content})}

    def usage_of(self, value: Any, work: Work) -> None:  # noqa: B027
        """Adds to the work what the value says that it cost."""

    def as_stored(self, value: Any) -> Any:
        return decode(encode(value, self.session.journal.masks.cleaner()))

    def earlier_outcome(self) -> Outcome | None:
        """For work that a resumed log shows as begun already."""
        return None

    def meet_inner_agents(self, names: dict[str, str]) -> None:  # noqa: B027
        """Attaches the agents that served work would have met, given their log names and their own."""

    def note_in_turn(self, value: Any) -> None:
        if (turn := self.scope.turn) and not self.scope.work:
            turn.origin, turn.produced = self.kind, value

    def unwind_turn(self) -> None:
        """A later reply function must not answer in this one's place."""
        if self.scope.turn:
            raise Halted

    def perform(self, call: Callable[[], Any]) -> Any:
        if self._is_part_of_another():
            return call()
        work = self._begin()
        if work is None:
            return self.cancelled()
        if self.served:
            self.session.director.wait_for(work)
        if self.served or self._earlier:
            return self._from_the_log(work)
        try:
            with self._scope_of(work):
                value = call()
        except BaseException as error:
            self._end(work, failure(error))
            raise
        return self._succeed(work, value)

    async def a_perform(self, call: Callable[[], Awaitable[Any]]) -> Any:
        if self._is_part_of_another():
            return await call()
        work = self._begin()
        if work is None:
            return self.cancelled()
        if self.served:
            await self.session.director.a_wait_for(work)
        if self.served or self._earlier:
            return self._from_the_log(work)
        try:
            with self._scope_of(work):
                value = await call()
        except BaseException as error:
            self._end(work, failure(error))
            raise
        return self._succeed(work, value)

    async def a_stream(
        self, start: Callable[[], AsyncIterator[Any]], result: type
    ) -> AsyncGenerator[Any, None]:
        """Passes each item on as it comes. The one that is a `result` ends the work."""
        if self._is_part_of_another():
            async for item in start():
                yield item
            return
        work = self._begin()
        if work and self.served:
            await self.session.director.a_wait_for(work)
        if work is None or self.served or self._earlier:
            yield self._from_the_log(work) if work else self.cancelled()
            return
        ended = False
        try:
            async with aclosing(steps_of(start, self._scope_of(work))) as items:
                async for item in items:
                    if isinstance(item, result) and not ended:
                        ended = True
                        self._succeed(work, item)
                    yield item
        except BaseException as error:
            if not ended:
                self._end(work, failure(error))
            raise

    def _is_part_of_another(self) -> bool:
        """Such as an executor's method that calls its base class's."""
        return not self.session.is_open or bool(
            self.scope.work and self.scope.work.kind == self.kind != "tool"
        )

    def _begin(self) -> Work | None:
        session = self.session
        with session.journal:  # one lock for both, so that nothing is logged as starting after a stop
            if session.forbids(self.kind, self.actor, self.scope):
                return None
            self._earlier = self.earlier_outcome()
            work = session.recorder.work.begin(self.kind, self.actor.name, self.scope.chat_id, self.request())
            self.served = session.director.serves(work)
            inner = session.director.records_within(work) if self.served else []
            if names := {record["agent"]: record["name"] for record in inner if record["kind"] == "agent"}:
                self.meet_inner_agents(names)
            return work

    def _from_the_log(self, work: Work) -> Any:
        session = self.session
        with session.journal as journal:
            journal.require_open()
            outcome, histories = (self._earlier, {}) if self._earlier else session.director.take(work)
            session.apply_served(session.director.records_within(work) if self.served else [], histories)
            self._end(work, outcome)
            if "error" in outcome.fields:
                raise recorded_error(outcome)
            try:
                value = self.rebuild(outcome, work)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                why = f"the logged outcome of {self.actor.name}'s {self.kind} is malformed ({error!r:.100})"
                journal.failure = LogError(why)  # latched, since a host may swallow it
                raise journal.failure from error
        self.note_in_turn(value)
        return value

    def _scope_of(self, work: Work) -> Scope:
        scope = self.scope.inner()
        scope.work, scope.within = work, work.record["seq"]
        return scope

    def _succeed(self, work: Work, value: Any) -> Any:
        self.usage_of(value, work)
        self._end(work, self.outcome(value))
        self.note_in_turn(value)
        return value

    def _end(self, work: Work, outcome: Outcome) -> None:
        with self.session.journal as journal:
            if journal.usable:
                self.session.recorder.work.finish(work, outcome)


async def steps_of(start: Callable[[], AsyncIterator[Any]], scope: Scope) -> AsyncGenerator[Any, None]:
    """Runs a generator within the scope, which must not leak to whoever consumes it."""
    with scope.inner():
        items = aiter(start())
    try:
        while True:
            with scope.inner():
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if close := getattr(items, "aclose", None):
            with scope.inner():
                await close()
