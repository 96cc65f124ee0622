"""Workflows and shared state in real group chats."""

import json
from contextlib import suppress

import pytest
from autogen import Agent, register_function
from support.agents import agent, assistant, chatty, manager_of, scripted, talk
from support.logs import ROOT, codes, events, python
from support.messages import calls

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState, Tasks, Workflow

TABLE = {"analyse": ["generate"], "generate": ["review"], "review": ["generate", "publish"]}
both_ways = pytest.mark.parametrize("in_async", [False, True])


def drive(run, speakers, rounds=20, **options):
    flow = Workflow(run, "note", start="analyse", transitions=TABLE)
    selection = flow.speaker_selection(dict(zip([*TABLE, "publish"], speakers, strict=True)), **options)
    return flow, manager_of([user := agent("user"), *dict.fromkeys(speakers)], rounds, selection), user


def names(manager):
    return [message["name"] for message in manager.groupchat.messages]


@both_ways
def test_a_workflow_drives_a_group_and_no_step_is_skipped(log, in_async):
    def program(run):
        writer = scripted("writer", "Done.\nNEXT: publish", "Done.", "Redone.")
        reviewer = scripted("reviewer", "Do not publish", "**NEXT:** Generate.", "NEXT: publish")
        flow, manager, user = drive(run, [chatty("analyst"), writer, reviewer, chatty("publisher")])
        talk(user, manager, "NEXT: generate", in_async)
        return flow.state, names(manager)

    with lamport.attach(log=log) as run:
        outcome = program(run)
    order = ["user", "analyst", "writer", "writer", "reviewer", "reviewer", "writer", "reviewer", "publisher"]
    assert outcome == ("publish", order)
    assert [(found.code, found.refused) for found in lamport.check(log).findings] == [
        ("illegal-transition", True)
    ]
    with lamport.replay(log=log) as run:
        assert program(run) == outcome


def test_an_opener_is_no_turn_and_one_agent_takes_each_of_its_steps():
    with lamport.attach() as run:
        solo = chatty("solo")
        flow, manager, _ = drive(
            run, [solo] * 4, choose=lambda state, text: "publish" if state == "review" else None
        )
        solo.initiate_chat(manager, message="Go")
    assert (flow.state, names(manager)) == ("publish", ["solo"] * 5)


def test_a_resumed_group_goes_on_at_its_step(log):
    for rounds in (3, 20):
        with lamport.attach(log=log, resume=True) as run:
            speakers = [
                chatty("analyst"),
                chatty("writer"),
                scripted("reviewer", "NEXT: publish"),
                chatty("publisher"),
            ]
            flow, manager, user = drive(run, speakers, rounds)
            user.initiate_chat(manager, message="Go on", clear_history=False)
    assert flow.done
    assert [event.details["to"] for event in events(log, "move")] == ["generate", "review", "publish"]
    assert names(manager).count("analyst") == 1


def test_a_workflow_moves_on_with_one_turn_for_each_request(log):
    def request(run):
        speakers = [
            *map(chatty, ["analyst", "writer"]),
            scripted("reviewer", "NEXT: publish"),
            chatty("publisher"),
        ]
        _, manager, user = drive(run, speakers, 2)
        user.initiate_chat(manager, message="Go on", clear_history=False)
        return names(manager)[-1]

    for name in (order := ["analyst", "writer", "reviewer", "publisher"]):
        with lamport.attach(log=log, resume=True) as run:
            assert request(run) == name
    with lamport.replay(log=log) as run:
        assert [request(run) for _ in order] == order


def test_a_replay_with_the_same_objects_takes_a_turn_again_after_a_run_that_was_cut_off(log):
    def requests(run, count):
        _, manager, user = drive(run, list(map(chatty, ["analyst", "writer", "reviewer", "publisher"])), 2)
        for _ in range(count):
            user.initiate_chat(manager, message="Go on", clear_history=False)
        return names(manager)

    for _ in range(2):
        with suppress(KeyError), lamport.attach(log=log, resume=True) as run:
            raise KeyError(said := requests(run, 1))
    with lamport.replay(log=log) as run:
        assert requests(run, 2) == said == ["user", "analyst"] * 2


def test_a_request_takes_no_answer_from_an_earlier_lap_or_from_another_workflow(log):
    def request(name, fails=False):
        with lamport.attach(log=log, resume=True) as run, suppress(KeyError):
            first, second = chatty("first"), chatty("second")
            if fails:
                first.register_reply([Agent, None], lambda *_, **__: {}["down"])
            flows = {one: Workflow(run, one, start="a", transitions={"a": ["b"], "b": ["a"]}) for one in "xy"}
            selection = flows[name].speaker_selection({"a": first, "b": second})
            manager = manager_of([user := agent("user"), first, second], 2, selection)
            user.initiate_chat(manager, message="Go on", clear_history=False)
            return names(manager)[-1]

    said = [request("x"), request("x"), request("x", fails=True), request("x"), request("y")]
    assert said == ["first", "second", None, "first", "first"]


def test_a_state_without_a_speaker_is_refused():
    flow = Workflow(lamport.attach(), "note", start="analyse", transitions=TABLE)
    with pytest.raises(lamport.LamportError, match="nobody for review"):
        flow.speaker_selection({"analyse": "a", "generate": "b"})


@both_ways
@pytest.mark.parametrize("run_tools", [False, True])
def test_the_writer_is_whoever_made_the_call_and_a_refusal_goes_back_to_the_model(
    model, log, in_async, run_tools
):
    def program(run):
        intruder, owner, runner = assistant("intruder"), assistant("auth"), agent("runner")
        state, tasks = SharedState(run, owners={"auth/*": owner}), Tasks(run)

        def delegate(what: str) -> str:
            ran.append(what)
            return tasks.assign(what, sender=owner, assignee=intruder).id

        for caller in (intruder, owner):
            for tool in (*state.tools(), delegate):
                register_function(
                    tool, caller=caller, executor=runner, description=tool.__doc__ or "Delegate."
                )
        order = iter([intruder, runner, intruder, runner, *[owner, runner] * 3, intruder])
        talk(runner, manager_of([intruder, owner, runner], 12, lambda *_: next(order)), "Go", in_async)
        found = state.read("auth/key")
        return (found.value, found.version, found.by), [task.task for task in tasks], run.clock(owner)

    ran, write = [], {"tool": "write_state", "key": "auth/key", "base": 0}
    model.script(
        calls("c1", **write, value="evil"),
        calls("c1", **write, value="evil", by="auth"),
        calls("c1", **write, value="good"),
        calls("c2", **write, value="older"),
        calls("c3", tool="delegate", what="test it"),
        "Fine.",
    )
    with lamport.attach(log=log) as run:
        outcome = program(run)
    assert outcome[:2] == (("good", 1, "auth"), ["test it"])
    results = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert [json.loads(results[at])["refused"] for at in (0, 3)] == ["not-owner", "stale-write"]
    assert "by" not in model.requests[0]["tools"][1]["function"]["parameters"]["properties"]
    with lamport.replay(log=log, run_tools=run_tools, out="again.jsonl") as run:
        assert program(run) == outcome
    assert (len(ran), len(model.requests)) == (1 + run_tools, 6)
    assert codes(lamport.check("again.jsonl")) == codes(lamport.check(log))


def test_the_review_pipeline_example():
    ran = python(ROOT / "examples/review_pipeline.py")
    assert ran.stdout.count("publish: Version 2 adds a message bus.") == 2, ran.stderr
    report = lamport.check("pipeline.jsonl")
    assert (report.ok, codes(report)) == (True, ["stale-write", "illegal-transition"])
    assert events("pipeline.jsonl", "arbitration")[0].details["best"] == [1]


def test_the_reviewers_own_opener_is_no_review_and_nothing_is_published_twice(log):
    for rounds, opener in ((3, 0), (20, 2), (20, 0)):
        with lamport.attach(log=log, resume=True) as run:
            speakers = [
                chatty("analyst"),
                scripted("writer", "Next: check it."),
                scripted("reviewer", "NEXT: publish"),
                chatty("publisher"),
            ]
            flow, manager, _ = drive(run, speakers, rounds)
            if opener:
                flow.move("review", by="user")
            speakers[opener].initiate_chat(manager, message="NEXT: publish", clear_history=False)
    assert [event.agent for event in events(log, "reply") if event.message][-2:] == ["reviewer", "publisher"]
    assert len(events(log, "conclusion")) == 1


@pytest.mark.parametrize("run_tools", [False, True])
def test_a_tool_cannot_move_past_a_speaker_who_has_had_no_turn(log, run_tools):
    def program(run):
        twice = calls("c1", tool="move", to="generate")
        twice["tool_calls"] += calls("c2", tool="move", to="review")["tool_calls"]
        analyst = scripted("analyst", twice)
        flow, manager, user = drive(
            run, [analyst, chatty("writer"), chatty("reviewer"), chatty("publisher")], 4
        )
        user.register_function({"move": lambda to: flow.move(to, by="analyst")})
        user.initiate_chat(manager, message="Go")
        return names(manager)[-1], manager.groupchat.messages[-2]["content"]

    with lamport.attach(log=log) as run:
        speaker, results = program(run)
    assert (speaker, "has had no turn" in results, log.name in results) == ("writer", True, False)
    with lamport.replay(log=log, run_tools=run_tools) as run:
        assert program(run) == (speaker, results)


def test_a_call_of_unknown_origin_does_not_get_its_executors_rights():
    with lamport.attach(runner := agent("runner")) as run:
        state = SharedState(run, owners={"k": runner})
        runner.register_function({tool.__name__: tool for tool in state.tools()})
        reply = runner.generate_reply([calls("c1", tool="write_state", key="k", value="x", base=0)])
    assert ("cannot tell who" in reply["content"], state.keys()) == (True, [])
