"""`market`: independent proposals, each scored without its author's name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..coordination import Candidate, arbitrate
from ..protocol.records.base import listed
from ..run.run import Run
from . import arguments
from .blocking import blocking
from .proceedings import Proceedings, together
from .prompts import scores_format


@dataclass(frozen=True)
class Proposal:
    """`score` is the weighted mean of its `scores`, or None if the evaluator gave none."""

    by: str
    text: str
    score: float | None
    scores: dict[str, float]
    reasons: dict[str, Any]


@dataclass(frozen=True)
class Market:
    """Of proposals that are level, the first wins. There is no `winner` if none was scored."""

    winner: Proposal | None
    proposals: list[Proposal]
    combined: str | None
    errors: list[str]
    stopped: bool


async def a_market(
    run: Run,
    task: str,
    *,
    proposers: Iterable[Any],
    evaluator: Any,
    criteria: Mapping[str, float],
    combine_within: float = 0.1,
    prompts: Mapping[str, str] | None = None,
) -> Market:
    """Picks the proposal with the highest weighted score.

    Args:
        evaluator: It may not be a proposer.
        criteria: The weight of each. They need not add up to 1.
        combine_within: The evaluator merges the proposals that come this close to the best.
        prompts: Your own `propose`, `score`, `merge` or `retry`.
    """
    call, task = Proceedings(run, "market", prompts), arguments.text(task, "task")
    weights = dict(criteria) if isinstance(criteria, Mapping) else criteria
    settings = arguments.settings(criteria=weights, combine_within=combine_within)
    team, judge = call.several(proposers, "proposers"), call.one(evaluator, "evaluator")
    form = scores_format(list(weights))

    def proposed() -> dict[int, str]:
        return {
            number: text for number in range(1, len(team) + 1) if (text := call.value("proposal", number))
        }

    async def work() -> None:
        prompt = call.prompts.fill("propose", task=task, criteria=listed(weights))
        await together(*(call.ask(who, ("proposal", number), prompt) for number, who in enumerate(team, 1)))
        for number, text in proposed().items():
            prompt = call.prompts.fill("score", task=task, proposal=text, format=form)
            await call.ask(judge, ("scores", number), prompt, form)
        ranking = call.rules.ranking()
        if "best" in ranking and call.rules.arbitrated is None:
            candidates = [
                Candidate(by=team[number - 1].seat.name, result=text, confidence=total)
                for number, text in proposed().items()
                if (total := ranking["totals"][number - 1]) is not None
            ]
            await call.scope.pace()
            arbitrate(run, candidates, name=call.steps.piece, by=judge.seat.name)
        if ranking.get("close", [])[1:]:
            texts = (f"Proposal {at}:\n{proposed()[number]}" for at, number in enumerate(ranking["close"], 1))
            prompt = call.prompts.fill("merge", task=task, proposals="\n\n".join(texts))
            await call.ask(judge, ("merge", 1), prompt)

    roles = {"proposers": [who.seat.name for who in team], "evaluator": [judge.seat.name]}
    await call.carry_out(work, judge, {"task": task}, roles=roles, settings=settings)
    proposals = {}
    for number, text in proposed().items():
        judged, total = call.value("scores", number), call.outcome["totals"][number - 1]
        scores, reasons = (
            ({name: judged.scores[name] for name in weights}, judged.reasons) if judged else ({}, {})
        )
        proposals[number] = Proposal(team[number - 1].name, text, total, scores, reasons)
    winner = proposals.get(call.outcome.get("best", 0))
    return Market(winner, list(proposals.values()), call.value("merge"), call.errors, call.cause == "stop")


market = blocking(a_market)
