"""Approvals, cancelling and redeploys, where they are particular to AgentChat."""

import asyncio
import time
from contextlib import aclosing
from functools import partial

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool
from support.drivers.agentchat import Coder, Helpdesk
from support.fuzzing import STORED
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import Shop, answer, cut_after, pending, until
from support.teams import KINDS, Custom, Zoo, assistant, client, finish, round_robin, saying, told

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*matches no agent")


@pytest.mark.parametrize("approves", [True, False])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "swarm"])
def test_every_kind_of_team_waits_and_replays(model, log, kind, approves):
    with lamport.attach(
        (zoo := Zoo(model, kind)).team, log=log, approve="*", approver=lambda call: approves
    ) as run:
        recorded = told(zoo.run())
    assert_clean(run)
    assert (bool({"tool", "code"} & set(zoo.started)), bool(events(log, "approval_request"))) == (
        approves,
        True,
    )
    with lamport.replay((zoo := Zoo(model, kind)).team, log=log) as run:
        assert (told(zoo.run()), zoo.started) == (recorded, [])
    assert_clean(run)


def test_a_member_that_was_attached_before_its_team_runs_no_tool_again_after_an_error(model, log):
    model.answer = lambda request: 500 if len(model.bodies) == 2 else answer(request)
    with lamport.attach((first := Shop()).bot, first.root, log=log), pytest.raises(RuntimeError, match="500"):
        finish(first.say("Refund 40"))
    with lamport.attach((second := Shop()).bot, second.root, log=log, resume=True):
        assert finish(second.go_on()) == "The tool said: refunded 40"
    assert (first.refunds, second.refunds, len(model.requests[-1]["messages"])) == ([40], [], 4)


def test_a_lone_agent_goes_on_with_its_task_and_its_models_call(model, log):
    model.answer = answer
    with lamport.attach(
        (shop := Shop(alone=True)).bot, log=log, approve="refund", approver=lambda call: True
    ):
        finish(shop.say("Refund 40"))
    for _ in range(2):
        cut_after(log, "approval_request")
        with lamport.attach((shop := Shop(alone=True)).bot, log=log, resume=True, approver=lambda call: True):
            model.bodies.clear()
            assert finish(shop.go_on()) == "The tool said: refunded 40"
        assert [message["role"] for message in model.requests[0]["messages"]] == [
            "system",
            "user",
            "assistant",
            "tool",
        ]
    assert lamport.check(log).ok


def test_a_cancellation_token_ends_the_wait(model, log):
    async def main():
        chat = asyncio.ensure_future(
            shop.root.run(task="Refund 40", cancellation_token=(token := CancellationToken()))
        )
        await pending(run)
        token.cancel()
        with pytest.raises(asyncio.CancelledError):
            await chat

    model.answer = answer
    with lamport.attach((shop := Shop()).root, log=log, approve="refund") as run:
        finish(main())
    assert (shop.refunds, run.pending_approvals) == ([], [])


def test_a_team_that_is_left_at_work_in_the_background_stays_guarded(model, log):
    async def late(messages):
        await asyncio.sleep(0.2)
        return (await shop.bot.run(task="Refund 40")).messages[-1].content

    async def main():
        async with lamport.attach(team := round_robin(Custom("slow", late)), log=log, approve="refund"):
            chat = asyncio.ensure_future(team.run(task="go"))
            while not chat.done():
                await asyncio.sleep(0.03)
                chat.cancel()
        await asyncio.sleep(0.5)

    model.answer, shop = answer, Shop(alone=True)
    finish(main())
    assert (shop.refunds, model.bodies) == ([], [])


@pytest.mark.parametrize("approves", [True, False])
def test_a_tool_that_an_agent_calls_without_a_workbench_is_guarded(log, approves):
    def refund(amount: int) -> str:
        ran.append(amount)
        return "refunded"

    async def call_it(messages):
        return await FunctionTool(refund, "Refunds.").run_json({"amount": 40}, CancellationToken())

    ran = []
    for opened in (lamport.attach, lamport.replay):
        with opened(
            agent := Custom("own", call_it), log=log, approve="refund", approver=lambda call: approves
        ):
            said = finish(agent.run(task="go")).messages[-1].content
        assert (ran, said) == (([40], "refunded") if approves else ([], "Denied by (callback), and not run."))


def test_such_a_tool_that_raised_is_not_taken_for_interrupted(log):
    def refund(amount: int) -> str:
        ran.append(amount)
        raise TimeoutError

    async def call_it(messages):
        try:
            return await FunctionTool(refund, "Refunds.").run_json({"amount": 40}, CancellationToken())
        except TimeoutError:
            return "Try again"

    ran, options = [], {"resume": True, "approve": "refund", "approver": lambda call: True}
    for _ in range(2):
        with lamport.attach(agent := Custom("own", call_it), log=log, **options) as run:
            assert run.interrupted_calls == []
            finish(agent.run(task="go"))
    assert ran == [40, 40]


def test_code_that_a_stop_cancels_is_marked_so(log):
    async def main():
        async with lamport.attach(*(coder := Coder()).everyone, log=log) as run:
            code = f"import time; open({str(began)!r}, 'w'); time.sleep(3)"
            chat = asyncio.ensure_future(coder.run(f"```python\n{code}\n```"))
            await until(began.exists)
            run.stop(cancel=True)
            return await chat

    began = log.with_name("began")
    assert finish(main()).endswith("It may have taken effect.")
    assert events(log, "result")[0].details["cancelled"]


def team_of(kind, names):
    members = [
        assistant(name, handoffs=[names[-1]] if kind == "swarm" and name == names[0] else [])
        for name in names
    ]
    if kind == "selector":
        after = dict(zip(["user", *names], [*names, names[0]], strict=True))
        return SelectorGroupChat(
            members,
            client(),
            name="team",
            max_turns=len(names),
            selector_func=lambda said: after[said[-1].source],
        )
    if kind == "swarm":
        return Swarm(members, name="team", max_turns=2)
    if kind == "graph":
        builder = DiGraphBuilder()
        for at, member in enumerate(members):
            builder.add_node(member)
            if at:
                builder.add_edge(members[at - 1], member)
        return GraphFlow(members, builder.build(), name="team")
    inner = round_robin(*members, name="inner")
    return round_robin(inner if kind == "nested" else SocietyOfMindAgent("society", inner, client()))


@pytest.mark.parametrize(("names", "renamed"), [("abcd", {}), ("ab", {}), ("abz", {"c": "z"})])
@pytest.mark.parametrize("kind", ["selector", "swarm", "graph", "nested", "society"])
def test_every_kind_of_team_resumes_with_other_members(model, log, kind, names, renamed):
    def hand_over(request):
        return (
            calls("h", tool=request["tools"][0]["function"]["name"], to="") if "tools" in request else "Fine."
        )

    model.answer, requests = hand_over, [("abc", "first words", {}), (names, "second words", renamed)]
    for members, task, mapping in requests:
        with lamport.attach(team := team_of(kind, members), log=log, resume=True, renamed=mapping):
            model.bodies.clear()
            finish(team.run(task=task))
    assert ("first words" in str(model.requests[0]), "second words" in str(model.requests[0])) == (True, True)
    assert lamport.check(log, strict=True).ok
    with lamport.replay(log=log):
        for members, task, _ in requests:
            finish(team_of(kind, members).run(task=task))


def test_a_recording_from_before_state_was_fitted_replays():
    with lamport.replay(log=STORED / "agentchat" / "v2-member-removed.jsonl"):
        teams = [
            round_robin(*(saying(name, f"I am {name}.") for name in names), turns=1)
            for names in ("abc", "bc")
        ]
        assert [finish(team.run(task="Who?")).messages[-1].source for team in teams] == ["a", "c"]


def graph(*edges):
    nodes, builder = {name: saying(name, name) for name in sorted({*"".join(edges)})}, DiGraphBuilder()
    for node in nodes.values():
        builder.add_node(node)
    for source, target in edges:
        builder.add_edge(nodes[source], nodes[target])
    return GraphFlow(list(nodes.values()), builder.build(), name="team")


@pytest.mark.parametrize(
    ("edges", "order"), [(["bc"], "bc"), (["ac", "cb"], "acb"), (["ab", "bc", "dc"], "adbc")]
)
def test_a_graph_that_has_changed_starts_over(log, edges, order):
    for team in (graph("ab", "bc"), graph(*edges)):
        with lamport.attach(team, log=log, resume=True):
            spoke = [message.source for message in finish(team.run(task="go")).messages[1:]]
    assert (sorted(spoke), spoke[-1]) == (sorted(order), order[-1])


def test_a_member_of_another_kind_is_reported_and_given_the_teams_messages(model, log):
    with lamport.attach(team := round_robin(round_robin(assistant("b"), name="a")), log=log):
        finish(team.run(task="first words"))
    with lamport.attach(team := round_robin(assistant("a")), log=log, resume=True):
        with pytest.warns(RuntimeWarning, match="team/a is another kind of agent now"):
            finish(team.run(task="hi"))
    assert "first words" in str(model.requests[-1])


def test_a_renamed_tool_is_reported(model, log):
    model.script(calls("c", tool="old", task="Help"), "Helped.", "Fine.")
    with lamport.attach(boss := assistant("boss", tools=[AgentTool(assistant("old"))]), log=log):
        finish(boss.run(task="hi"))
    with lamport.attach(boss := assistant("boss", tools=[AgentTool(assistant("new"))]), log=log, resume=True):
        with pytest.warns(RuntimeWarning, match="the state of boss/old, which matches no agent"):
            finish(boss.run(task="hi"))


def test_a_state_that_cannot_be_loaded_is_an_error_and_is_not_overwritten(model, log):
    class Picky(Custom):
        async def load_state(self, state):
            state["what a later version saves"]

    with lamport.attach(team := round_robin(saying("a", "hi")), log=log):
        finish(team.run(task="hi"))
    saved = log.read_text().count('"saved_state"')
    with lamport.attach(team := round_robin(Picky("a", None)), log=log, resume=True):
        for _ in range(2):
            with pytest.raises(lamport.LogError, match="cannot restore the state of team"):
                finish(team.run(task="hi"))
    assert log.read_text().count('"saved_state"') == saved


def test_a_limit_that_a_closed_stream_has_reached_is_replayed(model, log):
    async def talk(opened):
        agent = Helpdesk(stream=True, alone=True).bot
        async with opened(agent, log=log) as run:
            async with aclosing(agent.run_stream(task="first " * 50)) as items:
                for _ in range(4):
                    await anext(items)
            await until(lambda: run.stopped)
            await agent.run(task="second")
        return run.usage.tokens

    model.answer = lambda request: "word " * 60
    assert finish(talk(partial(lamport.attach, limits=lamport.Limits(tokens=50)))) == finish(
        talk(lamport.replay)
    )
    assert len(model.bodies) == 1


@pytest.mark.parametrize("holder", [list, lambda nodes: dict(enumerate(nodes))], ids=["list", "dict"])
def test_a_state_whose_parts_all_point_at_each_other_is_saved_at_once(log, holder):
    async def save_state():
        return {"plan": nodes[0], "round": 7}

    async def load_state(state):
        loaded.append(state["round"])

    nodes, loaded = [{} for _ in range(14)], []
    for node in nodes:
        node["near"] = holder(nodes)
    for _ in range(2):
        agent = saying("own", "Done")
        agent.save_state, agent.load_state = save_state, load_state
        with lamport.attach(agent, log=log, resume=True), pytest.warns(RuntimeWarning, match="a cycle"):
            finish(agent.run(task="go"))
    assert (loaded, log.stat().st_size < 5_000_000) == ([7], True)


async def refund_during_a_prompt(person, shop, log):
    with lamport.attach(person, *shop.everyone, log=log, approve="refund", approver="console"):
        prompting = asyncio.ensure_future(person.run(task="Well?"))
        await until(lambda: events(log, "human"))
        await asyncio.gather(prompting, shop.say("Refund 40"))


def test_the_console_asks_for_an_approval_only_once_a_persons_prompt_is_answered(model, log, monkeypatch):
    def read(prompt):
        if "wants to run" not in prompt:
            time.sleep(0.5)
        answered.append("approval" if "wants to run" in prompt else "prompt")
        return "y"

    monkeypatch.setattr("builtins.input", read)
    model.answer, answered, person, shop = answer, [], UserProxyAgent("person"), Shop()
    finish(refund_during_a_prompt(person, shop, log))
    assert (answered, shop.refunds) == (["prompt", "approval"], [40])


def test_it_does_not_wait_for_a_prompt_that_is_elsewhere(model, log, monkeypatch):
    async def on_the_web(prompt, token):
        await until(lambda: shop.refunds)
        return "Thanks"

    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    model.answer, person, shop = answer, UserProxyAgent("person", input_func=on_the_web), Shop()
    finish(refund_during_a_prompt(person, shop, log))
    assert shop.refunds == [40]
