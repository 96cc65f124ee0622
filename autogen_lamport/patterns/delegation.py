"""`delegate`: a lead plans, workers do the parts, and the lead puts them together."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..coordination import Task, Tasks
from ..protocol.answers import Plan
from ..protocol.errors import LamportError
from ..protocol.records.base import listed
from ..run.run import Run
from . import arguments
from .blocking import blocking
from .participants import Participant
from .proceedings import CutShort, Proceedings, raise_the_worst
from .prompts import PLAN_FORMAT


@dataclass(frozen=True)
class Delegation:
    """`tasks` are in the plan's order. There is no `answer` if the lead failed, or a stop came first."""

    answer: str | None
    tasks: list[Task]
    errors: list[str]
    stopped: bool


async def a_delegate(
    run: Run,
    task: str,
    *,
    lead: Any,
    workers: Mapping[Any, str | Iterable[str]],
    parallel: int = 4,
    prompts: Mapping[str, str] | None = None,
) -> Delegation:
    """Has the lead split the task by what the workers can do, and answer from their results.

    Args:
        workers: Each agent with its capabilities.
        parallel: The most tasks that are in progress at once.
        prompts: Your own `plan`, `work`, `integrate`, `alone` or `retry`.
    """
    call, task = Proceedings(run, "delegate", prompts), arguments.text(task, "task")
    if not isinstance(workers, Mapping) or any(isinstance(worker, str) for worker in workers):
        raise LamportError('`workers` must give each agent its capabilities, as in {analyst: ["sql"]}')
    settings = arguments.settings(workers=list(map(_as_list, workers.values())), parallel=parallel)
    leader, team = call.one(lead, "lead"), call.several(workers, "workers")
    able = settings["capabilities"] = dict(
        zip((who.seat.name for who in team), settings.pop("workers"), strict=True)
    )
    crew: _Crew | None = None

    async def work() -> None:
        nonlocal crew
        offered = listed(dict.fromkeys(f'"{word}"' for words in able.values() for word in words))
        prompt = call.prompts.fill("plan", task=task, capabilities=offered, format=PLAN_FORMAT)
        if (plan := await call.ask(leader, ("plan", 1), prompt, PLAN_FORMAT)).error:
            return
        prompt = call.prompts.fill("alone", task=task)
        if plan.value.tasks:
            crew = _Crew(call, plan.value, team)
            await crew.hand_out(leader)
            await crew.finish()
            prompt = call.prompts.fill("integrate", task=task, results=_report(crew.in_order()))
        await call.ask(leader, ("answer", 1), prompt)

    roles = {"lead": [leader.seat.name], "workers": list(able)}
    await call.carry_out(work, leader, {"task": task}, roles=roles, settings=settings)
    return Delegation(
        call.value("answer"), crew.in_order() if crew else [], call.errors, call.cause == "stop"
    )


def _as_list(words: Any) -> Any:
    if isinstance(words, (set, frozenset)):
        return sorted(words, key=str)
    return [words] if isinstance(words, str) else list(words) if isinstance(words, Iterable) else words


def _report(tasks: list[Task]) -> str:
    return "\n\n".join(
        f'Task "{task.id}": {task.task}\n'
        + (f"Result:\n{task.outputs}" if task.status == "completed" else f"It failed: {task.reason}")
        for task in tasks
    )


class _Crew:
    """Tasks are started right at the step that makes room for them, and a replay keeps the order of those."""

    def __init__(self, call: Proceedings, plan: Plan, team: list[Participant]) -> None:
        self._call, self._plan = call, plan
        self._team = {who.seat.name: who for who in team}
        self._tasks = Tasks(call.steps.run, call.steps.piece)
        self._numbers = {
            call.steps.label(one.id, "an ID"): number for number, one in enumerate(plan.tasks, 1)
        }
        self._started: dict[str | None, asyncio.Task[None]] = {}
        self._waiting: list[Task] = []  # those that an earlier process had begun
        self._at_work = 0
        self._is_cancelled = False

    def in_order(self) -> list[Task]:
        return [self._tasks[name] for name in self._numbers if name in self._tasks]

    async def hand_out(self, leader: Participant) -> None:
        """Each to the able worker who has had the fewest so far."""
        able, given, tasks = self._call.rules.settings["capabilities"], Counter[str](), []
        for one in self._plan.tasks:
            worker = min((name for name in able if one.needs in able[name]), key=given.__getitem__)
            given[worker] += 1
            fields = one.model_dump(exclude={"needs"})
            tasks.append(Task(sender=leader.seat.name, assignee=worker, type=one.needs, **fields))
        if new := [task for task in tasks if task not in self._tasks]:  # a crash may have fallen among them
            await self._call.scope.pace()
            self._tasks.add(*new)

    async def finish(self) -> None:
        for task in self.in_order():
            if task.status == "failed" and not task.failed_dependency:  # before a resume
                self._call.note_failure(
                    self._team[task.assignee], ("result", self._numbers[task.id or ""]), task.reason
                )
            elif task.status in ("in_progress", "blocked"):
                self._waiting.append(task)
        self._start_what_is_ready()
        try:
            while running := [each for each in self._started.values() if not each.done()]:
                await asyncio.wait(running)
        except asyncio.CancelledError:
            self._is_cancelled = True
            for each in self._started.values():
                each.cancel()
            await asyncio.gather(*self._started.values(), return_exceptions=True)
            raise
        raise_the_worst(await asyncio.gather(*self._started.values(), return_exceptions=True))

    def _start_what_is_ready(self) -> None:
        for task in () if self._is_cancelled else (*self._waiting, *self._tasks.ready()):
            if task.id not in self._started and self._at_work < self._call.rules.settings["parallel"]:
                self._at_work += 1
                self._started[task.id] = asyncio.ensure_future(self._work_on(task))

    async def _work_on(self, task: Task) -> None:
        call, tasks, worker = self._call, self._tasks, self._team[task.assignee]
        inputs = "".join(f'\n\nThe result of "{name}":\n{tasks[name].outputs}' for name in task.dependencies)
        prompt = call.prompts.fill("work", task=task.task, inputs=inputs)
        with call.chat_with(worker, prompt) as scope:
            await call.require_no_stop(scope, worker)
            if task.status != "in_progress":
                tasks.start(task, by=task.assignee)
            try:
                answer = await call.ask(
                    worker, ("result", self._numbers[task.id or ""]), prompt, within=scope
                )
            except CutShort:
                await scope.pace()
                tasks.block(task, by=task.assignee, reason="the run was stopped")
                raise
            await scope.pace()
            if answer.error:
                tasks.fail(task, by=task.assignee, reason=answer.error)
            else:
                tasks.complete(task, by=task.assignee, outputs=answer.value)
        self._at_work -= 1
        self._start_what_is_ready()


delegate = blocking(a_delegate)
