"""An agent that is served on a bus, in a team that has only its stand-in."""

import asyncio
from contextlib import suppress

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent
from autogen_agentchat.messages import StructuredMessage
from autogen_agentchat.teams import Swarm
from autogen_core import CancellationToken
from pydantic import BaseModel
from support.bus import in_a_loop, until
from support.messages import calls
from support.refunds import Shop, answer, cut_after
from support.teams import Custom, assistant, client, round_robin, said, saying, told

import autogen_lamport as lamport
from autogen_lamport.bus import Bus


def add(a: int, b: int) -> int:
    return a + b


class Verdict(BaseModel):
    approved: bool


async def served(near, far, agent, **options):
    await lamport.serve(far, agent)
    return await lamport.stand_in(near, agent.name, **options)


@in_a_loop
async def test_a_team_with_a_stand_in_goes_as_it_does_in_one_process(network, model):
    async def converse(replace):
        model.bodies.clear()
        model.script(calls("call_1"), "It is 3.", "Again.")
        team = round_robin(saying("writer", "Add"), await replace(assistant("solver", tools=[add])), turns=2)
        results = [told(await team.run(task="Go")), told(await team.run())]
        await team.reset()
        return [*results, told(await team.run(task="Anew"))], list(model.bodies)

    expected = await converse(lambda real: asyncio.sleep(0, real))
    async with network.pair() as (near, far):
        assert await converse(lambda real: served(near, far, real)) == expected
        if network.split:
            assert near.run.clock("solver") == 0 < far.run.clock("solver")
    assert network.codes() == network.check().notes == []
    log = lamport.read(*network.logs)
    assert [message["name"] for message in log.messages()][:6] == [
        "user",
        "writer",
        *["solver"] * 3,
        "writer",
    ]
    first = next(event for event in log.events if event.agent == "team/writer" and event.kind == "send")
    assert log.relation(first, network.events("model")[0]) == "before"


@in_a_loop
async def test_handoffs_and_structured_messages_cross(network, model):
    async def judge(messages):
        return StructuredMessage[Verdict](content=Verdict(approved=True), source="judge")

    model.script({"content": None, "tool_calls": calls("call_1", tool="transfer_to_judge")["tool_calls"]})
    kinds = [StructuredMessage[Verdict]]
    async with network.pair() as (near, far):
        members = [
            await served(near, far, assistant("triage", handoffs=["judge"])),
            await served(near, far, Custom("judge", judge), message_types=kinds),
        ]
        result = await Swarm(members, max_turns=2).run(task="Go")
    assert result.messages[-1].content == Verdict(approved=True)
    assert network.codes() == []


@in_a_loop
async def test_a_stop_in_the_serving_process_ends_the_team(network):
    async with network.pair(timeout=0.5) as (near, far):
        team = round_robin(await served(near, far, saying("slow", "late", 30)), saying("next", "never"))
        running = asyncio.ensure_future(team.run(task="Go"))
        await until(lambda: far.run.clock("slow") > 1)
        far.run.stop("enough")
        result = await running
    assert (said(result), result.stop_reason) == (["Go"], "Stopped: enough")


@in_a_loop
async def test_a_served_agents_error_reaches_the_team(network):
    async def fail(messages):
        raise KeyError("no such table")

    async with network.pair() as (near, far):
        with pytest.raises(lamport.bus.HandlerError, match="no such table"):
            await round_robin(await served(near, far, Custom("b", fail))).run(task="Go")


@in_a_loop
async def test_the_team_replays_with_no_server_and_no_served_agent(nats, model):
    async def converse(bus):
        return told(
            await round_robin(saying("a", "Hi"), await lamport.stand_in(bus, "b"), turns=4).run(task="Go")
        )

    async with nats.pair() as (near, far):
        await lamport.serve(far, assistant("b"))
        recorded = await converse(near)
    with lamport.replay(log="near.jsonl") as run:
        async with Bus(run, "nats://127.0.0.1:9") as bus:
            assert await converse(bus) == recorded
    assert len(model.requests) == 2


async def request_with(agent, run, task):
    async with run, Bus(run) as bus:
        team = round_robin(await served(bus, bus, agent), turns=1)
        return told(await team.run(task=task))


@in_a_loop
async def test_a_team_with_an_agent_that_is_served_in_the_same_process_replays(model, log):
    model.script(calls("call_1"))
    recorded = await request_with(assistant("b", tools=[add]), lamport.attach(log=log), "Go")
    assert await request_with(assistant("b", tools=[add]), lamport.replay(log=log), "Go") == recorded


@pytest.mark.filterwarnings("error::RuntimeWarning")
@in_a_loop
async def test_a_resume_does_not_tell_it_the_conversation_again(model, log):
    for task in ("One", "Two", "Three"):
        await request_with(assistant("b"), lamport.attach(log=log, resume=True), task)
    told_last = [message["content"] for message in model.requests[-1]["messages"][1:]]
    assert told_last == ["One", "reply 1", "Two", "reply 2", "Three"]


@pytest.mark.parametrize("how", ["crash", "error"])
@in_a_loop
async def test_its_finished_tools_do_not_run_again_when_the_team_goes_on(model, log, how):
    model.answer = lambda request: 500 if how == "error" and len(model.bodies) == 2 else answer(request)
    with suppress(lamport.bus.HandlerError):
        await request_with((first := Shop(alone=True)).bot, lamport.attach(log=log), "Refund 40")
    if how == "crash":
        cut_after(log, "model", -1)
    said = await request_with((second := Shop(alone=True)).bot, lamport.attach(log=log, resume=True), None)
    assert (first.refunds, second.refunds, "The tool said: refunded 40" in str(said)) == ([40], [], True)


@in_a_loop
async def test_their_results_lapse_once_it_has_had_a_whole_turn(model, log):
    model.answer = lambda request: 500 if len(model.bodies) == 2 else answer(request)
    with pytest.raises(lamport.bus.HandlerError):
        await request_with(Shop(alone=True).bot, lamport.attach(log=log), "Refund 40")
    async with lamport.attach(log=log, resume=True) as run, Bus(run) as bus:
        team = round_robin(await served(bus, bus, (shop := Shop(alone=True)).bot), turns=1)
        for task in ("Hello", "Refund 40"):
            await team.run(task=task)
    assert shop.refunds == [40]


@in_a_loop
async def test_a_teams_saved_state_holds_the_served_agents(network, model):
    async with network.pair() as (near, far):
        team = round_robin(await served(near, far, assistant("b")))
        await team.run(task="Remember 7")
        state = await team.save_state()
        await team.reset()
        await team.load_state(state)
        await team.run(task="What was it?")
    assert model.requests[-1]["messages"][1]["content"] == "Remember 7"


@in_a_loop
async def test_cancelling_the_team_cancels_the_served_agents_turn(network):
    waiting, token = [], CancellationToken()

    class Patient(Custom):
        async def on_messages(self, messages, cancellation_token):
            waiting.append(cancellation_token.link_future(asyncio.Future()))
            await waiting[0]

    async with network.pair() as (near, far):
        team = round_robin(await served(near, far, Patient("b", None)))
        running = asyncio.ensure_future(team.run(task="Go", cancellation_token=token))
        await until(lambda: waiting)
        token.cancel()
        await until(waiting[0].cancelled, 5)
        await asyncio.wait([running])


@in_a_loop
async def test_a_served_inner_teams_messages_cross(network, model):
    async def converse(replace):
        model.script("Summary.")
        mind = SocietyOfMindAgent(
            "mind", round_robin(saying("x", "one"), saying("y", "two"), name="inner"), client()
        )
        return said(await round_robin(await replace(mind)).run(task="Go"))

    expected = await converse(lambda real: asyncio.sleep(0, real))
    async with network.pair() as (near, far):
        assert await converse(lambda real: served(near, far, real)) == expected
    assert network.codes() == []
