"""`Tasks`: structured hand-offs between agents, with a lifecycle and dependencies."""

from __future__ import annotations

import graphlib
import itertools
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..protocol.errors import LamportError, invalid_argument
from ..protocol.rules.steps import Breach
from ..protocol.rules.tasks import TaskRules
from ..protocol.values import decode
from ..run.run import Run
from .steps import NO_BODY, Steps, stored

Status = Literal["pending", "in_progress", "blocked", "completed", "failed"]
_PROGRESS = ("status", "outputs", "reason", "failed_dependency")
_IN_THE_RECORD = ("id", "sender", "assignee", "dependencies")


class Task(BaseModel):
    """A hand-off. The last four fields are set by `Tasks`, which gives a fresh copy each time."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    id: str | None = None
    sender: str
    assignee: str
    task: str
    type: str = "general"
    inputs: dict[str, Any] = {}
    expected_outputs: list[str] = []
    reasoning: str = ""
    evidence: list[Any] = []
    risks: list[str] = []
    confidence: float | None = Field(None, ge=0, le=1)
    dependencies: list[str] = []

    status: Status = "pending"
    outputs: Any = None
    reason: str | None = None
    failed_dependency: str | None = None

    @field_validator("sender", "assignee", mode="before")
    @classmethod
    def _name(cls, agent: Any) -> Any:
        return getattr(agent, "name", agent)

    @field_validator("dependencies", mode="before")
    @classmethod
    def _ids(cls, given: Any) -> Any:
        tasks = given if isinstance(given, (list, tuple)) else [given]
        return [task.id if isinstance(task, Task) else task for task in tasks]


class Tasks:
    """The tasks of one run, by ID. `model` is your own subclass of `Task`, if you have one."""

    def __init__(self, run: Run, name: str = "tasks", *, model: type[Task] = Task) -> None:
        if not (isinstance(model, type) and issubclass(model, Task)):
            raise LamportError("`model` must be a subclass of Task")
        self._steps = Steps(run, name)
        self._model = model

    @property
    def _rules(self) -> TaskRules:
        return self._steps.pieces.tasks(self._steps.piece)

    def assign(self, task: str, *, sender: Any, assignee: Any, **fields: Any) -> Task:
        """Adds one task, made from the fields of `Task`."""
        names: dict[str, Any] = {
            "sender": self._steps.mention(sender),
            "assignee": self._steps.mention(assignee),
        }
        try:
            made = self._model(task=task, **names, **fields)
        except ValidationError as error:
            raise invalid_argument(error) from None
        return self.add(made)[0]

    def add(self, *tasks: Task) -> list[Task]:
        """Adds all or none. They may depend on each other in any order, but not in a cycle."""
        steps = self._steps
        for task in tasks:
            if type(task) is not self._model or task.status != "pending":
                raise LamportError(
                    f"expected a pending {self._model.__name__}; a subclass goes in Tasks(model=...)"
                )
        left_out = {*_PROGRESS, *_IN_THE_RECORD}
        bodies = [
            stored({key: value for key, value in task if key not in left_out}, "a task") for task in tasks
        ]
        if not tasks:
            return []
        steps.actor(tasks[0].sender)
        with steps.journal as journal, journal.lock:
            drafts = self._drafts(tasks)
            for draft, body in zip(drafts, bodies, strict=True):  # what cannot be given back is not logged
                self._rebuilt(
                    decode(body)
                    | {"id": draft["subject"], "sender": draft["agent"], "assignee": draft["peer"]}
                )
            for index in self._in_order(drafts):
                fields = dict(drafts[index])
                steps.take(fields.pop("kind"), fields.pop("agent"), bodies[index], **fields)
            return [self[draft["subject"]] for draft in drafts]

    def _drafts(self, tasks: tuple[Task, ...]) -> list[dict[str, Any]]:
        steps, given, known = self._steps, {task.id for task in tasks}, self._rules.tasks
        numbered = (f"task-{number}" for number in itertools.count(len(known) + 1))
        free = (name for name in numbered if name not in known and name not in given)
        roster = steps.recorder.roster
        return [
            {
                "kind": "task",
                "agent": roster.enrol_name(roster.resolve(task.sender)),
                "subject": steps.label(next(free) if task.id is None else task.id, "a task's ID"),
                "peer": steps.mention(task.assignee),
                "dependencies": list(
                    dict.fromkeys(steps.label(other, "a task's ID") for other in task.dependencies)
                ),
            }
            for task in tasks
        ]

    def _in_order(self, drafts: list[dict[str, Any]]) -> list[int]:
        """Dependencies first. Refuses the whole batch before any of it is logged."""
        indexes = {draft["subject"]: index for index, draft in reversed(list(enumerate(drafts)))}
        for index, draft in enumerate(drafts):
            others = {
                name
                for name in (draft["subject"], *draft["dependencies"])
                if indexes.get(name, index) != index
            }
            if breach := self._rules.judge_new(draft, frozenset(others)):
                self._steps.refuse(breach, draft)
        graph = {
            index: [indexes[name] for name in draft["dependencies"] if name in indexes]
            for index, draft in enumerate(drafts)
        }
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(drafts[index]["subject"] for index in error.args[1])
        text = f"{drafts[0]['agent']} cannot add tasks that depend on each other in a cycle: {cycle}"
        self._steps.refuse(Breach("illegal-transition", text, senseless=True), drafts[0])
        return []

    def start(self, task: Task | str, *, by: Any) -> Task:
        """Begins a pending task, or goes on with a blocked one."""
        return self._move(task, "in_progress", by, None)

    def block(self, task: Task | str, *, by: Any, reason: str | None = None) -> Task:
        return self._move(task, "blocked", by, _checked_reason(reason))

    def complete(self, task: Task | str, *, by: Any, outputs: Any = None) -> Task:
        return self._move(task, "completed", by, outputs)

    def fail(self, task: Task | str, *, by: Any, reason: str | None = None) -> Task:
        """Its sender may, too. All that depend on it fail with it."""
        return self._move(task, "failed", by, _checked_reason(reason))

    def _move(self, task: Task | str, to: Status, by: Any, detail: Any) -> Task:
        steps = self._steps
        name, body = self._id_of(task), NO_BODY if detail is None else stored(detail, "`outputs`")
        agent = steps.actor(by)
        with steps.journal as journal, journal.lock:
            known = self._rules.tasks.get(name)
            steps.take("task_move", agent, body, subject=name, was=known.status if known else "", to=to)
            return self[name]

    def ready(self, assignee: Any = None) -> list[Task]:
        """The pending tasks whose dependencies are complete, oldest first."""
        wanted = None if assignee is None else self._steps.mention(assignee)
        with self._steps.journal as journal, journal.lock:
            tasks, cast = self._rules.tasks, self._steps.pieces.cast
            return [
                self[name]
                for name in sorted(self._rules.ready, key=lambda name: tasks[name].added.seq)
                if wanted is None or cast.is_among(wanted, [tasks[name].assignee])
            ]

    def failed(self) -> list[Task]:
        return [task for task in self if task.status == "failed"]

    @property
    def done(self) -> bool:
        """Whether every task has completed or failed."""
        with self._steps.journal as journal, journal.lock:
            return not self._rules.unfinished

    def __getitem__(self, task: Task | str) -> Task:
        steps, name = self._steps, self._id_of(task)
        with steps.journal as journal, journal.lock:
            facts = self._rules.tasks[name]
            fields = {"id": name, "sender": facts.added.agent, "assignee": facts.assignee}
            progress: dict[str, Any] = {"status": facts.status, "failed_dependency": facts.failed_dependency}
            if facts.failed_dependency:
                progress["reason"] = f'the task "{facts.failed_dependency}" failed'
            elif facts.last is not facts.added:
                progress["outputs" if facts.status == "completed" else "reason"] = steps.value_of(facts.last)
            given = steps.value_of(facts.added) | fields | progress | {"dependencies": facts.dependencies}
        return self._rebuilt(given)

    def _rebuilt(self, fields: dict[str, Any]) -> Task:
        aliases = {name: field.alias or name for name, field in self._model.model_fields.items()}
        try:
            return self._model.model_validate(
                {aliases.get(name, name): value for name, value in fields.items()}
            )
        except ValidationError as error:
            what = f'the task "{fields["id"]}", as a log holds it,'
            raise LamportError(
                f"{what} does not fit {self._model.__name__}: {invalid_argument(error)}"
            ) from None

    def __iter__(self) -> Iterator[Task]:
        with self._steps.journal as journal, journal.lock:
            return iter([self[name] for name in self._rules.tasks])

    def __contains__(self, task: Task | str) -> bool:
        return self._id_of(task) in self._rules.tasks

    def __len__(self) -> int:
        return len(self._rules.tasks)

    def _id_of(self, task: Task | str) -> str:
        return self._steps.label(task.id if isinstance(task, Task) else task, "a task's ID")


def _checked_reason(reason: object) -> object:
    if not isinstance(reason, str | None):
        raise LamportError(f"a reason must be a str, not {type(reason).__name__}")
    return reason
