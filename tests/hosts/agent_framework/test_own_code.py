"""Programs with subclasses, middleware, providers and executors of their own."""

import asyncio
import json
from dataclasses import dataclass
from typing import Never
from unittest.mock import Mock, patch

import pytest
from agent_framework import (
    Agent,
    BaseAgent,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    SlidingWindowStrategy,
    SummarizationStrategy,
    ToolResultCompactionStrategy,
    WorkflowBuilder,
    WorkflowContext,
    chat_middleware,
    executor,
    workflow,
)
from agent_framework.orchestrations import GroupChatBuilder, SequentialBuilder
from support.drivers.agent_framework import ask, bot, expert, new_client, shared_client
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import cut_after

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


def add(a: int, b: int) -> str:
    """Adds."""
    return "3"


@pytest.fixture(autouse=True)
def _calls_its_tool(model):
    def answer(asked):
        is_due = "tools" in asked and asked["messages"][-1]["role"] == "user"
        return calls(f"c{len(model.bodies)}") if is_due else f"reply {len(model.bodies)}"

    model.answer = answer


STRATEGIES = {
    "window": lambda: SlidingWindowStrategy(keep_last_groups=3),
    "summary": lambda: SummarizationStrategy(client=shared_client(), target_count=2, threshold=1),
    "results": lambda: ToolResultCompactionStrategy(keep_last_tool_call_groups=0),
}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_compacted_request_is_unchanged_logged_as_sent_and_replayed(model, log, strategy, stream):
    async def talk(agent):
        model.bodies.clear()
        session, said = agent.create_session(), []
        for task in "abc":
            given = agent.run(task, session=session, stream=stream)
            said.append((await (given.get_final_response() if stream else given)).text)
        return said, list(model.bodies)

    def new():
        return Agent(shared_client(), name="bot", tools=[add], compaction_strategy=STRATEGIES[strategy]())

    said, sent = asyncio.run(talk(new()))
    with lamport.attach(agent := new(), log=log) as run:
        assert asyncio.run(talk(agent)) == (said, sent)
    assert_clean(run)
    assert len(events(log, "model")) == len(sent)
    with lamport.replay(agent := new(), log=log):
        assert asyncio.run(talk(agent)) == (said, [])


def test_a_run_of_the_programs_own_gets_and_gives_what_it_would(model, log):
    class Brief(Agent):
        async def run(self, text):
            return (await super().run(f"Briefly: {text.upper()}")).text

    class Chatty(BaseAgent):
        async def run(self, text):
            yield text

    async def both(agent):
        return await agent.run("hi"), [said async for said in Chatty(name="stranger").run("ho")]

    with lamport.attach(agent := Brief(shared_client(), name="bot"), log=log) as run:
        assert asyncio.run(both(agent)) == ("reply 1", ["ho"])
    assert model.requests[0]["messages"] == [{"role": "user", "content": "Briefly: HI"}]
    assert_clean(run)


def test_a_stream_that_is_left_at_a_request_leaves_the_workflow_free(model, log):
    async def talk(root):
        async for event in root.run("Plan", stream=True):
            if event.type == "request_info":
                break
        result = await root.run(responses={event.request_id: event.response_type.approve()})
        return result.get_outputs()[-1].text

    def new():
        model.bodies.clear()
        return SequentialBuilder(participants=[bot()]).with_request_info().build()

    bare = asyncio.run(talk(new()))
    with lamport.attach(root := new(), log=log):
        assert asyncio.run(talk(root)) == bare
    assert lamport.check(log).ok


def stopped_at_the_first_call(model, root, log, **arguments):
    async def talk():
        return await root.run("Plan", **arguments)

    answer = model.answer
    with lamport.attach(root, log=log) as run:
        model.answer = lambda asked: (run.stop(), answer(asked))[1]
        result = asyncio.run(talk())
    assert (len(model.bodies), lamport.check(log).ok) == (1, True)
    return result


def test_no_edge_is_asked_about_a_turn_that_a_stop_cut_short(model, log):
    first, second = expert("first", add), expert("second")
    root = WorkflowBuilder(start_executor=first).add_edge(
        first, second, condition=lambda said: json.loads(said.agent_response.text)
    )
    assert stopped_at_the_first_call(model, root.build(), log).get_outputs() == []


@pytest.mark.parametrize("asks", ["client", "agents in a task group"])
def test_a_stop_unwinds_an_executor(model, log, asks):
    helper = bot()

    async def consult():
        await (
            helper.client.get_response([Message("user", ["Hi"])]) if asks == "client" else helper.run("Hi")
        )

    @executor(id="own")
    async def own(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await consult()
        async with asyncio.TaskGroup() as group:
            group.create_task(consult())
            group.create_task(consult())
        await ctx.yield_output("done")

    root = WorkflowBuilder(start_executor=own).build()
    assert stopped_at_the_first_call(model, root, log).get_outputs() == []


def test_an_answer_outlives_a_stop_of_its_providers_helper(model, log):
    class Extractor(ContextProvider):
        async def after_run(self, **_):
            await bot("helper").run("Extract")

    agent = Agent(shared_client(), context_providers=[InMemoryHistoryProvider(), Extractor("facts")])
    result = stopped_at_the_first_call(model, agent, log, session=(session := agent.create_session()))
    assert result.text == session.state["in_memory"]["messages"][-1].text == "reply 1"


def test_middleware_that_trips_over_a_stopped_call_is_a_warning(model, log):
    @chat_middleware
    async def reads_the_reply(context, call_next):
        await call_next()
        context.result.messages[-1]

    with pytest.warns(RuntimeWarning, match="bot raised IndexError"):
        stopped_at_the_first_call(
            model, Agent(shared_client(), name="bot", tools=[add], middleware=[reads_the_reply]), log
        )


def test_an_error_whose_causes_form_a_ring_is_raised_as_it_is(model, log):
    model.answer = lambda asked: {}["lacking"]
    with lamport.attach(agent := bot(), log=log), pytest.raises(Exception, match="lacking"):
        asyncio.run(agent.run("Hi"))


def test_a_functional_workflow_is_told_what_to_attach(log):
    @workflow
    async def plan(text: str) -> str:
        return text

    with pytest.raises(lamport.UnsupportedHost, match=r"give its `as_agent\(\)`, or its agents"):
        lamport.attach(plan.build(), log=log)


def test_a_spy_on_a_client_hides_no_call(model, log):
    client = (agent := bot()).client
    spying = patch.object(client, "_inner_get_response", Mock(wraps=client._inner_get_response))
    with spying as spy, lamport.attach(agent, log=log):
        assert ask(agent, "Hi") == "reply 1"
    assert spy.call_count == len(events(log, "model")) == 1


def test_a_run_that_outlives_the_turn_that_began_it_returns_normally_after_a_stop(model):
    class Title(ContextProvider):
        async def after_run(self, **_):
            tasks.append(asyncio.create_task(titler.run("A title, please")))

    async def talk():
        await agent.run("Hello")
        return (await tasks[0]).text

    agent, titler, tasks = Agent(shared_client(), context_providers=[Title("title")]), bot("titler"), []
    with lamport.attach(agent, titler) as run:
        model.answer = lambda asked: (run.stop(), "Hi")[1]
        assert (asyncio.run(talk()), len(model.bodies)) == ("", 1)


@dataclass(eq=False, repr=False)
class Section:
    near: list


def passing(payload):
    @executor(id="send")
    async def send(task: str, ctx: WorkflowContext[Section]) -> None:
        await ctx.send_message(payload)

    @executor(id="count")
    async def count(section: Section, ctx: WorkflowContext[Never, int]) -> None:
        depth = 0
        while len(section.near) == 1:
            section, depth = section.near[0], depth + 1
        await ctx.yield_output(depth or len(section.near))

    return WorkflowBuilder(start_executor=send).add_edge(send, count).build()


def test_a_payload_whose_parts_all_point_at_each_other_is_logged_once(log):
    sections = [Section([]) for _ in range(12)]
    for section in sections:
        section.near += sections
    with lamport.attach(root := passing(sections[0]), log=log), pytest.warns(RuntimeWarning, match="a cycle"):
        assert asyncio.run(root.run("Go")).get_outputs() == [12]
    assert log.stat().st_size < 50_000


def test_a_deep_payload_is_resumed_whole(log):
    section = Section([])
    for _ in range(40):
        section = Section([section])
    with lamport.attach(root := passing(section), log=log):
        asyncio.run(root.run("Go"))
    cut_after(log, "saved_state", 2)
    with lamport.attach(root := passing(None), log=log, resume=True):
        assert asyncio.run(root.run()).get_outputs() == [40]


@pytest.mark.parametrize(("rounds", "found"), [(1, []), (2, ["runaway"])])
def test_many_who_agree_are_no_runaway_until_one_comes_round(model, log, rounds, found):
    model.answer = lambda asked: "Yes"
    voters = [expert(f"voter{number}") for number in range(7)]
    root = GroupChatBuilder(
        participants=voters,
        selection_func=lambda state: f"voter{state.current_round % 7}",
        max_rounds=7 * rounds,
    ).build()
    with lamport.attach(root, log=log):
        asyncio.run(root.run("Ship it?"))
    assert [finding.code for finding in lamport.check(log).findings] == found


def test_a_stop_within_a_workflow_that_is_an_agent_is_replayed(model, log):
    def new():
        @executor(id="asker")
        async def asker(task: list[Message], ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output((await agent.run(task)).text)

        agent = expert("bot", add)
        return WorkflowBuilder(start_executor=asker).build().as_agent(name="team")

    with lamport.attach(team := new(), log=log) as run:
        model.answer = lambda asked: (run.stop(), calls("c1"))[1]
        asyncio.run(team.run("Go"))
    with lamport.replay(team := new(), log=log) as run:
        asyncio.run(team.run("Go"))
    assert (run.stopped.source, len(model.bodies)) == ("call", 1)


@pytest.mark.parametrize("asker", ["a summary", "a provider"])
def test_notes_go_only_to_the_agents_own_requests(model, tmp_path, asker):
    class Judge(ContextProvider):
        async def before_run(self, **_):
            await other.get_response([Message("user", ["Is the deploy safe?"])])

    other, summary = new_client(), SummarizationStrategy(client=shared_client(), target_count=2, threshold=0)
    options = (
        {"compaction_strategy": summary} if asker == "a summary" else {"context_providers": [Judge("j")]}
    )
    session = (agent := Agent(shared_client(), "You are bot.", **options)).create_session()
    with lamport.attach(agent) as run:
        memory = Memory(run, tmp_path / "memory.db")
        memory.remember("The deploy code is BANANA", by=agent, private=True)
        memory.equip(agent)
        for _ in range(3):
            asyncio.run(agent.run("And the deploy?", session=session))
    assert {(b"You are bot" in body, b"BANANA" in body) for body in model.bodies} == {
        (True, True),
        (False, False),
    }


def test_a_request_that_middleware_routes_to_another_client_has_its_notes(model, tmp_path):
    @chat_middleware
    async def route(context, call_next):
        context.result = await new_client().get_response(context.messages)

    with lamport.attach(agent := Agent(shared_client(), middleware=[route])) as run:
        memory = Memory(run, tmp_path / "memory.db")
        memory.remember("The deploy code is BANANA", by=agent)
        memory.equip(agent)
        asyncio.run(agent.run("And the deploy?"))
    assert [b"BANANA" in body for body in model.bodies] == [True]
