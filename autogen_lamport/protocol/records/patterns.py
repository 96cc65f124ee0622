"""The records of the team patterns. `piece` names one call of a pattern."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..messages import as_text
from .base import OPTIONAL, Bookkeeping, Count, Event, Index, Name, Volatile, listed
from .coordination import Step

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(gt=0)]

_CAUSES = {
    "verified": "a draft passed verification",
    "threshold": "a draft reached the threshold",
    "rounds": "the last round is over",
    "tokens": "its tokens are used up",
    "seconds": "its time is up",
    "no_progress": "two drafts in a row were no better",
    "stop": "it was stopped",
}


class PatternSettings(Struct):
    threshold: Share = OPTIONAL
    rounds: Count = OPTIONAL
    tokens: Count = OPTIONAL
    seconds: Amount = OPTIONAL
    capabilities: dict[str, list[str]] = OPTIONAL
    parallel: Count = OPTIONAL
    criteria: dict[str, Amount] = OPTIONAL
    combine_within: Share = OPTIONAL


class PatternBegan(Step, tag="pattern"):
    """Or goes on, after a resume. The body has its `task`, replaced `prompts` and `self_assessment`."""

    row = "pattern"

    pattern: Literal["reflect", "review", "delegate", "market"]
    roles: dict[Name, list[Name]]
    settings: PatternSettings

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        roles = "; ".join(f"{role}: {listed(names)}" for role, names in details["roles"].items())
        settings = ", ".join(f"{name} {as_text(value)}" for name, value in details["settings"].items())
        return f'begins "{details["piece"]}" ({roles})' + (f"\n{settings}" if settings else "")


class PatternResumed(Bookkeeping, tag="pattern_resumed"):
    """The program has made a call again that an earlier process began. If that had ended, nothing follows."""

    piece: Name


class AboutAQuestion(Step, kw_only=True):
    """`what` is asked for, such as a draft or a review, and `number` says which one."""

    what: Name
    number: Count


class Asked(AboutAQuestion, tag="question"):
    """The body is the prompt. The agent comes `after` the answers that went into that."""

    row = "pattern"

    @classmethod
    def describe(cls, event: Event) -> str:
        return ""  # its message has the row


class Answered(AboutAQuestion, tag="answer"):
    """The body is what was said, and the figures are read from that.

    An answer that is `unusable` may be asked for again. A participant that `failed` gave none.
    """

    row = "pattern"

    error: Literal["unusable", "failed"] = OPTIONAL
    why: Volatile[str] = OPTIONAL
    score: Share = OPTIONAL
    critical: Index = OPTIONAL
    count: Index = OPTIONAL
    scores: dict[Name, Share] = OPTIONAL
    needs: dict[Name, Name] = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        what, number = details["what"], details["number"]
        if "error" in details:
            return f"gives no usable {what} ({number}): {details.get('why')}"
        if "count" in details:
            lines = event.data if isinstance(event.data, list) else []
            found = f"{details['count']} {'failure(s)' if what == 'failures' else 'text(s) of evidence'}"
            return "\n".join([f"finds {found} for draft {number}", *map(as_text, lines)])
        if "score" in details:
            critical = details.get("critical", 0)
            of = f"draft {number}" if what == "critique" else "the work"
            head = f"gives {of} a score of {details['score']:g}, with {critical} critical flaw(s)"
        elif "scores" in details:
            head = f"scores proposal {number}: " + listed(f"{k} {v:g}" for k, v in details["scores"].items())
        elif "needs" in details:
            head = f"plans {len(details['needs'])} task(s)"
        else:
            head = f"gives {what} {number}" if what in ("draft", "proposal") else f"gives its {what}"
        return f"{head}\n{_reasons(what, event.data)}".rstrip()


def _reasons(what: str, said: object) -> str:
    from ..answers import SHAPES, Unusable, parsed  # `check` should not pay for loading it

    with suppress(Unusable):  # it was redacted or erased since
        return str(parsed(SHAPES[what], said)) if what in SHAPES and isinstance(said, str) else ""
    return ""


class PatternEnded(Step, tag="outcome"):
    """`best` is the number of a draft or a proposal. A proposal that was not scored has a null total."""

    row = "pattern"

    cause: Name
    best: Count = OPTIONAL
    approved: bool = OPTIONAL
    totals: list[Share | None] = OPTIONAL
    close: list[Count] = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        totals = ("none" if total is None else f"{total:g}" for total in details.get("totals", ()))
        parts = [
            details["cause"] in _CAUSES and f"{_CAUSES[details['cause']]} ({details['cause']})",
            "approved" in details and ("approved" if details["approved"] else "not approved"),
            "totals" in details and f"the totals are {listed(totals)}",
            "best" in details
            and f"{'proposal' if 'totals' in details else 'draft'} {details['best']} is best",
            details.get("close", [])[1:]
            and f"{listed(map(str, details['close']))} are close enough to merge",
        ]
        return f'ends "{details["piece"]}": ' + (
            "; ".join(part for part in parts if part) or "it is finished"
        )
