import itertools

import pytest
from pydantic import Field

import autogen_lamport as lamport
from autogen_lamport.coordination import Task, Tasks

LEGAL = {
    "pending": {"start", "fail"},
    "in_progress": {"block", "complete", "fail"},
    "blocked": {"start", "fail"},
    "completed": set(),
    "failed": set(),
}
WAY_TO = {
    "in_progress": ["start"],
    "blocked": ["start", "block"],
    "completed": ["start", "complete"],
    "failed": ["fail"],
}


def task(name, *dependencies):
    return Task(id=name, sender="lead", assignee="worker", task=f"do {name}", dependencies=dependencies)


def ids(tasks):
    return [each.id for each in tasks]


@pytest.mark.parametrize(
    ("status", "step"), list(itertools.product(LEGAL, ["start", "block", "complete", "fail"]))
)
def test_the_lifecycle(run, refused, status, step):
    tasks = Tasks(run)
    tasks.add(task("a"))
    for earlier in WAY_TO.get(status, ()):
        getattr(tasks, earlier)("a", by="worker")
    if step in LEGAL[status]:
        assert getattr(tasks, step)("a", by="worker").status != status
    else:
        with refused("illegal-transition", f"it is {status}"):
            getattr(tasks, step)("a", by="worker")
        assert tasks["a"].status == status


def test_a_hand_off_keeps_all_its_fields_and_is_in_its_assignees_past(run, log):
    fields = {
        "type": "analysis",
        "inputs": {"table": "sales"},
        "expected_outputs": ["totals"],
        "reasoning": "why",
    }
    fields |= {"evidence": [{"row": 3}], "risks": ["stale data"], "confidence": 0.8}
    tasks = Tasks(run)
    given = tasks.assign("Sum it", sender="lead", assignee="worker", **fields)
    assert given == Task(id="task-1", task="Sum it", sender="lead", assignee="worker", **fields)
    given.inputs["table"] = "changed"
    tasks.start(given, by="worker")
    done = tasks.complete(given, by="worker", outputs={"totals": 7})
    assert (done.inputs, done.outputs, tasks.done) == ({"table": "sales"}, {"totals": 7}, True)
    read = lamport.read(log)
    assert read.relation(read.events[0], read.events[-1]) == "before"
    with pytest.raises(lamport.LamportError, match="`confidence` is not valid"):
        tasks.assign("x", sender="a", assignee="b", confidence=2)


def test_only_its_assignee_works_on_a_task_and_its_sender_may_call_it_off(run, refused):
    tasks = Tasks(run)
    tasks.add(task("a"))
    for step, by in ((tasks.start, "lead"), (tasks.fail, "other")):
        with refused("illegal-transition", "assigned to worker"):
            step("a", by=by)
    assert tasks.fail("a", by="lead", reason="not needed").reason == "not needed"


def test_ready_gives_those_whose_dependencies_are_complete(run, refused):
    tasks = Tasks(run)
    assert ids(tasks.add(task("d", "b", "c"), task("b", "a"), task("c", "a"), task("a"))) == list("dbca")
    with refused("illegal-transition", "it waits for a"):
        tasks.start("b", by="worker")
    rounds = []
    while ready := tasks.ready():
        assert (tasks.ready("worker"), tasks.ready("lead")) == (ready, [])
        rounds.append(sorted(ids(ready)))
        for each in ready:
            tasks.complete(tasks.start(each, by="worker"), by="worker")
    assert rounds == [["a"], ["b", "c"], ["d"]]


@pytest.mark.parametrize(
    ("batch", "why"),
    [
        ([task("b", "ghost")], "no such task"),
        ([task("b", "b")], "cycle"),
        ([task("b", "c"), task("c", "d"), task("d", "b")], "in a cycle"),
        ([task("a")], "that ID already"),
        ([task("b"), task("b")], "that ID already"),
    ],
)
def test_unknown_and_cyclic_dependencies_refuse_the_whole_batch(run, refused, batch, why):
    tasks = Tasks(run)
    tasks.add(task("a"))
    with refused("illegal-transition", why):
        tasks.add(task("fine"), *batch)
    assert ids(tasks) == ["a"]


def test_a_failed_dependency_is_reported_and_nothing_waits_for_it(run):
    tasks = Tasks(run)
    tasks.add(task("a"), task("b", "a"), task("c", "b"))
    tasks.fail("a", by="worker", reason="no data")
    tasks.add(task("late", "c"))
    assert [(each.id, each.failed_dependency) for each in tasks.failed()] == [
        ("a", None), ("b", "a"), ("c", "b"), ("late", "c"),
    ]  # fmt: skip
    assert (tasks.done, tasks.ready()) == (True, [])
    assert [(found.code, found.severity) for found in run.findings] == [("failed-dependency", "warning")] * 2


def test_a_subclass_keeps_its_own_fields(run):
    class Dated(Task):
        due: int = Field(alias="dueDay")

    tasks = Tasks(run, model=Dated)
    tasks.assign("x", sender="a", assignee="b", dueDay=3)
    assert tasks.ready()[0].due == 3
