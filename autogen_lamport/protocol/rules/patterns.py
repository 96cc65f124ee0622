"""Each question goes to whom its pattern says, each answer fits its words, and the outcome follows."""

from __future__ import annotations

from collections.abc import Callable

from ..findings import Finding, finding
from ..records.base import Record, listed
from ..values import decode, holds_erased
from .pattern_calls import PatternCall, Subject
from .steps import Breach, Cast, Cause
from .tasks import TaskRules

# For each pattern, what may be asked for and of whom.
_ASKED_OF = {
    "reflect": {"draft": "author", "failures": "verify", "evidence": "evidence", "critique": "critic"},
    "review": {"review": "reviewers"},
    "delegate": {"plan": "lead", "result": "workers", "answer": "lead"},
    "market": {"proposal": "proposers", "scores": "evaluator", "merge": "evaluator"},
}
_KEPT_APART = {"review": ("author", "reviewers"), "market": ("evaluator", "proposers")}
_FACTS = ("score", "critical", "count", "scores", "needs")
_OF_AN_OUTCOME = ("best", "approved", "totals", "close")


def _subject(record: Record) -> Subject:
    return record["what"], record["number"]


class PatternRules:
    def __init__(self, cast: Cast, tasks: Callable[[str], TaskRules]) -> None:
        self._cast, self._tasks = cast, tasks
        self.calls: dict[str, PatternCall] = {}
        # The open chats within each call, with the chat of the question that each is part of.
        self.chats: dict[str, tuple[PatternCall, str | None]] = {}

    def is_hopeless(self, name: str) -> bool:
        """A `reflect` that got no first draft has raised, and there is nothing to go on from."""
        call, first = self.calls.get(name), ("draft", 1)
        return call is None or (call.is_settled(first) and not call.accepted(first))

    def ended_before(self, name: str, seq: int) -> bool:
        return (end := self.calls[name].ended) is not None and end["seq"] < seq

    def cause(self, record: Record) -> Cause | None:
        call = self.calls.get(record["piece"])
        return call.began if call and record["kind"] == "question" else None

    def inputs(self, record: Record) -> list[Cause]:
        call, what = self.calls.get(record["piece"]), record.get("what")
        if call is None or record["kind"] not in ("question", "outcome"):
            return []
        if record["kind"] == "outcome" or what in ("merge", "answer"):
            return call.heard
        if what == "scores":
            return [Cause.of(one) for one in call.answers.get(("proposal", record["number"]), [])[-1:]]
        return call.heard[-1:] if call.pattern == "reflect" else []

    def judge(self, record: Record) -> Breach | None:
        kind, name, call = record["kind"], record["piece"], self.calls.get(record["piece"])
        if kind == "pattern" and (breach := _judge_roles(record)):
            return breach
        if call is None:
            why = None if kind == "pattern" else "no earlier record begins it"
        elif call.ended:
            why = "it has ended"
        elif kind == "pattern":
            is_same = all(record[key] == getattr(call, key) for key in ("pattern", "roles", "settings"))
            why = None if is_same else "it began with other roles or settings"
        elif kind == "outcome":
            return _judge_outcome(call, record)
        elif kind == "answer":
            asked = call.questions.get(_subject(record))
            why = None if asked and asked.agent == record["agent"] else "it was not asked for that"
        else:
            why = _why_not_asked(call, record)
        text = f'{record["agent"]}\'s {kind} has no place in "{name}": {why}'
        return Breach("illegal-transition", text, senseless=True) if why else None

    def apply(self, record: Record) -> list[Finding]:
        kind = record["kind"]
        if kind == "pattern":
            self._begin(record)
            return []
        call = self.calls[record["piece"]]
        if kind == "question":
            call.questions[_subject(record)] = Cause.of(record)
            return []
        kept = {key: value for key, value in record.items() if key not in ("bodies", "hash")}
        if kind == "answer":
            del call.questions[_subject(record)]
            call.answers.setdefault(_subject(record), []).append(kept)
            call.heard.append(Cause.of(record))
            if record.get("error") == "unusable" and call.independence:
                call.independence.reviewed(record["agent"], _own_body(record), [])
            return [] if "error" in record else self._judge_facts(call, record)
        findings = call.independence.findings(record) if call.independence else []
        if record["cause"] != "stop":
            call.ended, call.independence = kept, None
        return findings

    def _begin(self, record: Record) -> None:
        call = self.calls.setdefault(record["piece"], PatternCall(record))
        call.cut_short.clear()
        if "chat_id" in record:
            call.within = self.chats.get(record["chat_id"])
            self.chats[record["chat_id"]] = call, None
        if call.pattern == "review" and not call.independence:
            from .independence import Independence  # `check` should not pay for loading it

            call.independence = Independence(_own_body(record), self._cast.redacted)

    def _judge_facts(self, call: PatternCall, record: Record) -> list[Finding]:
        from ..answers import Unusable, read_answer

        said = _own_body(record)
        try:
            value, facts = read_answer(record["what"], said, call.settings)
        except Unusable:
            value = facts = None
        if value and call.independence:
            call.independence.reviewed(record["agent"], said, value.flaws)
        claimed = {key: record[key] for key in _FACTS if key in record}
        if facts == claimed or self._cast.redacted or holds_erased(said):
            return []
        text = f"the figures of {record['agent']}'s {record['what']} are not those of what it said"
        return [finding("wrong-verdict", f'in "{record["piece"]}", {text}', record["seq"])]

    def hear(self, record: Record) -> list[Finding]:
        """Takes each record while any of `chats` is open, before the other rules do."""
        kind, chat_id = record["kind"], record.get("chat_id", "")
        if kind == "chat_start" and (outer := self.chats.get(record.get("parent", ""))):
            self.chats[chat_id] = outer[0], outer[1] or chat_id
        if type(chat_id) is not str or chat_id not in self.chats:
            return []
        call, question = self.chats.pop(chat_id) if kind == "chat_end" else self.chats[chat_id]
        if call.independence and question:
            call.independence.hear(question, record)
        if kind == "result":
            call.tokens += sum(usage["total_tokens"] for usage in record.get("usage", ()))
        elif kind == "cancelled" and question:
            call.cut_off(question)
        elif kind in ("task", "task_move", "arbitration") and self.calls.get(record["piece"]) is call:
            return self._judge_step(call, record)
        return []

    def _judge_step(self, call: PatternCall, record: Record) -> list[Finding]:
        """What a pattern asks of its tasks and its verdict, beyond their own rules."""
        code, why, name = "illegal-transition", None, record["piece"]
        if record["kind"] == "arbitration":
            call.arbitrated = [one["confidence"] for one in record["candidates"]]
            totals = [total for total in call.ranking()["totals"] if total is not None]
            if call.arbitrated != totals:
                code, why = "wrong-verdict", f"the weighted totals are {totals}, and not {call.arbitrated}"
        elif record["kind"] == "task":
            needs = call.accepted(("plan", 1)).get("needs", {}).get(record["subject"])
            if needs not in call.settings.get("capabilities", {}).get(record["peer"], ()):
                why = f'the plan has no task "{record["subject"]}" that {record["peer"]} is able to do'
        elif record["to"] == "in_progress":
            most, at_work = call.settings.get("parallel", 1), len(self._tasks(name).in_progress)
            why = f"more than {most} tasks are in progress at once" if at_work >= most else None
        return [finding(code, f'in "{name}", {why}', record["seq"])] if why else []


def _own_body(record: Record) -> object:
    """The records that begin a pattern or hold an answer each carry their own, with no shared text."""
    try:
        return decode(record["bodies"][str(record["body"])])["content"]
    except (KeyError, TypeError, ValueError):
        return None


def _judge_roles(record: Record) -> Breach | None:
    """A stand-in goes by its pattern's name and its own."""
    judged, judges = (
        {name.removeprefix(f"{record['agent']}/") for name in record["roles"].get(role, ())}
        for role in _KEPT_APART.get(record["pattern"], ("", ""))
    )
    if not (both := judged & judges):
        return None
    one, others = _KEPT_APART[record["pattern"]]
    text = f"{listed(sorted(both))} is the {one}, and so cannot be among the {others}"
    return Breach("not-independent", text, senseless=True)


def _why_not_asked(call: PatternCall, record: Record) -> str | None:
    what, number = subject = _subject(record)
    names = call.roles.get(_ASKED_OF[call.pattern].get(what, ""), [])
    if record["agent"] not in (names[number - 1 : number] if what in ("review", "proposal") else names):
        return f"{what} {number} is not for this agent to give"
    if call.is_settled(subject):
        return f"{what} {number} is settled already"
    if what == "draft" and (number - 1 > len(call.numbers("draft")) or call.cause_after(number - 1)):
        return f"round {number} is not due"
    if what in ("draft", "critique") and call.is_out_of_tokens:
        return "its tokens are used up"
    return None


def _judge_outcome(call: PatternCall, record: Record) -> Breach | None:
    is_possible = {
        "stop": call.cut_short,
        "tokens": call.is_out_of_tokens,
        "seconds": "seconds" in call.settings,
    }
    claimed, cause = {key: record[key] for key in _OF_AN_OUTCOME if key in record}, call.cause()
    if claimed != (outcome := call.outcome()):
        why = f"its answers give {outcome}, and not {claimed}"
    elif record["cause"] != cause and (cause or not is_possible.get(record["cause"])):
        why = f"its cause is {record['cause']}, but its answers give {cause or 'none yet'}"
    else:
        return None
    return Breach("wrong-verdict", f'the outcome of "{record["piece"]}" is wrong: {why}')
