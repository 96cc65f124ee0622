"""The one way in which a model call, tool, code block, prompt or summary is started and logged."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, aclosing
from typing import Any, ClassVar

from ...protocol.errors import LogError
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.values import decode, encode
from ...run import typed_values
from ...run.replay.errors import recorded_error
from ...run.stopping import Halted
from ...run.work import Outcome, Work, failure
from .patching import renew_class_patches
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

    def effects(self, value: Any) -> Message:
        """What else a replay needs, to leave what this work has left. `value` is None if it raised."""
        return {}

    def repeat_effects(self, effects: Message, work: Work) -> None:  # noqa: B027
        """For an outcome from a log, be it a value or an error."""

    def with_types(self, value: Any, lost: list[str] | None = None) -> Message:
        """Effects for a value that `rebuild` would only come close to. Its parts would get past `redact`."""
        if self.session.journal.masks.redacts:
            return {}
        dumped = typed_values.dump(value, missing := [] if lost is None else lost)
        return {} if missing else {"value": dumped}

    def exactly(self, outcome: Outcome, otherwise: Any) -> Any:
        try:
            return typed_values.load(outcome.effects["value"]) if "value" in outcome.effects else otherwise
        except typed_values.NotLoaded:  # such as a class that only the tool itself imports
            return otherwise

    def streamed(self, items: list[Any], value: Any) -> Message:
        """Effects for what a stream gave before its result."""
        return {}

    def stream_again(self, outcome: Outcome) -> list[Any]:
        return []

    def cancelled(self) -> Any:
        """What the host gets instead, while a stop is in force."""
        raise Halted

    def asking(self, content: Any) -> Record:
        return {"body": self.session.journal.store_body({"content": content})}

    def begun(self) -> None:  # noqa: B027
        """Called once the request is in the log, under the same lock."""

    def succeeded(self, work: Work) -> None:  # noqa: B027
        """Called once the outcome of work that really ran is in the log."""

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
            value = self._scope_of(work).run(call)
        except BaseException as error:
            self._fail(work, error)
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
            self._fail(work, error)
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
        if work is None:
            yield self.cancelled()
            return
        if self.served or self._earlier:
            outcome = self._take(work)
            for item in self.stream_again(outcome):
                yield item
            yield self._value_of(outcome, work)
            return
        ended = False
        given: list[Any] = []
        try:
            async with aclosing(steps_of(start, self._scope_of(work).inner)) as items:
                async for item in items:
                    if not ended and (ended := isinstance(item, result)):
                        self._succeed(work, item, self.streamed(given, item))
                    given.append(item)
                    yield item
        except BaseException as error:
            if not ended:
                self._fail(work, error, self.streamed(given, None))
            raise

    def _is_part_of_another(self) -> bool:
        """Such as an executor's method that calls its base class's."""
        if not self.session.is_open:
            self.session.refuse_if_outlived()
            return True
        return bool(self.scope.work and self.scope.work.kind == self.kind != "tool")

    def _begin(self) -> Work | None:
        session = self.session
        with (
            session.journal as journal,
            journal.lock,
        ):  # one lock for both, so that nothing is logged as starting after a stop
            if session.forbids(self.kind, self.actor, self.scope):
                return None
            earlier = self.earlier_outcome()
            work = session.recorder.work.begin(self.kind, self.actor.name, self.scope.chat_id, self.request())
            self.begun()
            self.served = session.director.serves(work)
            self._earlier = None if self.served else earlier
            inner = session.director.records_within(work) if self.served else []
            if names := {record["agent"]: record["name"] for record in inner if record["kind"] == "agent"}:
                self.meet_inner_agents(names)
            return work

    def _from_the_log(self, work: Work) -> Any:
        return self._value_of(self._take(work), work)

    def _take(self, work: Work) -> Outcome:
        session = self.session
        with session.journal as journal, journal.lock:
            journal.require_open()
            outcome, histories = (self._earlier, {}) if self._earlier else session.director.take(work)
            session.apply_served(session.director.records_within(work) if self.served else [], histories)
            return outcome

    def _value_of(self, outcome: Outcome, work: Work) -> Any:
        with self.session.journal as journal, journal.lock:
            self._end(work, outcome)
            try:
                self.repeat_effects(outcome.effects, work)
                value = None if "error" in outcome.fields else self.rebuild(outcome, work)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                why = f"the logged outcome of {self.actor.name}'s {self.kind} is malformed ({error!r:.100})"
                journal.failure = LogError(why)  # latched, since a host may swallow it
                raise journal.failure from error
        if "error" in outcome.fields:
            raise recorded_error(outcome)
        self.note_in_turn(value)
        return value

    def _scope_of(self, work: Work) -> Scope:
        scope = self.scope.inner()
        scope.work, scope.within = work, work.record["seq"]
        return scope

    def _succeed(self, work: Work, value: Any, streamed: Message | None = None) -> Any:
        self.usage_of(value, work)
        body, fields, _ = self.outcome(value)
        self._end(work, Outcome(body, fields, self.effects(value) | (streamed or {})))
        self.note_in_turn(value)
        self.succeeded(work)
        if self.kind != "model":  # the user's code has run
            renew_class_patches()
        return value

    def _fail(self, work: Work, error: BaseException, streamed: Message | None = None) -> None:
        self._end(work, failure(error)._replace(effects=self.effects(None) | (streamed or {})))

    def _end(self, work: Work, outcome: Outcome) -> None:
        with self.session.journal as journal, journal.lock:
            if journal.usable:
                self.session.recorder.work.finish(work, outcome)


async def steps_of(
    start: Callable[[], AsyncIterator[Any]], within: Callable[[], AbstractContextManager[object]]
) -> AsyncGenerator[Any, None]:
    """Runs a generator within a scope, which must not leak to whoever consumes it."""
    with within():
        items = aiter(start())
    try:
        while True:
            with within():
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if close := getattr(items, "aclose", None):
            with within():
                await close()
