"""One call of a pattern: its chat, its questions and its outcome, new or taken up from a log."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..coordination.steps import NO_BODY, Steps
from ..protocol.answers import Unusable, read_answer
from ..protocol.errors import LogError
from ..protocol.records.base import Record
from ..protocol.rules.pattern_calls import PatternCall, Subject
from ..protocol.values import describe, encode
from ..run import nearby
from ..run.place import Ask
from ..run.run import Run
from ..run.scope import Scope, current_scope, scope_in
from ..run.stops import Halted
from .earlier_calls import EarlierCalls
from .participants import FunctionCall, Participant, participant, several
from .prompts import Prompts

_SIGN_OFF = re.compile(r"(?:\A|\n)\s*TERMINATE\.?\s*\Z")  # the hosts' default instructions ask for it


class CutShort(Exception):
    """By a stop or by a budget. The pattern returns what it has."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


@dataclass(frozen=True)
class Answer:
    """Without an `error`, `value` is the text, or what it holds."""

    said: Any = None
    value: Any = None
    error: str | None = None


class Proceedings:
    """A pattern is a function of its answers. On a resume it runs from its start again, and reads those."""

    def __init__(self, run: Run, pattern: str, prompts: Mapping[str, str] | None, *unused: str) -> None:
        self.steps = Steps(run, pattern)
        self.prompts = Prompts(pattern, prompts, unused)
        self.asker = f"({pattern})"
        self.answers: dict[Subject, Answer] = {}
        self._errors: dict[Subject, str] = {}
        self.cause = "stop"
        self._pattern, self._recorder, self._journal = pattern, self.steps.recorder, self.steps.journal
        self._bodies: dict[bytes, int] | None = {} if pattern == "review" else None
        self._started = time.monotonic()

    def one(self, agent: Any, role: str) -> Participant:
        return participant(self.steps.run, self.asker, agent, role)

    def several(self, agents: Any, role: str) -> list[Participant]:
        return several(self.steps.run, self.asker, agents, role)

    def name_of(self, agent: Any, role: str, others: list[Participant]) -> str:
        """For one that is not asked anything, and so may be only a name."""
        if not isinstance(agent, str):
            return self.one(agent, role).seat.name
        if namesakes := [who.seat.name for who in others if who.name == agent]:
            return namesakes[0]
        with self._journal as journal, journal.lock:
            return self._recorder.roster.resolve(self.steps.label(agent, f"`{role}`"))

    @property
    def errors(self) -> list[str]:
        """In an order that does not depend on who was faster."""
        return [self._errors[subject] for subject in sorted(self._errors, key=lambda subject: subject[::-1])]

    @property
    def outcome(self) -> Record:
        """Empty in a replay of a call that died before it began."""
        return self.rules.outcome() if self.steps.piece in self.steps.pieces.patterns.calls else {}

    def value(self, what: str, number: int = 1) -> Any:
        return self.answers.get((what, number), Answer()).value

    async def carry_out(
        self, work: Callable[[], Awaitable[None]], first: Participant, about: Record, **definition: Any
    ) -> None:
        """`about` has the `task`. The definition is the `roles`, by log names, and the `settings`."""
        around = current_scope()
        outer = around if around and around.journal is self._journal else scope_in(first.seat.host)
        self.scope = outer = replace(outer, host=first.seat.host)
        names = first.seat.host.mention(self.asker), first.seat.name
        body = about | {"prompts": self.prompts.replaced}
        definition["pattern"] = self._pattern
        earlier = EarlierCalls(self.steps, names, body, definition)
        is_new = not earlier.take_up()
        if not is_new and self.rules.ended:
            self.cause = self.rules.ended["cause"]
            await self._try(work)
            return
        goes_on = is_new or earlier.is_unfinished()
        while goes_on:
            with outer.outermost():
                await self._in_a_chat(work, outer, names, body, definition, is_new)
                return
            # A replay has passed the crash that ended this call. Its recording may go on with it.
            goes_on, is_new = earlier.goes_on_past_the_crash(), not earlier.has_begun

    @property
    def rules(self) -> PatternCall:
        return self.steps.pieces.patterns.calls[self.steps.piece]

    async def _in_a_chat(
        self,
        work: Callable[[], Awaitable[None]],
        outer: Scope,
        names: tuple[str, str],
        body: Record,
        definition: Record,
        is_new: bool,
    ) -> None:
        with outer.inner():
            self.scope = outer.begin_chat(names, None, None, [body["task"]])
        if is_new:
            self.steps.piece = f"{self._pattern}-{str(self.scope.chat_id).rpartition('-')[2]}"
        with _until_its_end(self.scope):
            await self._step(self.scope, "pattern", self.asker, body, **definition)
            cut_by = await self._try(work)
            await self.scope.pace()
            self.cause = self.rules.cause() or cut_by or "stop"
            await self._step(self.scope, "outcome", self.asker, cause=self.cause, **self.rules.outcome())

    @staticmethod
    async def _try(work: Callable[[], Awaitable[None]]) -> str | None:
        try:
            await work()
        except CutShort as cut:
            return cut.cause
        return None

    async def _step(self, scope: Scope, kind: str, agent: str, body: Any = NO_BODY, **fields: Any) -> None:
        await scope.pace()
        with self._journal as journal, journal.lock:
            journal.require_open()
            record = self.steps.take(kind, agent, body if body is NO_BODY else encode(body), **fields)
            self._recorder.values.pop(record["seq"], None)

    # Questions

    async def ask(
        self,
        who: Participant,
        subject: Subject,
        prompt: str,
        form: str = "",
        may_fail: bool = True,
        within: Scope | None = None,
    ) -> Answer:
        """Asks again while the answer is unusable. Unless `who` `may_fail`, its error is raised."""
        earlier = self.rules.answers.get(subject)
        answer = self._from_the_log(earlier[-1]) if earlier else None
        if not (answer and self.rules.is_settled(subject)):
            self._require_budget(subject)
            chat = nullcontext(within) if within else self.chat_with(who, self._wording(prompt, form, answer))
            with chat as scope:
                answer = await self._attempts(scope, who, subject, prompt, form, may_fail, answer)
        if answer.error:
            self.note_failure(who, subject, answer.error)
        self.answers[subject] = answer
        return answer

    def note_failure(self, who: Participant, subject: Subject, why: object) -> None:
        self._errors[subject] = f"{who.name} gave no usable {subject[0]}: {why}"

    @contextmanager
    def chat_with(self, who: Participant, opener: str) -> Iterator[Scope]:
        """Each has a chat of its own, which a replay can tell from those that run beside it."""
        if self.rules.ended:
            raise CutShort(self.rules.ended["cause"])
        with replace(self.scope, host=who.seat.host) as outer:
            scope = outer.begin_chat((self.asker, who.seat.name), None, None, [opener])
        scope.ask = Ask(self.asker, who.seat, self._bodies)
        try:
            with _until_its_end(scope):
                yield scope
        finally:
            assert scope.chat and self.scope.chat
            self.scope.chat.stopped_by = self.scope.chat.stopped_by or scope.chat.stopped_by

    async def require_no_stop(self, scope: Scope, who: Participant) -> None:
        await scope.pace()
        self._journal.require_open()
        if scope.cancel_if_stopped("question", who.seat):
            raise CutShort("stop")

    def _wording(self, prompt: str, form: str, last: Answer | None) -> str:
        if last is None:
            return prompt
        return self.prompts.fill("retry", prompt=prompt, answer=last.said, error=last.error, format=form)

    async def _attempts(
        self,
        scope: Scope,
        who: Participant,
        subject: Subject,
        prompt: str,
        form: str,
        may_fail: bool,
        answer: Answer | None,
    ) -> Answer:
        what, number = subject
        while not (answer and self.rules.is_settled(subject)):
            if answer:
                self._require_budget(subject)
            await self.require_no_stop(scope, who)
            wording = self._wording(prompt, form, answer)
            await self._step(scope, "question", who.seat.name, wording, what=what, number=number)
            if (resumption := self._recorder.resumption) and scope.ask:
                scope.ask.finished, scope.ask.unfinished = resumption.finished_calls.take(
                    (self.steps.piece, *subject)
                )
            answer, fields = await self._answer(scope, who, what, wording, prompt, may_fail)
            await self._step(scope, "answer", who.seat.name, answer.said, what=what, number=number, **fields)
            if "tokens" in self.rules.settings and not (who.function or answer.error or self.rules.tokens):
                why = f"{who.name} reported no usage to this run, so reflect's `tokens` may never be reached"
                nearby.warn_once(self._recorder, f"{why}: have its client report that, or limit `rounds`")
        return answer

    async def _answer(
        self, scope: Scope, who: Participant, what: str, prompt: str, first_prompt: str, may_fail: bool
    ) -> tuple[Answer, Record]:
        said: Any = None
        why = "it gave no reply"
        try:
            if who.function:
                said = await FunctionCall(who, prompt).texts()
            else:
                await scope.pace()
                scope.put_question(who.seat, prompt)
                said = await who.seat.host.ask(who.seat, prompt)
        except Exception as error:
            self._journal.require_open()  # the run's own failure is no participant's
            if not Halted.caused(error):
                if not may_fail and scope.chat_id not in self.rules.cut_short:
                    raise
                why = self._journal.masks.without_secrets(f"{type(error).__name__}: {describe(error)}")
        self._journal.require_open()
        if scope.chat_id in self.rules.cut_short:  # what came back may be half done
            raise CutShort("stop")
        if said is None:
            await self.require_no_stop(scope, who)
            return Answer(error=why), {"error": "failed", "why": why}
        said = _SIGN_OFF.sub("", said).rstrip() if isinstance(said, str) and _SIGN_OFF.search(said) else said
        try:
            value, facts = read_answer(
                what, said, self.rules.settings, first_prompt, self._journal.masks.clean
            )
        except Unusable as fault:
            return Answer(said, None, str(fault)), {"error": "unusable", "why": str(fault)}
        return Answer(said, value), facts

    def _from_the_log(self, record: Record) -> Answer:
        said = self._recorder.logged_body(record["body"]).get("content")
        if "error" in record:
            return Answer(said, None, self._recorder.logged_body(record["why"]).get("content"))
        try:
            return Answer(said, read_answer(record["what"], said, self.rules.settings)[0])
        except Unusable as fault:
            raise LogError(f"cannot resume {self.steps.piece}: an answer was redacted, and {fault}") from None

    def _require_budget(self, subject: Subject) -> None:
        """A draft is always verified, since that costs no tokens and tells which is best."""
        rules, outcomes = self.rules, self._recorder.outcomes
        if rules.ended:
            raise CutShort(rules.ended["cause"])
        if subject[0] == "failures" or not rules.heard:
            return
        if rules.is_out_of_tokens:
            raise CutShort("tokens")
        if outcomes.is_live:
            is_late = time.monotonic() - self._started >= rules.settings.get("seconds", float("inf"))
        else:
            with self.scope.inner(), self._journal as journal, journal.lock:
                end = outcomes.recorded_next(self.asker, self.scope.chat_id) or {}
            is_late = end.get("cause") == "seconds" and len(end.get("after", ())) == len(rules.heard)
        if is_late:
            raise CutShort("seconds")


@contextmanager
def _until_its_end(scope: Scope) -> Iterator[None]:
    with scope:
        try:
            yield
        except CutShort:
            scope.end_chat("no_reply")
            raise
        except BaseException as error:
            scope.fail_chat(error)
            raise
        scope.end_chat("answered")


async def together(*work: Awaitable[Any]) -> None:
    """All get to their end, since a thread that is at work for one of them cannot be cancelled."""
    raise_the_worst(await asyncio.gather(*work, return_exceptions=True))


def raise_the_worst(results: list[Any]) -> None:
    errors = [result for result in results if isinstance(result, BaseException)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, CutShort))
