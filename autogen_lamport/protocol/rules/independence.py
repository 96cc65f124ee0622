"""Whether the self-assessment, or another's review, was among what a reviewer was given in one call.

It goes by words, whatever their case, punctuation or escaping. What a reviewer had said itself before it was
given it is no leak, and nor is what the other reviewer was given too.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..findings import Finding, finding
from ..records.base import Record
from ..records.kinds import CALLS, KINDS
from ..values import TAG, Erased

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|[\n。！？]")
_WORD = re.compile(r"[\u2e80-\U000323af](?<=\w)|[^\W_\u2e80-\U000323af]+")  # Chinese has no spaces
# In bytes, since a Chinese character says more than a letter. Shorter words may be anybody's.
_DISTINCTIVE, _SHORTEST = 20, 8
_OWN_CALLS = ("model", "human", "remote")


class _Text(NamedTuple):
    seq: int
    words: str
    source: str  # "own", "question", "system" or "given"


class _Secret(NamedTuple):
    """One that is not `distinctive` could be an example in the instructions."""

    words: str
    distinctive: bool
    seq: int = 0


def _words(text: str) -> str:
    plain = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return " ".join(_WORD.findall(plain.casefold()))


def _is_long(words: str, size: int) -> bool:
    return len(words.encode()) - words.count(" ") * (not words.isascii()) >= size


class Independence:
    def __init__(self, began: Any, redacted: bool) -> None:
        assessment = began.get("self_assessment") if isinstance(began, dict) else None
        self._redacted = redacted  # then texts that differed may look alike
        self._assessment = assessment if type(assessment) is str else ""
        self._bodies: dict[int, Record] = {}  # a review stores anew all that it uses
        self._reviewers: dict[str, str] = {}  # by the chat of each question
        self._texts: defaultdict[str, list[_Text]] = defaultdict(list)
        self._own_calls: set[int] = set()
        self._reviews: dict[str, list[_Secret]] = {}
        self._reported: set[tuple[str, str | None]] = set()

    def hear(self, question: str, record: Record) -> None:
        kind = record["kind"]
        self._bodies |= {int(number): body for number, body in record.get("bodies", {}).items()}
        if kind == "question":
            self._reviewers[question] = record["agent"]
        if (reviewer := self._reviewers.get(question)) is None or not KINDS[kind].is_known:
            return
        is_own = record.get("agent") == reviewer
        if kind in _OWN_CALLS and is_own:
            self._own_calls.add(record["seq"])
        if kind == "model":
            pieces = [piece for piece in record["pieces"] if isinstance(piece, dict)]
            found = [(one["body"], "given") for one in pieces]
            if pieces and pieces[0] is record["pieces"][0] and pieces[0].get("role") == "system":
                found[0] = pieces[0]["body"], "system"
        elif kind == "result":
            found = [(record["body"], "own" if record["of"] in self._own_calls else "given")]
        elif kind in ("receive", "read", "question"):
            found = [(record.get("body"), "question" if kind == "question" else "given")]
        else:
            # An agent's own messages may only announce what its memory has given it.
            is_said = kind == "answer" or kind in CALLS or (kind in ("send", "reply") and not is_own)
            found = [(record.get("body"), "own" if is_own else "given")] if is_said else []
        for body, source in found:
            texts = self._texts_in(self._bodies.get(body, {}))
            self._texts[reviewer].append(_Text(record["seq"], _words(" ".join(texts)), source))

    def _texts_in(self, stored: Any, follows_references: bool = True) -> Iterator[str]:
        if isinstance(stored, dict) and stored.get(TAG) == "text":
            if follows_references and type(number := stored.get("value")) is int:
                yield from self._texts_in(self._bodies.get(number), False)
        elif isinstance(stored, (dict, list)):
            for part in stored.values() if isinstance(stored, dict) else stored:
                yield from self._texts_in(part, follows_references)
        elif isinstance(stored, str) and not isinstance(stored, Erased):
            yield stored

    def _first(self, reviewer: str, words: str, distinctive: bool = True) -> _Text | None:
        texts = (text for text in self._texts[reviewer] if distinctive or text.source != "system")
        return next((text for text in texts if f" {words} " in f" {text.words} "), None)

    def reviewed(self, reviewer: str, said: Any, flaws: list[Any]) -> None:
        whole, known = _words(said if type(said) is str else ""), self._reviews.setdefault(reviewer, [])
        forms = {whole: [whole]} if _is_long(whole, _SHORTEST) else {}
        for flaw in flaws:
            for words in map(_words, (flaw.issue, *_SENTENCE_END.split(flaw.issue))):
                if _is_long(words, _DISTINCTIVE):
                    forms[words] = [words]
            if words := _words(flaw.issue):  # a short one counts only with its key or its severity
                forms.setdefault(words, [f"issue {words}", f"{flaw.severity} {words}"])
        for words, spellings in forms.items():
            if (first := self._first(reviewer, words)) and first.source == "own":
                known += [_Secret(spelling, bool(flaws), first.seq) for spelling in spellings]

    def findings(self, outcome: Record) -> list[Finding]:
        found = []
        for reviewer, other in itertools.product(list(self._texts), (None, *self._reviews)):
            if other == reviewer or (reviewer, other) in self._reported:
                continue
            if seqs := self._review_in(reviewer, other) if other else self._assessment_in(reviewer):
                self._reported.add((reviewer, other))
                what = f"{other}'s review" if other else "the self-assessment"
                text = f'in "{outcome["piece"]}", words of {what} were among what {reviewer} was given'
                found.append(finding("not-independent", text, *seqs))
        return found

    def _review_in(self, reviewer: str, other: str) -> tuple[int, ...]:
        for words, distinctive, said_at in self._reviews[other]:
            first = self._first(reviewer, words, distinctive)
            if first and first.source != "own" and first.seq > said_at:
                return first.seq, said_at
        return ()

    def _assessment_in(self, reviewer: str) -> tuple[int, ...]:
        whole = _words(self._assessment)
        sentences = map(_words, _SENTENCE_END.split(self._assessment))
        parts = [words for words in sentences if _is_long(words, _DISTINCTIVE) and words != whole]
        for words in [whole, *parts] if _is_long(whole, _SHORTEST) else ():
            distinctive = _is_long(words, _DISTINCTIVE)
            first = self._first(reviewer, words, distinctive)
            # A sentence of it may well stand in the work itself.
            innocent = (
                ("own",) if words == whole and distinctive and not self._redacted else ("own", "question")
            )
            if first and first.source not in innocent:
                return (first.seq,)
        return ()
