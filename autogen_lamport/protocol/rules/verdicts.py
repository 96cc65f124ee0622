"""The strategies whose verdict follows from the candidates, for `arbitrate` and for the checker alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from ..findings import Finding, finding
from ..lists import same
from ..records.base import Record
from ..values import HIDDEN, Erased, decode
from .steps import Breach, Cast, Cause

PERSON = "person"
FUNCTION = "function "  # and its name


def _votes(candidates: list[Record]) -> list[float]:
    votes = Counter(candidate["agrees_with"] for candidate in candidates)
    return [votes[candidate["agrees_with"]] for candidate in candidates]


SCORES: dict[str, Callable[[list[Record]], list[float]]] = {
    "confidence": lambda candidates: [candidate["confidence"] or 0 for candidate in candidates],
    "evidence": lambda candidates: [candidate["evidence"] for candidate in candidates],
    "vote": _votes,
}


def agreements(results: list[Any]) -> list[int]:
    """For each result, the first that is equal to it."""
    return [
        next(at for at, other in enumerate(results) if at == index or same(other, result))
        for index, result in enumerate(results)
    ]


def unfit_for(strategy: str, candidates: list[Record]) -> str | None:
    if strategy not in (*SCORES, PERSON) and not strategy.startswith(FUNCTION):
        return "there is no such strategy"
    if strategy == "confidence" and (
        unsure := [one["by"] for one in candidates if one["confidence"] is None]
    ):
        return f"each candidate needs a confidence, and there is none from {', '.join(unsure)}"
    if strategy == "vote" and len({one["by"] for one in candidates}) < len(candidates):
        return "in a vote each agent may have only one candidate"
    return None


def distinct(candidates: list[Record], indexes: Iterable[int]) -> list[int]:
    """Candidates that agree are not tied with each other: the first stands for them."""
    firsts: dict[int, int] = {}
    for index in sorted(indexes):
        firsts.setdefault(candidates[index]["agrees_with"], index)
    return list(firsts.values())


def best_by(strategy: str, candidates: list[Record]) -> list[int]:
    scores = SCORES[strategy](candidates)
    highest = max(scores)
    return distinct(candidates, (index for index, score in enumerate(scores) if score == highest))


def best_for_a_person(candidates: list[Record], choice: int | None) -> list[int]:
    return distinct(candidates, range(len(candidates))) if choice is None else [choice]


class VerdictRules:
    def __init__(self, cast: Cast) -> None:
        self._cast = cast
        # What people chose when each agent asked, not yet used.
        self.answers: dict[str, list[int | None]] = {}

    def answered(self, result: Record) -> None:
        self.answers.setdefault(result["agent"], []).append(result.get("choice"))

    def inputs(self, record: Record) -> list[Cause]:
        return self._cast.last_events(candidate["by"] for candidate in record["candidates"])

    def judge(self, record: Record) -> Breach | None:
        strategy, candidates, best = record["strategy"], record["candidates"], record["best"]
        if not best or max(best) >= len(candidates):
            why = "it names no candidate"
        elif unfit := unfit_for(strategy, candidates):
            why = unfit
        elif strategy in SCORES and best != best_by(strategy, candidates):
            why = f"the candidates' {strategy} gives {best_by(strategy, candidates)}"
        elif strategy == PERSON and self._answer_for(record) is None:
            why = "no person's answer in the log says so"
        else:
            return None
        return Breach(
            "wrong-verdict", f'the verdict on "{record["piece"]}" is {best}, but {why}', senseless=True
        )

    def _answer_for(self, record: Record) -> int | None:
        answers = enumerate(self.answers.get(record["agent"], ()))
        return next(
            (
                at
                for at, choice in answers
                if best_for_a_person(record["candidates"], choice) == record["best"]
            ),
            None,
        )

    def apply(self, record: Record) -> list[Finding]:
        if record["strategy"] == PERSON and (at := self._answer_for(record)) is not None:
            del self.answers[record["agent"]][at]
        if self._fits_its_body(record):
            return []
        text = f'the figures of the verdict on "{record["piece"]}" are not those of its results and evidence'
        return [finding("wrong-verdict", text, record["seq"])]

    def _fits_its_body(self, record: Record) -> bool:
        """A verdict's record holds its own body, with no shared text."""
        candidates = record["candidates"]
        try:
            stored = record["bodies"][str(record["body"])]
            if isinstance(stored.get("content"), Erased):
                return True
            said = decode(stored)["content"]
            results, counts = [one["result"] for one in said], [len(one["evidence"]) for one in said]
        except (KeyError, TypeError, ValueError):
            return False
        claimed = [one["agrees_with"] for one in candidates]
        masked = self._cast.redacted or HIDDEN in repr(results)  # then results that differed may look alike
        return counts == [one["evidence"] for one in candidates] and (
            masked or claimed == agreements(results)
        )
