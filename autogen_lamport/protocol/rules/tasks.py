"""A task keeps to its lifecycle, starts after its dependencies, and fails with any of them."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..findings import Finding, finding
from ..records.base import Record, listed
from .steps import Breach, Cast, Cause

LIFECYCLE: dict[str, tuple[str, ...]] = {
    "pending": ("in_progress", "failed"),
    "in_progress": ("blocked", "completed", "failed"),
    "blocked": ("in_progress", "failed"),
    "completed": (),
    "failed": (),
}


@dataclass(slots=True)
class TaskFacts:
    added: Cause
    last: Cause
    assignee: str
    dependencies: list[str]
    dependents: list[str] = field(default_factory=list)
    unmet: int = 0  # how many of its dependencies are not completed
    status: str = "pending"
    failed_dependency: str | None = None


class TaskRules:
    def __init__(self, cast: Cast) -> None:
        self._cast = cast
        self.tasks: dict[str, TaskFacts] = {}
        self.ready: set[str] = set()
        self.in_progress: set[str] = set()
        self.unfinished: set[str] = set()

    def unmet(self, task: TaskFacts) -> list[str]:
        return [name for name in task.dependencies if self.tasks[name].status != "completed"]

    def cause(self, record: Record) -> Cause | None:
        task = self.tasks.get(record["subject"]) if record["kind"] == "task_move" else None
        return task.last if task else None

    def inputs(self, record: Record) -> list[Cause]:
        """The completion of each task that a start has waited for."""
        task = self.tasks.get(record["subject"]) if record.get("to") == "in_progress" else None
        needed = [self.tasks[name] for name in task.dependencies] if task and task.status == "pending" else []
        return [other.last for other in needed if other.status == "completed"]

    def judge(self, record: Record) -> Breach | None:
        return self._judge_move(record) if record["kind"] == "task_move" else self.judge_new(record)

    def judge_new(self, record: Record, coming: frozenset[str] = frozenset()) -> Breach | None:
        """A task may depend only on earlier ones, so no log can hold a cycle."""
        name, attempt = record["subject"], f'{record["agent"]} cannot add the task "{record["subject"]}"'
        unknown = [
            other for other in record["dependencies"] if other not in self.tasks and other not in coming
        ]
        if name in self.tasks or name in coming:
            why = "there is one with that ID already"
        elif name in unknown:
            why = "it depends on itself, which is a cycle"
        elif unknown:
            why = f"it depends on {listed(unknown)}, and there is no such task"
        else:
            return None
        return Breach("illegal-transition", f"{attempt}: {why}", senseless=True)

    def _judge_move(self, record: Record) -> Breach | None:
        agent, to, task = record["agent"], record["to"], self.tasks.get(record["subject"])
        attempt = f'{agent} cannot make the task "{record["subject"]}" {to}'
        if task is None or to not in LIFECYCLE:
            why = "there is no such task" if task is None else f"a status is one of {listed(LIFECYCLE)}"
            return Breach("illegal-transition", f"{attempt}: {why}", senseless=True)
        if record["was"] != task.status or to not in LIFECYCLE[task.status]:
            since = f", since {task.failed_dependency} has" if task.failed_dependency else ""
            why = (
                f"it is {task.status}{since}, and can become {listed(LIFECYCLE[task.status], 'nothing else')}"
            )
        elif not self._cast.is_among(
            agent, [task.assignee, task.added.agent] if to == "failed" else [task.assignee]
        ):
            why = f"it is assigned to {task.assignee}"
        elif to == "in_progress" and (unmet := self.unmet(task)):
            why = f"it waits for {listed(unmet)}"
        else:
            return None
        return Breach("illegal-transition", f"{attempt}: {why}", task.last)

    def apply(self, record: Record) -> list[Finding]:
        name, mark = record["subject"], Cause.of(record)
        if record["kind"] == "task_move":
            self.tasks[name].last = mark
            self._set_status(name, record["to"])
            return self._fail_dependents(name, record) if record["to"] == "failed" else []
        task = self.tasks[name] = TaskFacts(mark, mark, record["peer"], record["dependencies"])
        task.unmet = len(self.unmet(task))
        self._index(name)
        for other in record["dependencies"]:
            self.tasks[other].dependents.append(name)
        failed = [other for other in record["dependencies"] if self.tasks[other].status == "failed"]
        return self._fail_dependents(failed[0], record) if failed else []

    def _set_status(self, name: str, status: str) -> None:
        task = self.tasks[name]
        change = (task.status == "completed") - (status == "completed")
        task.status = status
        self._index(name)
        for other in task.dependents if change else ():
            self.tasks[other].unmet += change
            self._index(other)

    def _index(self, name: str) -> None:
        task = self.tasks[name]
        (self.ready.add if task.status == "pending" and not task.unmet else self.ready.discard)(name)
        (self.in_progress.add if task.status == "in_progress" else self.in_progress.discard)(name)
        (self.unfinished.add if LIFECYCLE[task.status] else self.unfinished.discard)(name)

    def _fail_dependents(self, name: str, record: Record) -> list[Finding]:
        failed = [name]
        for cause in failed:
            for other in self.tasks[cause].dependents:
                if LIFECYCLE[(task := self.tasks[other]).status]:
                    task.failed_dependency = cause
                    self._set_status(other, "failed")
                    failed.append(other)
        text = f'the task "{name}" failed, and with it those that depend on it: {listed(failed[1:])}'
        return (
            [finding("failed-dependency", text, record["seq"], self.tasks[name].last.seq)]
            if failed[1:]
            else []
        )
