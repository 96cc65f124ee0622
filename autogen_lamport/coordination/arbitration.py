"""`arbitrate`: settling conflicting results, in a way that the log can show to be fair."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..protocol.errors import LamportError, invalid_argument
from ..protocol.records.base import Record, listed
from ..protocol.rules.verdicts import (
    FUNCTION,
    PERSON,
    SCORES,
    agreements,
    best_by,
    best_for_a_person,
    distinct,
    unfit_for,
)
from ..protocol.values import decode
from ..run.run import Run
from .person import ask_a_person, earlier_answer
from .steps import Steps, stored


class Candidate(BaseModel):
    """One agent's result. `by` is the agent or its name."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    by: Any
    result: Any
    confidence: float | None = Field(None, ge=0, le=1)
    evidence: list[Any] = []

    @field_validator("evidence", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given


@dataclass(frozen=True)
class Verdict:
    """In a tie there is no `winner`, and `tied` has a candidate for each of the results that are level."""

    winner: Candidate | None
    tied: tuple[Candidate, ...]
    strategy: str
    candidates: tuple[Candidate, ...]


Judge = Callable[[list[Candidate]], Candidate | Iterable[Candidate] | None]


def arbitrate(
    run: Run,
    candidates: Iterable[Candidate | Mapping[str, Any]],
    strategy: str | Judge = "confidence",
    *,
    name: str = "arbitration",
    by: Any = "arbiter",
    ask: Callable[[str], str] | None = None,
) -> Verdict:
    """Logs the candidates, the strategy and the verdict.

    Args:
        strategy: "confidence", "evidence" (the most items), "vote" (equal results, one vote an agent),
            "person", or a function that takes the candidates and gives one, several for a tie, or None.
        name: What is being decided.
        by: The agent on whose timeline the verdict stands.
        ask: For "person": shows a prompt and gives the answer. By default `input`.
    """
    steps, given = Steps(run, name), _checked(candidates)
    label = _label_of(strategy)
    if ask is not None and (not callable(ask) or inspect.iscoroutinefunction(ask)):
        raise LamportError("`ask` must be a sync function of the prompt")
    body = stored([{"result": one.result, "evidence": one.evidence} for one in given], "a candidate")
    facts = _facts(steps, given, body, label)
    if callable(strategy):
        best = _by_function(strategy, given, facts)
    elif strategy != PERSON:
        best = best_by(strategy, facts)
    elif (earlier := earlier_answer(steps, facts, body)) is not None:
        return _verdict(given, label, earlier)
    else:
        best = best_for_a_person(facts, ask_a_person(steps, by, facts, body, ask or builtins.input))
    agent = steps.actor(by)
    with steps.journal as journal, journal.lock:
        record = steps.take("arbitration", agent, body, strategy=label, candidates=facts, best=best)
        steps.recorder.values.pop(record["seq"])
    return _verdict(given, label, best)


def _verdict(given: list[Candidate], strategy: str, best: list[int]) -> Verdict:
    chosen = tuple(given[index] for index in best)
    return Verdict(None if chosen[1:] else chosen[0], chosen if chosen[1:] else (), strategy, tuple(given))


def _checked(candidates: Any) -> list[Candidate]:
    given = (
        list(candidates) if isinstance(candidates, Iterable) and not isinstance(candidates, Candidate) else []
    )
    if not given or not all(isinstance(one, (Candidate, Mapping)) for one in given):
        raise LamportError("`candidates` must be one or more Candidate objects, or dicts of their fields")
    try:
        return [one if isinstance(one, Candidate) else Candidate.model_validate(one) for one in given]
    except ValidationError as error:
        raise invalid_argument(error) from None


def _label_of(strategy: Any) -> str:
    if callable(strategy) and not inspect.iscoroutinefunction(strategy):
        return f"{FUNCTION}{getattr(strategy, '__name__', type(strategy).__name__)}"
    if not isinstance(strategy, str) or strategy not in (*SCORES, PERSON):
        raise LamportError(f"`strategy` must be {listed([*SCORES, PERSON])}, or a sync function")
    return strategy


def _facts(steps: Steps, given: list[Candidate], body: list[Record], strategy: str) -> list[Record]:
    firsts = agreements([decode(said["result"]) for said in body])
    facts = [
        {
            "by": steps.mention(one.by),
            "confidence": one.confidence,
            "evidence": len(one.evidence),
            "agrees_with": first,
        }
        for one, first in zip(given, firsts, strict=True)
    ]
    if why := unfit_for(strategy, facts):
        raise LamportError(f"cannot arbitrate by {strategy}: {why}")
    return facts


def _by_function(judge: Judge, given: list[Candidate], facts: list[Record]) -> list[int]:
    answer = judge(list(given))
    chosen = (
        given
        if answer is None
        else list(answer)
        if isinstance(answer, Iterable) and not isinstance(answer, Candidate)
        else [answer]
    )
    indexes = [
        next((index for index, one in enumerate(given) if one is pick), None) for pick in chosen or given
    ]
    if None in indexes:
        raise LamportError("a strategy must give one of its candidates, a list of them for a tie, or None")
    return distinct(facts, (index for index in indexes if index is not None))
