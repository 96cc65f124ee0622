"""`reflect`: draft, critique, revise."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..protocol.answers import Flaw
from ..protocol.errors import LamportError
from ..run.run import Run
from . import arguments
from .blocking import blocking
from .lessons import Lessons
from .participants import users_function
from .proceedings import CutShort, Proceedings
from .prompts import CRITIQUE_FORMAT

if TYPE_CHECKING:
    from ..memory import Memory


@dataclass(frozen=True)
class Draft:
    """`failures` is None if it was not verified, and `score` if it was not scored."""

    text: str
    failures: list[str] | None
    score: float | None
    flaws: list[Flaw]


@dataclass(frozen=True)
class Reflection:
    """`rounds` is how many `drafts` there are. `best` is None only if a stop came before the first."""

    best: str | None
    rounds: int
    cause: str
    drafts: list[Draft]
    errors: list[str]


async def a_reflect(
    run: Run,
    task: str,
    *,
    author: Any,
    critic: Any = None,
    verify: Callable[[str], Any] | None = None,
    threshold: float = 0.9,
    rounds: int = 3,
    tokens: int | None = None,
    seconds: float | None = None,
    evidence: Callable[[str], Any] | None = None,
    memory: Memory | None = None,
    prompts: Mapping[str, str] | None = None,
) -> Reflection:
    """Has the author revise its work until it passes `verify` and the critic scores it at the `threshold`.

    Args:
        verify: Gives a draft's failures, or an empty list. Either it or the critic may be left out.
        rounds: The most drafts.
        tokens: No agent is asked once this many are used.
        seconds: Nor after this long.
        evidence: Gives texts for the critic to check a draft against.
        memory: The author is given its lessons first. The failures and serious flaws become new ones.
        prompts: Your own `draft`, `critique`, `revise` or `retry`.
    """
    call = Proceedings(run, "reflect", prompts, *(["evidence"] if evidence is None else []))
    task = arguments.text(task, "task")
    settings = arguments.settings(threshold=threshold, rounds=rounds, tokens=tokens, seconds=seconds)
    if critic is None and (verify is None or evidence is not None):
        raise LamportError(
            "`evidence` needs a `critic`" if verify else "reflect needs a `critic` or `verify`"
        )
    cast = {"author": call.one(author, "author")} | (
        {} if critic is None else {"critic": call.one(critic, "critic")}
    )
    for role, function in (("verify", verify), ("evidence", evidence)):
        if function is not None:
            cast[role] = users_function(cast["author"].seat.host, function, role)

    lessons = Lessons(call, memory, task, cast)

    async def judge(number: int, draft: str) -> None:
        if verify is not None:
            await call.ask(cast["verify"], ("failures", number), draft, may_fail=False)
        if evidence is not None:
            await call.ask(cast["evidence"], ("evidence", number), draft, may_fail=False)
        if critic is not None:
            texts = _section("Check the draft against this evidence", call.value("evidence", number))
            prompt = call.prompts.fill(
                "critique", task=task, draft=draft, evidence=texts and f"{texts}\n\n", format=CRITIQUE_FORMAT
            )
            await call.ask(cast["critic"], ("critique", number), prompt, CRITIQUE_FORMAT)

    async def work() -> None:
        recalled = await lessons.recalled()
        try:
            await revise(recalled)
        except CutShort:
            await lessons.leave()
            raise
        await lessons.leave()

    async def revise(recalled: str) -> None:
        prompt = recalled + call.prompts.fill("draft", task=task)
        for number in itertools.count(1):
            answer = await call.ask(cast["author"], ("draft", number), prompt, may_fail=number > 1)
            if answer.error and number == 1:
                raise LamportError(call.errors[-1])
            if not answer.error:
                await judge(number, answer.value)
                feedback = _feedback(_draft(call, number))
                prompt = recalled + call.prompts.fill(
                    "revise", task=task, draft=answer.value, feedback=feedback
                )
            if call.rules.cause_after(number):
                return

    roles = {role: [who.seat.name] for role, who in cast.items()}
    await call.carry_out(work, cast["author"], {"task": task}, roles=roles, settings=settings)
    drafts = [
        _draft(call, number) for what, number in call.answers if what == "draft" and call.value(what, number)
    ]
    best = call.value("draft", call.outcome.get("best", 0))
    return Reflection(best, len(drafts), call.cause, drafts, call.errors)


def _draft(call: Proceedings, number: int) -> Draft:
    critique = call.value("critique", number)
    score, flaws = (critique.score, critique.flaws) if critique else (None, [])
    return Draft(call.value("draft", number), call.value("failures", number), score, flaws)


def _feedback(draft: Draft) -> str:
    sections = [
        _section("It failed these checks, which must pass", draft.failures),
        "" if draft.score is None else f"A critic scored it {draft.score:g} out of 1.",
        _section("The critic found these flaws", draft.flaws),
    ]
    return "\n\n".join(filter(None, sections)) or "Look for its flaws yourself."


def _section(title: str, items: list[Any] | None) -> str:
    return "\n".join([f"{title}:", *(f"- {item}" for item in items)]) if items else ""


reflect = blocking(a_reflect)
