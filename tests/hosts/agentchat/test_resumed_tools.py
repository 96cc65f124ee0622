"""A state may be saved without a tool's result, while the turn that ran it may yet begin anew."""

import uuid

import pytest
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from support.messages import calls
from support.refunds import cut_after, finish
from support.teams import assistant

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def answer(request):
    if request["messages"][-1]["role"] == "tool":
        return "Done"
    tool = request["tools"][0]["function"]["name"]
    return calls(uuid.uuid4().hex, tool=tool, task="Refund")


@pytest.mark.parametrize("in_a_team", [False, True])
def test_its_tool_does_not_run_twice_after_a_crash_in_the_callers_turn(model, log, in_a_team):
    def process(task):
        def refund(task: str) -> str:
            """Refunds."""
            done.append(task)
            return "refunded"

        clerk = assistant("clerk", tools=[refund])
        tool = (
            TeamTool(RoundRobinGroupChat([clerk], max_turns=1), "desk", "Helps.")
            if in_a_team
            else AgentTool(clerk)
        )
        team = RoundRobinGroupChat([assistant("boss", tools=[tool], reflect_on_tool_use=True)], max_turns=1)
        with lamport.attach(team, log=log, resume=True):
            return finish(team.run(task=task)).messages[-1].content

    model.answer, done = answer, []
    process("Help")
    cut_after(log, "model", -1)
    assert (process(None), done) == ("Done", ["Refund"])


@pytest.mark.parametrize("cut_off", ["saved_state", "turn", "tool"])
def test_a_nested_teams_tool_does_not_run_twice_if_going_on_is_cut_off_too(model, log, cut_off):
    def process(task=None):
        def refund(task: str) -> str:
            """Refunds."""
            done.append(task)
            return "refunded"

        inner = RoundRobinGroupChat([assistant("clerk", tools=[refund])], max_turns=1, name="inner")
        with lamport.attach(team := RoundRobinGroupChat([inner], max_turns=1), log=log, resume=True):
            return finish(team.run(task=task)).messages[-1].content

    model.answer, done = answer, []
    process("Help")
    cut_after(log, "result", 2)
    before = log.read_text().count(f'"kind":"{cut_off}"')
    process()
    cut_after(log, cut_off, before + 1)
    assert (process(), done) == ("refunded", ["Refund"])


def test_a_lone_agent_keeps_the_turn_that_a_stop_cut_short(model, log):
    def process():
        def refund(task: str) -> str:
            """Refunds."""
            run.stop()
            return "refunded"

        clerk = assistant("clerk", tools=[refund], reflect_on_tool_use=True)
        with lamport.attach(clerk, log=log, resume=True) as run:
            finish(clerk.run(task="Help"))

    model.answer = answer
    process()
    process()
    assert [said["content"] for said in model.requests[-1]["messages"][-2:]] == ["refunded", "Help"]
