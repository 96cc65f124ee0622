"""A person's verdict. As with any prompt, a stop prevents it and a replay serves it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..protocol.rules.verdicts import PERSON
from ..protocol.values import decode, encode, on_one_line
from ..run.call_log import LoggedCall
from ..run.calls.prompt import Prompt
from ..run.host import Host, Seat
from ..run.outcomes import Outcome
from ..run.scope import current_scope
from .steps import Steps

_ATTEMPTS = 3


class _Verdict(Prompt):
    def dump(self, value: Outcome) -> Outcome:
        return value

    def load(self, outcome: Outcome) -> Outcome:
        return outcome

    def is_part_of(self, outer: LoggedCall) -> bool:
        return False

    def note_in_turn(self, value: Any) -> None:
        """It is nobody's reply."""


def ask_a_person(
    steps: Steps, by: Any, facts: list[Record], body: list[Record], ask: Callable[[str], str]
) -> int | None:
    """The chosen candidate's index, or None for a tie."""
    scope, prompt = current_scope(), _prompt(steps.piece, facts, body)
    host = scope.host if scope and scope.journal is steps.journal else Host(steps.recorder)
    verdict = _Verdict(Seat(host, None, steps.actor(by)), prompt)
    outcome: Outcome = verdict.perform(lambda: _answer(ask, prompt, len(facts)))
    return outcome.fields.get("choice")


def _prompt(name: str, facts: list[Record], body: list[Record]) -> str:
    lines = [f"Which is right? ({on_one_line(name)})"]
    for number, (fact, said) in enumerate(zip(facts, body, strict=True), 1):
        confidence = "" if fact["confidence"] is None else f", confidence {fact['confidence']:g}"
        lines.append(f"{number}. {on_one_line(said['result'])} (by {on_one_line(fact['by'])}{confidence})")
        lines += [f"     evidence: {on_one_line(item)}" for item in said["evidence"]]
    return "\n".join([*lines, "Type its number, or 0 for a tie: "])


def _answer(ask: Callable[[str], str], prompt: str, count: int) -> Outcome:
    choices = {str(number): number for number in range(count + 1)}
    for attempt in range(_ATTEMPTS):
        try:
            typed = ask(f"Please type a number from 0 to {count}: " if attempt else prompt)
        except EOFError:
            raise LamportError("nobody can answer, since there is no terminal: give `ask`") from None
        if (number := choices.get(str(typed).strip())) is not None:
            return Outcome(
                {"content": str(typed)}, {"verdict": True} | ({"choice": number - 1} if number else {})
            )
    raise LamportError(f"the person gave no number from 0 to {count} in {_ATTEMPTS} attempts")


def earlier_answer(steps: Steps, facts: list[Record], body: list[Record]) -> list[int] | None:
    """A resumed run does not ask again what a person has decided. Each earlier verdict serves once."""
    resumption = steps.recorder.resumption
    with steps.journal as journal, journal.lock:
        journal.require_open()
        said = decode(encode(decode(body), journal.masks.cleaner()))
        for record in resumption.verdicts if resumption else ():
            same_question = (record["piece"], record["strategy"], record["candidates"]) == (
                steps.piece,
                PERSON,
                facts,
            )
            if resumption and same_question and steps.recorder.logged_body(record["body"])["content"] == said:
                resumption.verdicts.remove(record)
                return list(record["best"])
    return None
