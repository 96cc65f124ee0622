"""All the pieces of one run. Each step goes to the rules of the piece that it names."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from ..findings import Finding, finding
from ..records.base import Record
from .memory import MemoryRules
from .patterns import PatternRules
from .state import StateRules
from .steps import Breach, Cast
from .tasks import TaskRules
from .verdicts import VerdictRules
from .workflows import WorkflowRules

_OF_A_WORKFLOW = ("move", "conclusion")
_OF_A_PATTERN = ("pattern", "question", "answer", "outcome")
_Rules = WorkflowRules | TaskRules | StateRules | VerdictRules | PatternRules | MemoryRules
_WITH_INPUTS = (TaskRules, VerdictRules, PatternRules, MemoryRules)
_DEFINED_BY = {"workflow": ("start", "table"), "state": ("owners", "unowned")}


class Pieces:
    def __init__(self, cast: Cast) -> None:
        self.workflows: dict[str, WorkflowRules] = {}
        self.states: dict[str, StateRules] = {}
        self.cast = cast
        self.verdicts = VerdictRules(self.cast)
        self.tasks = defaultdict[str, TaskRules](partial(TaskRules, cast)).__getitem__
        self.patterns = PatternRules(self.cast, self.tasks)
        self._memory = MemoryRules(self.cast)
        self._definitions: dict[tuple[str, str], Record] = {}

    def definition(self, kind: str, name: str) -> Record | None:
        return self._definitions.get((kind, name))

    def joined(self, record: Record) -> list[Finding]:
        if record["type"] != "name":
            self.cast.objects[record["agent"]] = record["name"]
        return []

    def define(self, record: Record) -> list[Finding]:
        kind, name = record["kind"], record["piece"]
        if (kind, name) in self._definitions:
            code = "illegal-transition" if kind == "workflow" else "not-owner"
            return [finding(code, f'the {kind} "{name}" is defined a second time', record["seq"])]
        self._definitions[kind, name] = {key: record[key] for key in _DEFINED_BY[kind]}
        if kind == "workflow":
            self.workflows[name] = WorkflowRules(record, self.cast)
        else:
            self.states[name] = StateRules(record, self.cast)
        return []

    def _rules_of(self, record: Record) -> _Rules | None:
        kind, name = record["kind"], record["piece"]
        if kind in ("task", "task_move"):
            return self.tasks(name)
        if kind == "arbitration":
            return self.verdicts
        if kind in ("memory_write", "recall"):
            return self._memory
        if kind in _OF_A_PATTERN:
            return self.patterns
        return self.workflows.get(name) if kind in _OF_A_WORKFLOW else self.states.get(name)

    def links(self, record: Record, with_all: bool = True) -> Record:
        """The step that this one `follows`, and the others that it comes `after`, which format 1 left out."""
        rules = self._rules_of(record)
        cause = rules.cause(record) if isinstance(rules, (TaskRules, StateRules, PatternRules)) else None
        others = rules.inputs(record) if with_all and isinstance(rules, _WITH_INPUTS) else []
        links: Record = {"follows": cause.seq} if cause else {}
        if others:
            links["after"] = sorted({other.seq for other in others})
        clocks = [each.clock for each in (cause, *others) if each]
        return links | {"stamp": max(clocks)} if clocks else links

    def judge(self, record: Record) -> Breach | None:
        """What is wrong with this step. Changes nothing."""
        rules = self._rules_of(record)
        if rules is None:
            code = "illegal-transition" if record["kind"] in _OF_A_WORKFLOW else "not-owner"
            return Breach(code, f'no earlier record defines "{record["piece"]}"', senseless=True)
        if breach := rules.judge(record):
            return breach
        links = {key: record[key] for key in ("follows", "after", "stamp") if key in record}
        if links != self.links(record, with_all="after" in record):
            return Breach(
                "bad-stamp", f"{record['agent']}'s {record['kind']} is not stamped by what it follows"
            )
        return None

    def step(self, record: Record) -> list[Finding]:
        breach, rules = self.judge(record), self._rules_of(record)
        findings = [breach.at(record)] if breach else []
        return findings if rules is None or (breach and breach.senseless) else findings + rules.apply(record)

    def resume(self) -> None:
        """Claims and patterns' chats ended with their process."""
        self.patterns.chats.clear()
        for state in self.states.values():
            state.claims.clear()
