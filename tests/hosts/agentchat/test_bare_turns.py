"""A service that calls `on_messages` itself, as the host's samples do, so that its requests are no chats."""

import asyncio

import pytest
from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.agents._code_executor_agent import ApprovalResponse
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool, StaticWorkbench
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from support.drivers.agentchat import expert
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish
from support.teams import Custom

import autogen_lamport as lamport


@pytest.fixture(autouse=True)
def _model(model):
    model.answer = answer


async def turn(agent, text):
    given = [TextMessage(content=text, source="user")] if text else []
    return (await agent.on_messages(given, CancellationToken())).chat_message.content


def request(log, text, approves=True):
    options = {"resume": True, "approve": "refund", "approver": lambda call: approves}
    with lamport.attach((shop := Shop(alone=True)).bot, log=log, **options):
        return finish(turn(shop.bot, text)), shop.refunds


def test_its_requests_replay(log):
    said = [request(log, text)[0] for text in ("Hello", "Refund 40", "Thanks")]
    with lamport.replay(bot := Shop(alone=True).bot, log=log):
        assert [finish(turn(bot, text)) for text in ("Hello", "Refund 40", "Thanks")] == said


@pytest.mark.parametrize("text", [None, "Refund 40"])
def test_a_finished_call_is_not_run_again_after_a_crash(model, log, text):
    assert request(log, "Refund 40")[1] == [40]
    cut_after(log, "model", -1)
    assert request(log, text) == ("The tool said: refunded 40", [])
    assert [one["role"] for one in model.requests[-1]["messages"]] == ["system", "user", "assistant", "tool"]
    assert (request(log, "Refund 40")[1], lamport.check(log).ok) == ([40], True)


def test_an_approval_lapses_once_a_request_has_gone_by(log):
    request(log, "Refund 40")
    cut_after(log, "approval_decision")
    assert [request(log, text, approves=False)[1] for text in ("Never mind", "Refund 40")] == [[], []]


def test_an_agent_without_a_state_gets_no_result_of_an_earlier_request(log):
    counts = iter(range(9))
    bench = StaticWorkbench([FunctionTool(lambda: next(counts), "Counts.", name="count")])

    async def count(messages):
        return (await bench.call_tool("count", {})).to_text()

    for expected in "012":
        with lamport.attach(agent := Custom("counter", count), log=log, resume=True):
            assert finish(turn(agent, "Count")) == expected


def front_of(shop, kind=Custom):
    async def pass_on(messages):
        return await turn(shop.bot, messages[-1].content)

    return kind("front", pass_on)


class Unsaveable(Custom):
    async def save_state(self):
        raise NotImplementedError


@pytest.mark.filterwarnings("ignore:.*save_state")
@pytest.mark.parametrize("kind", [Custom, Unsaveable])
@pytest.mark.parametrize("names_both", [False, True])
def test_an_inner_agents_call_is_run_for_each_request_and_once_over_a_crash(log, kind, names_both):
    def refunds(text):
        front = front_of(shop := Shop(alone=True), kind)
        with lamport.attach(front, *[shop.bot] * names_both, log=log, resume=True):
            assert finish(turn(front, text)) == "The tool said: refunded 40"
        return shop.refunds

    assert [refunds("Refund 40") for _ in range(3)] == [[40]] * 3
    cut_after(log, "model", -1)
    assert [refunds(None), refunds("Refund 40")] == [[], [40]]


def test_the_call_of_an_agent_that_is_a_tool_is_not_run_again(model, log):
    def refunds(text):
        boss = expert("boss", AgentTool((shop := Shop(alone=True)).bot))
        with lamport.attach(boss, log=log, resume=True):
            finish(turn(boss, text))
        return shop.refunds

    def delegate(request):
        is_the_boss = request["tools"][0]["function"]["name"] == "bot" if "tools" in request else False
        return (
            calls(f"c{len(model.bodies)}", tool="bot", task="Refund 40") if is_the_boss else answer(request)
        )

    model.answer = delegate
    assert refunds("Please") == [40]
    cut_after(log, "chat_end")
    assert [refunds(None), refunds("Once more")] == [[], [40]]


def test_a_stop_while_it_goes_on_loses_no_result(model, log):
    request(log, "Refund 40")
    cut_after(log, "model", -1)
    with lamport.attach(bot := Shop(alone=True).bot, log=log, resume=True) as run:
        run.stop()
        finish(turn(bot, None))
    assert request(log, "Refund 40") == ("The tool said: refunded 40", [])


def test_a_question_to_a_member_loses_no_result_of_its_team(log):
    with lamport.attach((shop := Shop()).root, log=log):
        finish(shop.say("Refund 40"))
    cut_after(log, "model", -1)
    with lamport.attach((shop := Shop()).root, log=log, resume=True):
        finish(turn(shop.bot, "Hello"))
        assert (finish(shop.go_on()), shop.refunds) == ("The tool said: refunded 40", [])


def test_an_interrupted_call_gets_its_error_once(log):
    request(log, "Refund 40")
    cut_after(log, "tool")
    with pytest.warns(RuntimeWarning, match="interrupted"):
        assert request(log, None)[1] == []
    assert request(log, "Refund 40")[1] == [40]


def test_code_that_a_stop_kept_from_starting_is_no_interrupted_call(log):
    async def stop_meanwhile(request):
        run.stop()
        await asyncio.sleep(5)
        return ApprovalResponse(approved=True, reason="")

    runner = CodeExecutorAgent("runner", LocalCommandLineCodeExecutor(), approval_func=stop_meanwhile)
    with lamport.attach(runner, log=log, approve="code", approver=lambda call: True) as run:
        finish(runner.run(task="```python\nprint(1)\n```"))
    with lamport.attach(log=log, resume=True) as run:
        assert run.interrupted_calls == []
