"""`review`: reviewers who work in parallel, and see neither each other nor what the author thinks."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..protocol.answers import Flaw
from ..run.run import Run
from . import arguments
from .blocking import blocking
from .overlap import overlaps
from .proceedings import Proceedings, together
from .prompts import CRITIQUE_FORMAT


@dataclass(frozen=True)
class Review:
    by: str
    score: float
    flaws: list[Flaw]


@dataclass(frozen=True)
class Reviews:
    """`reviews` has those that were given, in the reviewers' order. `errors` says why any other was not."""

    approved: bool
    required_fixes: list[Flaw]
    suggestions: list[Flaw]
    reviews: list[Review]
    errors: list[str]
    stopped: bool


async def a_review(
    run: Run,
    artifact: str,
    *,
    author: Any,
    reviewers: Iterable[Any],
    self_assessment: str | None = None,
    prompts: Mapping[str, str] | None = None,
) -> Reviews:
    """Approves the work if every reviewer answers, and none finds a critical flaw.

    Args:
        author: The agent, or a name. It is not asked anything, and may not be a reviewer.
        self_assessment: It is logged and shown to nobody. `check` warns if it reaches a reviewer.
        prompts: Your own `review` or `retry`.
    """
    call, about = Proceedings(run, "review", prompts), {"task": arguments.text(artifact, "artifact")}
    if self_assessment is not None and self_assessment != "":
        about["self_assessment"] = arguments.text(self_assessment, "self_assessment")
    team = call.several(reviewers, "reviewers")
    roles = {"author": [call.name_of(author, "author", team)], "reviewers": [who.seat.name for who in team]}
    if pairs := overlaps(who.seat.agent for who in team):
        names = ", ".join(f"{one.name} and {other.name}" for one, other in pairs)
        text = f"these reviewers overlap: {names} have the same instructions, description, tools and model"
        warnings.warn(f"{text}, so they only repeat each other's work", stacklevel=2)
    prompt = call.prompts.fill("review", artifact=about["task"], format=CRITIQUE_FORMAT)

    async def work() -> None:
        await together(
            *(call.ask(who, ("review", n), prompt, CRITIQUE_FORMAT) for n, who in enumerate(team, 1))
        )

    await call.carry_out(work, team[0], about, roles=roles, settings={})
    critiques = [(who, call.value("review", number)) for number, who in enumerate(team, 1)]
    reviews = [Review(who.name, critique.score, critique.flaws) for who, critique in critiques if critique]
    flaws = [flaw for each in reviews for flaw in each.flaws]
    return Reviews(
        approved=call.outcome.get("approved", False),
        required_fixes=[flaw for flaw in flaws if flaw.severity == "critical"],
        suggestions=[flaw for flaw in flaws if flaw.severity != "critical"],
        reviews=reviews,
        errors=call.errors,
        stopped=call.cause == "stop",
    )


review = blocking(a_review)
