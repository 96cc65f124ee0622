"""What one call of a pattern has been told so far, and the outcome that must follow from that."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..records.base import Record
from .steps import Cause

if TYPE_CHECKING:
    from .independence import Independence

ATTEMPTS = 3
FINISHED = "finished"
Subject = tuple[str, int]  # such as ("draft", 2)
_PATIENCE = 2  # drafts in a row without a new best
_DIGITS = 12  # so that a total is the same in any order of its criteria


class PatternCall:
    def __init__(self, record: Record) -> None:
        self.pattern: str = record["pattern"]
        self.roles: dict[str, list[str]] = record["roles"]
        self.settings: Record = record["settings"]
        self.began = Cause.of(record)
        self.questions: dict[Subject, Cause] = {}  # those not yet answered
        self.answers: dict[Subject, list[Record]] = {}  # each attempt's
        self.heard: list[Cause] = []  # all the answers, in order
        self.tokens = 0
        self.cut_short: set[str] = set()  # the chats of the questions that a stop has ended
        self.within: tuple[PatternCall, str | None] | None = None  # another's question, such as to `verify`
        self.arbitrated: list[float] | None = None
        self.ended: Record | None = None  # for good, and not by a stop
        self.independence: Independence | None = None

    def cut_off(self, question: str | None) -> None:
        """By a stop. What waits for this call gets only half an answer too."""
        waiting, call = [self], self
        while question:
            call.cut_short.add(question)
            if not call.within or call.within[0] in waiting:
                return
            call, question = call.within
            waiting.append(call)

    def is_settled(self, subject: Subject) -> bool:
        attempts = self.answers.get(subject, [])
        return len(attempts) >= ATTEMPTS or any(one.get("error") != "unusable" for one in attempts)

    def accepted(self, subject: Subject) -> Record:
        """Empty if there is no usable answer."""
        return next((one for one in self.answers.get(subject, ()) if "error" not in one), {})

    def numbers(self, what: str) -> list[int]:
        return sorted(number for kind, number in self.answers if kind == what)

    def outcome(self) -> Record:
        """Its fields, but for the cause."""
        if self.pattern == "reflect":
            best = self.best_draft(len(self.numbers("draft")))
            return {"best": best} if best else {}
        if self.pattern == "review":
            reviews = [self.accepted(("review", number)) for number in self._of_each("reviewers")]
            return {"approved": bool(reviews) and all(one.get("critical") == 0 for one in reviews)}
        return self.ranking() if self.pattern == "market" else {}

    def cause(self) -> str | None:
        """Why it ends by itself here, if it does."""
        if self.pattern == "reflect":
            return self.cause_after(len(self.numbers("draft")))
        return FINISHED if all(map(self.is_settled, self._needed())) else None

    def _needed(self) -> list[Subject]:
        if self.pattern == "review":
            return [("review", number) for number in self._of_each("reviewers")]
        if self.pattern == "delegate":
            return [("answer" if self.accepted(("plan", 1)) else "plan", 1)]
        proposals = [("proposal", number) for number in self._of_each("proposers")]
        scores = [("scores", subject[1]) for subject in proposals if self.accepted(subject)]
        return [*proposals, *scores, *([("merge", 1)] if self.ranking().get("close", [])[1:] else [])]

    def _of_each(self, role: str) -> range:
        return range(1, len(self.roles.get(role, ())) + 1)

    # reflect

    def _rank(self, draft: int) -> tuple[float, float]:
        """Lower is better. A draft that was not verified, or not scored, comes after those that were."""
        failures = self.accepted(("failures", draft)).get("count", math.inf) if "verify" in self.roles else 0
        return failures, -self.accepted(("critique", draft)).get("score", -1)

    def best_draft(self, rounds: int) -> int | None:
        drafts = [number for number in range(1, rounds + 1) if self.accepted(("draft", number))]
        return min(drafts, key=self._rank, default=None)

    def cause_after(self, rounds: int) -> str | None:
        judges = [
            what for what, role in (("failures", "verify"), ("critique", "critic")) if role in self.roles
        ]
        needed = ["draft", *(judges if self.accepted(("draft", rounds)) else ())]
        if not all(self.is_settled((what, rounds)) for what in needed):
            return None
        failures, minus_score = self._rank(rounds)
        is_good_enough = "critic" not in self.roles or -minus_score >= self.settings.get("threshold", 1)
        if self.accepted(("draft", rounds)) and not failures and is_good_enough:
            return "verified" if "verify" in self.roles else "threshold"
        if rounds >= self.settings.get("rounds", 1):
            return "rounds"
        return "no_progress" if rounds - (self.best_draft(rounds) or 0) >= _PATIENCE else None

    @property
    def is_out_of_tokens(self) -> bool:
        return bool(self.tokens >= self.settings.get("tokens", math.inf))

    # market

    def ranking(self) -> Record:
        totals = [self._total(number) for number in self._of_each("proposers")]
        scored = {number: total for number, total in enumerate(totals, 1) if total is not None}
        if not scored:
            return {"totals": totals}
        best, margin = max(scored, key=scored.__getitem__), self.settings.get("combine_within", 0)
        close = [number for number, total in scored.items() if round(scored[best] - total, _DIGITS) <= margin]
        return {"totals": totals, "best": best, "close": close}

    def _total(self, proposal: int) -> float | None:
        scores, weights = self.accepted(("scores", proposal)).get("scores"), self.settings.get("criteria")
        if not (scores and weights):
            return None
        heaviest = max(weights.values())  # so that no sum overflows
        shares = {name: weight / heaviest for name, weight in weights.items()}
        weighted = math.fsum(share * scores.get(name, 0) for name, share in shares.items())
        return round(weighted / math.fsum(shares.values()), _DIGITS)
