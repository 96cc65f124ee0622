import asyncio
import re

import pytest
from support.any_host import expert
from support.logs import assert_clean, events
from support.model import API_KEY
from support.patterns import after_a_tool, asked, cast, plan, told

import autogen_lamport as lamport
from autogen_lamport.patterns import a_delegate, delegate


def delegated(log, warnings=(), workers=None, **options):
    workers = workers or {expert("analyst"): ["sql"], expert("poet"): "prose"}
    with lamport.attach(log=log) as run:
        result = delegate(run, "The whole secret job.", lead=expert("lead"), workers=workers, **options)
    assert_clean(run, warnings=warnings)
    return result


def test_each_task_goes_to_an_able_worker_with_only_its_own_inputs(model, log):
    cast(
        model,
        lead=[plan(("c", "prose", "a"), ("a", "sql"), ("b", "sql")), "report"],
        analyst=lambda request: f"rows of {told(request)[3]}",
        poet="verse",
    )
    result = delegated(log)
    assert result.answer == "report"
    assert [(task.id, task.assignee, task.outputs) for task in result.tasks] == [
        ("c", "poet", "verse"),
        ("a", "analyst", "rows of a"),
        ("b", "analyst", "rows of b"),
    ]
    assert sorted(asked(model, "analyst")) == ["Do a.", "Do b."]
    assert asked(model, "poet") == ['Do c.\n\nThe result of "a":\nrows of a']
    assert all(text in asked(model, "lead")[1] for text in ("secret job", "verse", "rows of b"))
    *parts, final = events(log, "answer")
    assert {lamport.read(log).relation(part, final) for part in parts} == {"before"}


@pytest.mark.parametrize("parallel", [1, 3])
def test_one_worker_has_as_many_tasks_at_once_as_are_allowed(model, log, parallel):
    at_work, most = set(), []

    async def look(at: str) -> str:
        """Looks."""
        at_work.add(me := object())
        for _ in range(3000):
            most.append(len(at_work))
            if max(most) >= parallel:
                break
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.02)
        at_work.remove(me)
        return "seen"

    cast(model, lead=[plan(*((name, "sql") for name in "abcde")), "report"], analyst=after_a_tool("rows"))
    delegated(log, workers={expert("analyst", look): ["sql"]}, parallel=parallel)
    assert max(most) == parallel


def test_like_workers_share_the_tasks(model, log):
    cast(model, lead=[plan(*((name, "sql") for name in "abc")), "report"], one="1", two="2")
    result = delegated(log, workers={expert("one"): ["sql"], expert("two"): {"sql", "prose"}})
    assert [task.outputs for task in result.tasks] == ["1", "2", "1"]


def test_with_an_empty_plan_the_lead_answers_alone(model, log):
    cast(model, lead=[plan(), "simple"])
    result = delegated(log)
    assert (result.answer, result.tasks, asked(model, "lead")[1]) == ("simple", [], "The whole secret job.")


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (plan(("a", "sql", "b"), ("b", "sql", "a")), "cycle: a -> b -> a"),
        (plan(("a", "sql", "a")), "cycle: a -> a"),
        (plan(("a", "magic")), 'needs "magic", which nobody has'),
        (plan(("a", "sql", "z")), "no such task"),
        (plan(("a", "sql"), ("a", "prose")), "the same id"),
    ],
)
def test_a_bad_plan_goes_back_to_the_lead(model, log, bad, complaint):
    cast(model, lead=[bad, plan((1, "sql"), (2, "sql", 1)), "report"], analyst="rows")
    assert [task.id for task in delegated(log).tasks] == ["1", "2"]
    assert complaint in asked(model, "lead")[1]


def test_a_lead_without_a_plan_has_failed(model, log):
    cast(model, lead="I would rather not.")
    result = delegated(log)
    assert (result.answer, result.tasks, len(model.requests)) == (None, [], 3)
    assert result.errors == ["lead gave no usable plan: it holds no JSON object"]


def test_a_failed_worker_fails_only_its_dependents_and_the_lead_is_told(model, log):
    cast(
        model,
        lead=[plan(("a", "sql"), ("b", "prose", "a"), ("c", "prose")), "partial"],
        analyst=500,
        poet="verse",
    )
    result = delegated(log, warnings=["failed-dependency"])
    assert [task.status for task in result.tasks] == ["failed", "failed", "completed"]
    report = asked(model, "lead")[1]
    assert re.search("It failed: .*InternalServerError", report) and 'the task "a" failed' in report
    assert API_KEY not in report and asked(model, "poet") == ["Do c."]


def test_a_timeout_cancels_the_workers_and_leaves_a_sound_log(model, log):
    async def main(run):
        begun = asyncio.Event()

        async def look(at: str) -> str:
            """Looks."""
            begun.set()
            await asyncio.sleep(60)

        workers = {expert("analyst", look): "sql"}
        call = asyncio.ensure_future(a_delegate(run, "Job.", lead=expert("lead"), workers=workers))
        await begun.wait()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.wait_for(call, 20)

    cast(model, lead=plan(("a", "sql"), ("b", "sql", "a")), analyst=after_a_tool("rows"))
    with lamport.attach(log=log) as run:
        asyncio.run(main(run))
    assert lamport.check(log).ok and len(events(log, "chat_start")) == len(events(log, "chat_end"))


@pytest.mark.parametrize(
    "workers", [lambda one: [one], lambda one: {}, lambda one: {one: []}, lambda one: {one: [3]}]
)
def test_workers_need_capabilities(workers):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match="`workers`"):
        delegate(run, "Job.", lead=expert("lead"), workers=workers(expert("one")))


def test_a_need_in_a_list_of_one_is_understood(model):
    cast(model, lead=[plan(("a", ["sql"])), "done"], analyst="rows")
    with lamport.attach() as run:
        result = delegate(run, "Go.", lead=expert("lead"), workers={expert("analyst"): "sql"})
    assert ([task.outputs for task in result.tasks], len(model.requests)) == (["rows"], 3)
