"""Wherever a stop falls, each member of a team still hears of each task, and once."""

import itertools

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat
from support.drivers.agentchat import shared_client
from support.messages import calls
from support.refunds import finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*stopped:RuntimeWarning")


def build(kind):
    a, b = (AssistantAgent(name, shared_client(), system_message=name) for name in "ab")
    if kind == "selector":
        return SelectorGroupChat([a, b], shared_client(), max_turns=2, allow_repeated_speaker=True)
    if kind == "parallel":
        return GraphFlow([a, b], DiGraphBuilder().add_node(a).add_node(b).build())
    if kind == "nested":
        b = RoundRobinGroupChat([b], name="inner", max_turns=1)
    return RoundRobinGroupChat([a, b], max_turns=2)


def answer(request):
    said = [str(message["content"]) for message in request["messages"]]
    if "select the next role" not in said[-1]:
        return f"answer of {said[0][:1]} to {len(said)}"
    return "b" if said[-1].rfind("answer of a") > said[-1].rfind("answer of b") else "a"


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("kind", ["round robin", "selector", "parallel", "nested"])
def test_no_task_is_lost(model, tmp_path, kind, resumes):
    def count(event):
        if next(seen) == at:
            run.stop()

    async def talk(log):
        nonlocal run
        run = lamport.attach(team := build(kind), log=log, on_event=count)
        await team.run(task="My name is Ann")
        if not run.stopped:
            return False
        if resumes:
            run.close()
            run = lamport.attach(team := build(kind), log=log, resume=True)
        run.clear_stop()
        await team.run(task="Go on")
        await team.run(task="And on")
        run.close()
        return True

    model.answer, run = answer, None
    for at in itertools.count():
        seen = itertools.count()
        model.bodies.clear()
        if not finish(talk(log := tmp_path / f"{at}.jsonl")):
            break
        assert lamport.check(log).ok
        for name in "ab":
            heard = [one["messages"] for one in model.requests if one["messages"][0]["content"] == name]
            said = [message["content"] for message in heard[-1]]
            assert said.count("My name is Ann") == 1, (at, name, said)
    assert at > 10


@pytest.mark.parametrize("streams", [False, True])
def test_a_text_beside_a_call_is_logged_before_it(model, log, streams):
    async def ask(opened, streams):
        def add(a: int, b: int) -> int:
            """Adds."""
            return a + b

        agent = AssistantAgent("bot", shared_client(), tools=[add], reflect_on_tool_use=True)
        with opened(agent, log=log):
            [item async for item in agent.run_stream(task="Add")] if streams else await agent.run(task="Add")

    model.script(calls("c1") | {"content": "Let me see"}, "Three")
    finish(ask(lamport.attach, streams))
    said = [message["content"] for message in lamport.read(log).messages()]
    assert said == ["Add", "Let me see", None, "3", "Three"]
    finish(ask(lamport.replay, not streams))
