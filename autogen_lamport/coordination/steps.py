"""One step, judged and then logged or refused. A piece's state is what the rules make of the log."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from ..protocol.errors import LamportError, ProtocolViolation
from ..protocol.records.base import Record
from ..protocol.rules.pieces import Pieces
from ..protocol.rules.steps import Breach, Cause
from ..protocol.values import TAG, decode, encode, safe_name
from ..run.run import Run

NO_BODY: Any = object()
_LONGEST_NAME = 1000


class Steps:
    def __init__(self, run: Run, piece: str) -> None:
        if not isinstance(run, Run):
            raise LamportError(f"expected the Run that `attach()` returns, not {type(run).__name__}")
        self.run = run
        self.recorder = run._recorder
        self.journal = run._journal
        self.piece = self.label(piece, "a name")

    @property
    def pieces(self) -> Pieces:
        return self.journal.rules.pieces

    def label(self, given: object, what: str) -> str:
        """A name, state, key or ID. These are stored as they are, so they must not hold an API key."""
        if isinstance(given, enum.Enum):
            given = given.value if isinstance(given.value, str) else given.name
        if not isinstance(given, str) or not given.strip() or len(given) > _LONGEST_NAME:
            found = "blank, or too long" if isinstance(given, str) else f"of type {type(given).__name__}"
            raise LamportError(
                f"{what} must be a text of up to {_LONGEST_NAME} characters, and this is {found}"
            )
        return self.journal.masks.without_secrets(safe_name(given))

    def mention(self, agent: Any) -> str:
        """The log name of an agent that does not act here, and may not have joined yet."""
        if isinstance(agent, str):
            return self.label(agent, "an agent's name")
        if not hasattr(agent, "name"):
            raise LamportError(f"expected one agent or its name, not {type(agent).__name__}")
        with self.journal as journal, journal.lock:
            return self.recorder.roster.find(agent) or self.run._name(agent)

    def mentions(self, agents: Any) -> list[str]:
        many = isinstance(agents, Iterable) and not isinstance(agents, (str, bytes))
        return sorted({self.mention(agent) for agent in (agents if many else [agents])})

    def define(self, kind: str, **definition: Any) -> None:
        with self.journal as journal, journal.lock:
            journal.require_open()
            known = self.pieces.definition(kind, self.piece)
            if known is None:
                journal.append(journal.draft(kind, piece=self.piece, **definition))
            elif different := [key for key in definition if known[key] != definition[key]]:
                raise LamportError(
                    f'this run\'s log has a {kind} "{self.piece}" with another `{different[0]}`: '
                    "define it as it was, or give this one another name"
                )

    def actor(self, agent: Any) -> str:
        """The agent's log name, once its step is due. Call it without the journal's lock."""
        if agent is None:
            raise LamportError("`by` must be an agent or its name")
        if isinstance(agent, str):
            with self.journal as journal, journal.lock:
                agent = self.recorder.roster.resolve(agent)
        self.run._await_turn(agent)
        with self.journal as journal, journal.lock:
            journal.require_open()
            return self.recorder.roster.find(agent) or self.run._name(agent)

    def take(self, kind: str, agent: str, body: Any = NO_BODY, **fields: Any) -> Record:
        """Under the journal's lock. `body` is in its stored form."""
        journal = self.journal
        if body is not NO_BODY:
            fields["body"] = journal.store_body_for(kind, {"content": decode(body)})
        record = journal.draft_tick(kind, agent, journal.place().chat_id, {"piece": self.piece, **fields})
        record = self.recorder.guard.linked(record)
        if breach := self.pieces.judge(record):
            self.refuse(breach, record)
        if body is not NO_BODY:  # first, so that Ctrl-C cannot leave a step without its value
            self.recorder.values[record["seq"]] = body
        return journal.append(record)

    def refuse(self, breach: Breach, step: Record) -> None:
        """Raises, unless the run only records violations and this one can be let through."""
        if breach.senseless or self.recorder.options.on_violation == "raise":
            journal = self.journal
            body = step.get("body") or journal.store_body({"content": None})
            fields = {"body": body, "step": step["kind"], "piece": self.piece}
            cause = breach.at({"seq": journal.count + 1})
            found = self.recorder.guard.log_refusal(
                cause, step["agent"], None, fields, journal.place().chat_id
            )
            violation = ProtocolViolation(found)
            violation.args = (f"{found.code} (refused): {found.message}",)  # a tool's error goes to the model
            raise violation

    def value_of(self, step: Cause | None) -> Any:
        """A fresh copy. One that this process did not log itself is read from the log that it came from."""
        if step is None or step.body is None:
            return None
        if step.seq in self.recorder.values:
            return decode(self.recorder.values[step.seq])
        return self.recorder.logged_body(step.body).get("content")

    def forget_value(self, step: Cause | None) -> None:
        if step:
            self.recorder.values.pop(step.seq, None)


def stored(value: Any, what: str) -> Any:
    """The value as the log holds it. It must read back, or a resumed run would go on from something else."""
    if _reads_back(form := encode(value)):
        return form
    try:
        if _reads_back(form := encode(to_jsonable_python(value))):  # UUIDs, decimals and the like, as text
            return form
        raise ValueError("it is nested too deeply")
    except ValueError:
        raise LamportError(
            f"{what} must be data that a log can give back, such as JSON values and pydantic models, "
            "without cycles or other objects"
        ) from None


def _reads_back(form: Any) -> bool:
    waiting = [form]
    for part in waiting:
        if isinstance(part, dict) and part.get(TAG) in ("object", "omitted"):
            return False
        waiting += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return True
