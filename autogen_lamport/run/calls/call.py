"""The one path of every call: stopped? known? policies; approved? log its start; make it; log its end."""

from __future__ import annotations

import asyncio
import concurrent.futures
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import aclosing, closing, suppress
from typing import Any, NamedTuple

from ...protocol.errors import LogError
from ...protocol.messages import Message
from ...protocol.records.base import Record
from .. import nearby, typed_values
from ..call_log import LoggedCall
from ..finished_calls import take_finished
from ..host import Seat, open_seats
from ..interrupter import Interrupter, times_cancelled
from ..outcomes import Outcome, failure
from ..place import steps_of
from ..replay.errors import recorded_error
from ..scope import scope_in
from ..stops import Halted

_END: Any = object()


class Wait(NamedTuple):
    until: Future[None] | Record  # in a replay, the record whose recorded end is awaited
    seconds: float | None = None


# Of the event loop, for a served chunk to get through a team to its reader, who may cancel at it.
_PASSES_FOR_A_CHUNK = 12
_WITH_ITS_TASK = "task_was_cancelled"  # as by a timeout, and not by a token or by the call itself


class Call(LoggedCall, ABC):
    """An adapter overrides the methods up to `note_in_turn`, to say what the host's values are in a log."""

    @abstractmethod
    def request(self) -> Record:
        """The fields of the record that says what is being asked."""

    def dump(self, value: Any) -> Outcome:
        """What the log keeps of the value that came back."""
        return Outcome({"content": value}, {})

    def load(self, outcome: Outcome) -> Any:
        """The value for an outcome, with the changes that the host would have made."""
        return outcome.body["content"]

    def effects(self, value: Any) -> Message:
        """What else it takes to leave all as this call has left it. `value` is None if it raised."""
        return {}

    def repeat_effects(self, effects: Message) -> None:
        """Comes before `load`, or before an outcome's error is raised."""

    def streamed(self, items: list[Any], value: Any) -> Message:
        """Effects for what a stream gave before its result."""
        return {}

    def stream_again(self, outcome: Outcome) -> list[Any]:
        return []

    def show_start(self, outcome: Outcome) -> None:
        """Tells a user interface what the host would have told it while making the call."""

    def show_end(self, outcome: Outcome, value: Any) -> None:
        """The same, once the value is there."""

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        """As if the call had succeeded with this text instead."""
        return Outcome({"content": text}, {})

    def dump_error(self, error: BaseException) -> Outcome:
        """With `failed` among its fields, a resume knows that the call came to its end."""
        return failure(error)

    def refused(self) -> Any:
        """What the host gets instead, while a stop is in force."""
        raise Halted

    def so_far(self, items: list[Any]) -> Outcome:
        """For one that `can_be_cut`, and was. `items` is what it had streamed."""
        return failure(Halted())

    async def hang_up(self) -> None:
        """Closes what an async one that was cut has left open."""

    def add_usage_of(self, value: Any) -> None:
        """For a value that says what it cost."""

    def succeeded(self) -> None:
        """Called once the outcome of a call that was really made is in the log."""

    def agents_within(self) -> list[Any]:
        """Those that it may chat with, nearest first."""
        return []

    def is_part_of(self, outer: LoggedCall) -> bool:
        """Such as an executor's method that calls its base class's."""
        return outer.kind == self.kind

    def note_in_turn(self, value: Any) -> None:
        if (turn := self.scope.turn) and not self.scope.call:
            turn.origin, turn.produced = self.kind, value

    # What an adapter may call

    def __init__(self, seat: Seat) -> None:
        super().__init__()
        self.seat = seat
        self.scope = scope_in(seat.host)
        self._recorder = seat.host.recorder
        self._is_served = self._has_ended = False
        self._interrupter = Interrupter()
        self._given: list[Any] = []  # what it has streamed
        self.outer = self.scope.call
        self._in_its_place: Outcome | None = None  # from a policy, a denial, or from before a crash

    def asking(self, content: Any) -> Record:
        return {"body": self._recorder.journal.store_body({"content": content})}

    @property
    def redacts(self) -> bool:
        return self._recorder.journal.masks.redacts

    def with_types(self, value: Any, lost: list[str] | None = None) -> Message:
        """Effects for a value that `load` would only come close to. Its parts would get past `redact`."""
        if self.redacts:
            return {}
        dumped = typed_values.dump(value, missing := [] if lost is None else lost)
        return {} if missing else {"value": dumped}

    def exactly(self, outcome: Outcome, otherwise: Any) -> Any:
        try:
            return typed_values.load(outcome.effects["value"]) if "value" in outcome.effects else otherwise
        except typed_values.NotLoaded:  # such as a class that only the tool itself imports
            return otherwise

    def warn_once(self, text: str) -> None:
        nearby.warn_once(self._recorder, text)

    def unwind_turn(self) -> None:
        """For `refused`: a later reply function must not answer in this one's place."""
        if self.scope.turn:
            raise Halted

    def is_passed_over(self) -> bool:
        outer = self.scope.call
        return not self.seat.host.is_in_force() or (outer is not None and self.is_part_of(outer))

    def perform(self, call: Callable[[], Any]) -> Any:
        if self.is_passed_over():
            return call()
        self._blocks = True
        with closing(self._start()) as waits:
            for until, seconds in waits:
                if isinstance(until, Future):
                    with suppress(concurrent.futures.TimeoutError):
                        until.result(seconds)
                else:
                    self._recorder.outcomes.wait_for(until)
        if not self._has_begun:
            return self.refused()
        if self._is_served:
            self._recorder.outcomes.wait_for(self.record)
        if self._is_served or self._in_its_place:
            return self._shown(self._take())
        try:
            value = self.scope.for_call(self).run(call)
        except BaseException as error:
            if self.is_cut and Halted.caused(error) and not self._has_ended:
                return self._value_of(self._cut_outcome([]))
            self._fail(error)
            raise
        return self._succeed(value)

    async def a_perform(self, call: Callable[[], Awaitable[Any]]) -> Any:
        async def as_stream() -> AsyncIterator[Any]:
            yield await call()

        return [item async for item in self.a_stream(as_stream, object)][-1]

    async def a_stream(
        self, start: Callable[[], AsyncIterator[Any]], result: type
    ) -> AsyncGenerator[Any, None]:
        """Passes each item on as it comes. The one that is a `result` ends the call."""
        if self.is_passed_over():
            async for item in start():
                yield item
            return
        await self.scope.pace_cut_off()
        if self.call_id:
            await self._recorder.outcomes.a_wait_for_earlier_tools(self.seat.name, self.call_id)
        await self._recorder.outcomes.a_end_if_outrun(self.seat.name, self.kind)
        with closing(self._start()) as waits:
            for until, seconds in waits:
                if isinstance(until, Future):
                    await asyncio.wait([asyncio.wrap_future(until)], timeout=seconds)
                else:
                    await self._recorder.outcomes.a_wait_for(until)
        if not self._has_begun:
            yield self.refused()
            return
        if self._is_served:
            await self._recorder.outcomes.a_wait_for(self.record)
        if self._is_served or self._in_its_place:
            outcome = self._take()
            try:
                for item in () if result is object else self.stream_again(outcome):
                    self._given.append(item)
                    yield item
                    for _ in range(_PASSES_FOR_A_CHUNK):
                        await asyncio.sleep(0)
                await self._wait_if_cancelled(outcome)
            except (GeneratorExit, asyncio.CancelledError):  # its usage counts all the same
                self._end(outcome)
                raise
            yield self._shown(outcome)
            return
        ended = False
        given = self._given
        try:
            async with aclosing(steps_of(start, self.scope.for_call(self).inner)) as items:
                while not ended:
                    if self.is_cut:
                        raise Halted
                    if (item := await self._interrupter.during(anext(items, _END))) is _END:
                        return
                    if ended := isinstance(item, result):
                        item = self._succeed(item, {} if result is object else self.streamed(given, item))
                    given.append(item)
                    yield item
                async for item in items:
                    yield item
        except BaseException as error:
            if ended:
                raise
            if not (self.is_cut and Halted.caused(error)):
                times = isinstance(error, asyncio.CancelledError) and times_cancelled(asyncio.current_task())
                self._fail(error, self.streamed_so_far(), with_its_task=times > 0)
                raise
        if not ended:
            value = self._value_of(self._cut_outcome(given))
            await self.hang_up()
            yield value

    async def _wait_if_cancelled(self, outcome: Outcome) -> None:
        """A fork may have put an answer in the error's place."""
        is_passed_on = self.seat.host.passes_cancellation_on
        if "error" in outcome.fields and (is_passed_on or _WITH_ITS_TASK in outcome.effects):
            await self._recorder.outcomes.a_wait_if_cancelled(self.record, is_passed_on)

    def streamed_so_far(self) -> Message:
        return self.streamed(self._given, None)

    def cut_short(self) -> None:
        if not (self._is_served or self.record.get("transparent")):
            self._interrupter.interrupt()

    @property
    def is_cut(self) -> bool:
        return self._interrupter.is_due

    def abandon(self) -> None:
        """For one that is cut, and runs on in a thread. What it gives later is dropped."""
        self._end(self._cut_outcome([]))

    def _cut_outcome(self, items: list[Any]) -> Outcome:
        body, fields, effects = self.so_far(items)
        return Outcome(body, fields | {"cancelled": True}, self.effects(None) | effects)

    # The path

    _has_begun = _is_known = _blocks = False

    def _start(self) -> Generator[Wait, None, None]:
        """Gives what must be waited for. The call has then begun, unless a stop has come first."""
        recorder, scope, name = self._recorder, self.scope, self.seat.name
        with recorder.journal as journal, journal.lock:
            if scope.cancel_if_stopped(self.kind, self.seat):
                return
            self._is_known = self._was_begun_before()
            if not self._is_known and recorder.outcomes.knows_next(name, scope.chat_id):
                self._is_known = True
                take_finished(self)  # or a fork would be served it again once it is live
            if self._is_known:
                self._begin()
                return
        for policy in list(recorder.policies):
            self._in_its_place = self._in_its_place or policy(self)
        yield from self._cleared()

    def _cleared(self) -> Generator[Wait, None, None]:
        # One lock for both, so that nothing is logged as starting after a stop.
        with self._recorder.journal as journal, journal.lock:
            if not self.scope.cancel_if_stopped(self.kind, self.seat):
                self._begin()
        yield from ()

    def _was_begun_before(self) -> bool:
        """By the process whose log is resumed."""
        return False

    def _begin(self, **fields: int) -> None:
        recorder = self._recorder
        recorder.calls.begin(self, self.seat.name, self.scope.chat_id, self.request() | fields)
        self._has_begun, self._is_served = True, recorder.outcomes.serves(self.record)
        inner = recorder.outcomes.records_within(self.record) if self._is_served else []
        if names := {record["agent"]: record["name"] for record in inner if record["kind"] == "agent"}:
            self._meet_inner_agents(names)

    def _meet_inner_agents(self, names: dict[str, str]) -> None:
        """Attaches those that the served call would have met, given their log names and their own."""
        roster, held = self._recorder.roster, self.agents_within()
        for name, own in names.items():
            agent = next((agent for agent in held if agent.name == own and self._may_meet(agent)), None)
            if agent is not None and roster.is_free(name) and roster.find(agent) is None:
                roster.bind(agent, name, own)
        for agent in held:
            if roster.find(agent) in names:
                self.seat.host.attach(agent)

    def _may_meet(self, agent: Any) -> bool:
        host = self.seat.host
        return not host.seat(agent) and not (host.why_not_shared(agent) and open_seats(agent))

    def _take(self) -> Outcome:
        outcomes = self._recorder.outcomes
        with self._recorder.journal as journal, journal.lock:
            journal.require_open()
            if self._in_its_place and not self._is_served:
                return self._in_its_place
            outcome, self.usage, histories = outcomes.take(self.record)
            self.seat.host.apply_served(outcomes.records_within(self.record), histories)
            return self._edited(outcome) or outcome

    def _edited(self, outcome: Outcome) -> Outcome | None:
        if (text := self._recorder.outcomes.edit_of_result(self.record)) is None:
            return None
        body, fields, effects = self.with_text(text, outcome)
        return Outcome(body, fields | {"edited": True}, effects)

    def _shown(self, outcome: Outcome) -> Any:
        """Without the lock, since a listener may hold the chat up. What never ran showed nothing."""
        if self._in_its_place:
            return self._value_of(outcome)
        self.show_start(outcome)
        self.show_end(outcome, value := self._value_of(outcome))
        return value

    def _value_of(self, outcome: Outcome) -> Any:
        with self._recorder.journal as journal, journal.lock:
            self._end(outcome)
            try:
                self.repeat_effects(outcome.effects)
                value = None if "error" in outcome.fields else self._loaded(outcome)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                why = f"the logged outcome of {self.seat.name}'s {self.kind} is malformed ({error!r:.100})"
                journal.failure = LogError(why)  # kept, since a host may swallow it
                raise journal.failure from error
        if "error" in outcome.fields:
            raise recorded_error(outcome)
        self.note_in_turn(value)
        return value

    def _loaded(self, outcome: Outcome) -> Any:
        return self.load(outcome)

    def _succeed(self, value: Any, streamed: Message | None = None) -> Any:
        self.add_usage_of(value)
        body, fields, _ = self.dump(value)
        outcome = Outcome(body, fields, self.effects(value) | (streamed or {}))
        if edited := self._edited(outcome):
            return self._value_of(edited)
        if not self._end(outcome):
            raise Halted
        self.note_in_turn(value)
        self.succeeded()
        if self.kind != "model":  # the user's code has run
            self._recorder.renew_wrappers()
        return value

    def _fail(
        self, error: BaseException, streamed: Message | None = None, with_its_task: bool = False
    ) -> None:
        if streamed or isinstance(error, (asyncio.CancelledError, GeneratorExit)):
            self.count_unfinished()
        body, fields, effects = self.dump_error(error)
        effects = effects | {_WITH_ITS_TASK: True} if with_its_task else effects
        self._end(Outcome(body, fields, self.effects(None) | effects | (streamed or {})))

    def _end(self, outcome: Outcome) -> bool:
        """False if it had been abandoned."""
        with self._recorder.journal as journal, journal.lock:
            was_abandoned, self._has_ended = self._has_ended, True
            if journal.usable and not was_abandoned:
                self._recorder.calls.finish(self, outcome)
            return not was_abandoned
