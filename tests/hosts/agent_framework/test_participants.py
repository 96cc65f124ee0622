"""Workflows, and agents that need a session, in the team patterns."""

import json

import pytest
from agent_framework import InMemoryCheckpointStorage, ToolApprovalMiddleware
from agent_framework.orchestrations import SequentialBuilder
from support.drivers.agent_framework import expert
from support.workflows import Zoo, finish

import autogen_lamport as lamport
from autogen_lamport.patterns import a_delegate, a_reflect


def judged(model):
    answer = model.answer
    model.answer = lambda asked: (
        '{"score": 0.95, "flaws": []}' if "You are judge" in str(asked["messages"][0]) else answer(asked)
    )
    return expert("judge")


def requests_of(model, work):
    model.bodies.clear()
    finish(work)
    return b"".join(model.bodies).decode()


@pytest.mark.parametrize("kind", ["sequential", "concurrent", "group", "chosen", "magentic", "nested"])
def test_a_workflow_answers_each_question_in_a_fresh_context(model, log, kind):
    def new():
        return Zoo(model, kind).root.as_agent(name="team"), judged(model)

    def reflect(task):
        return a_reflect(run, task, author=team, critic=judge)

    team, judge = new()
    with lamport.attach(team, log=log) as run:
        assert "Ann's task" in requests_of(model, reflect("Ann's task"))
        asked = requests_of(model, reflect("Bob's task"))
        assert ("You are worker" in asked, "Ann's" in asked) == (True, False)
    team, judge = new()
    with lamport.attach(team, log=log, resume=True) as run:
        asked = requests_of(model, team.run("Its own task"))
        assert ("Its own" in asked, "Ann's" in asked, "Bob's" in asked) == (True, False, False)
        assert "Its own" not in requests_of(model, reflect("Cy's task"))
    assert lamport.check(log).ok
    team, judge = new()
    with lamport.replay(team, log=log) as run:
        for work in (reflect("Ann's task"), reflect("Bob's task"), team.run("Its own task")):
            assert not requests_of(model, work)
        assert not requests_of(model, reflect("Cy's task"))


def test_its_own_conversation_goes_on_after_a_question(model):
    team, judge = Zoo(model, "sequential").root.as_agent(name="team"), judged(model)
    with lamport.attach(team) as run:
        finish(team.run("First"))
        finish(a_reflect(run, "Ann's task", author=team, critic=judge))
        asked = requests_of(model, team.run("Second"))
    assert ("First" in asked, "Ann's" in asked) == (True, False)


@pytest.mark.filterwarnings("ignore:.*xperimental")
def test_an_agent_whose_middleware_needs_a_session_takes_part(model):
    model.answer = lambda asked: "A draft"
    author, judge = expert("author"), judged(model)
    author.middleware = judge.middleware = [ToolApprovalMiddleware()]
    with lamport.attach() as run:
        assert finish(a_reflect(run, "Write", author=author, critic=judge)).cause == "threshold"


def test_a_question_leaves_a_stopped_workflow_and_its_checkpoints_as_they_were(model):
    storage = InMemoryCheckpointStorage()
    workflow = SequentialBuilder(participants=[expert("a"), expert("b")], checkpoint_storage=storage).build()
    with lamport.attach(team := workflow.as_agent(name="team")) as run:
        model.answer = lambda asked: (run.stop(), "Half")[1]
        finish(team.run("Its own task"))
        run.clear_stop()
        model.answer, kept = (
            lambda asked: "Whole",
            finish(storage.list_checkpoint_ids(workflow_name=workflow.name)),
        )
        finish(a_reflect(run, "Ann's task", author=team, critic=judged(model)))
        assert finish(storage.list_checkpoint_ids(workflow_name=workflow.name)) == kept
        asked = requests_of(model, workflow.run())
    assert ("Half" in asked, "Ann's" in asked) == (True, False)


def test_a_workflow_that_asks_a_person_has_no_answer_and_keeps_its_own_request(model):
    team = (workflow := Zoo(model, "reviewed").root).as_agent(name="team")
    with lamport.attach(team) as run:
        (request,) = finish(workflow.run("Its own task")).get_request_info_events()
        with pytest.raises(lamport.LamportError, match="asked for approval or input"):
            finish(a_reflect(run, "Ann's task", author=team, critic=judged(model)))
        result = finish(workflow.run(responses={request.request_id: request.response_type.approve()}))
    assert (len(result.get_outputs()), result.get_request_info_events()) == (1, [])


@pytest.mark.parametrize("as_a_tool", [False, True])
def test_parallel_questions_wait_for_a_workflow(model, as_a_tool):
    tasks = [{"id": name, "task": f"Do {name}", "needs": "x", "dependencies": []} for name in "ab"]
    team, answer = Zoo(model, "sequential").root.as_agent(name="team"), model.answer
    model.answer = lambda asked: (
        json.dumps({"tasks": tasks}) if "dependencies" in str(asked) else answer(asked)
    )
    worker = expert("helper", team.as_tool()) if as_a_tool else team
    with lamport.attach() as run:
        result = finish(a_delegate(run, "Job", lead=expert("lead"), workers={worker: ["x"]}))
    assert (result.errors, b"Function failed" in b"".join(model.bodies)) == ([], False)
