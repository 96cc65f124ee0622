"""An agent that is served on a bus, in a chat that has only its stand-in."""

import asyncio
import threading

import pytest
from support.agents import agent, assistant, chatty, contents, executor, manager_of, scripted
from support.bus import Network, in_a_loop, until
from support.logs import ROOT, command, events, python
from support.messages import calls

import autogen_lamport as lamport
from autogen_lamport.bus import BusError, HandlerError, RequestTimeout


async def chat(sender, recipient, in_async=True, message="Add 1 and 2", **options):
    if in_async:
        return await sender.a_initiate_chat(recipient, message=message, **options)
    return await asyncio.to_thread(sender.initiate_chat, recipient, message=message, **options)


@pytest.mark.parametrize("in_async", [True, False])
@pytest.mark.parametrize("served", ["planner", "executor"])
@in_a_loop
async def test_a_group_with_a_stand_in_goes_as_it_does_in_one_process(network, model, served, in_async):
    async def converse(replace):
        model.bodies.clear()
        model.script(calls("call_1", "call_2"), "It is 3.")
        members = {
            "user": scripted("user", "Thanks"),
            "planner": assistant("planner"),
            "executor": executor(),
        }
        members[served] = await replace(members[served])
        order = iter(["planner", "executor", "planner", "user"])
        manager = manager_of(list(members.values()), 5, lambda *_: members[next(order)])
        await chat(members["user"], manager, in_async)
        return manager.groupchat.messages, list(model.bodies)

    expected = await converse(lambda real: asyncio.sleep(0, real))
    async with network.pair() as (near, far):

        async def stand_in_for(real):
            await lamport.serve(far, real)
            return await lamport.stand_in(near, served)

        assert await converse(stand_in_for) == expected
        if network.split:
            assert near.run.clock(served) == 0 < far.run.clock(served)
    assert network.codes() == network.check().notes == []
    log = lamport.read(*network.logs)
    assert [said["name"] for said in log.messages()] == ["user", "planner", "executor", "planner", "user"]
    assert log.relation(network.events("tool")[0], network.events("model")[-1]) == "before"
    assert not any("@" in (event.agent or "") and "(program)" not in event.agent for event in log.events)


@in_a_loop
async def test_a_group_routes_a_call_to_the_stand_in_whose_agent_has_the_tool(network):
    async with network.pair() as (near, far):
        await lamport.serve(far, executor(description="Adds."))
        remote, caller = await lamport.stand_in(near, "executor"), agent("caller")
        manager = manager_of([caller, chatty("other"), remote], 2)
        await chat(caller, manager, message=calls("call_1"))
        assert [info.name for info in await near.find("tool:add")] == ["executor"]
    assert (remote.description, manager.groupchat.messages[-1]["content"]) == ("Adds.", "3")
    assert network.codes() == []


@in_a_loop
async def test_a_served_agents_stop_command_stops_both_processes(network):
    async with network.pair() as (near, far):
        await lamport.serve(far, scripted("b", "one", "/stop", "never"))
        result = await chat(chatty("a"), await lamport.stand_in(near, "b"))
        assert (await far.until_stopped()).by == "b"
    assert contents(result.chat_history)[-1] == "/stop"
    assert network.codes() == []


@in_a_loop
async def test_a_stop_releases_a_chat_that_waits_for_its_stand_in(network):
    release, slow = threading.Event(), agent("b")
    slow.register_reply([object], lambda *_, **__: (True, release.wait(20) and "late"))
    async with network.pair() as (near, far):
        await lamport.serve(far, slow)
        chatting = asyncio.ensure_future(chat(chatty("a"), await lamport.stand_in(near, "b")))
        await until(lambda: far.run.clock("b") > 2)
        far.run.stop("enough")
        assert len((await chatting).chat_history) == 1
        release.set()
    assert [event.details["cause"] for event in network.events("chat_end")] == ["stop"]


@in_a_loop
async def test_a_chat_goes_on_after_both_ends_are_restarted(nats, model):
    model.answer = lambda request: f"I have {len(request['messages'])} messages"
    async with nats.bus("lead") as lead:
        user = chatty("user")
        for resume in (False, True):
            async with nats.bus("worker", {"resume": resume}) as worker:
                await lamport.serve(worker, assistant("b"))
                remote = remote if resume else await lamport.stand_in(lead, "b")  # noqa: F821
                await chat(user, remote, max_turns=2, clear_history=False)
    async with nats.bus("lead", {"resume": True}) as lead, nats.bus("worker", {"resume": True}) as worker:
        await lamport.serve(worker, assistant("b"))
        await chat(chatty("user"), await lamport.stand_in(lead, "b"), max_turns=1, clear_history=False)
    assert [len(request["messages"]) for request in model.requests] == [2, 4, 6, 8, 10]
    assert model.requests[-1]["messages"][:8] == model.requests[-2]["messages"]
    assert nats.codes() == []


@in_a_loop
async def test_the_chat_replays_with_no_server_and_no_served_agent(nats, model):
    async def converse(bus):
        return (await chat(chatty("a"), await lamport.stand_in(bus, "b"), max_turns=2)).chat_history

    async with nats.pair() as (near, far):
        await lamport.serve(far, assistant("b"))
        recorded = await converse(near)
    with lamport.replay(log="near.jsonl") as run:
        async with lamport.bus.Bus(run, "nats://127.0.0.1:9") as bus:
            assert await converse(bus) == recorded
    assert len(model.requests) == 2


@in_a_loop
async def test_a_chat_with_an_agent_that_is_served_in_the_same_process_replays(model, log):
    async def converse(run):
        async with run, lamport.bus.Bus(run) as bus:
            await lamport.serve(bus, assistant("b"))
            return (await chat(chatty("a"), await lamport.stand_in(bus, "b"), max_turns=2)).chat_history

    recorded = await converse(lamport.attach(log=log))
    assert (await converse(lamport.replay(log=log)), len(model.requests)) == (recorded, 2)


@in_a_loop
async def test_mistakes_get_clear_errors(model):
    model.script(500)
    async with Network().bus() as bus:
        await lamport.serve(bus, assistant("b"))
        with pytest.raises(RequestTimeout, match=r'no process served "c" in 0.1 s \(served: b\)'):
            await lamport.stand_in(bus, "c", timeout=0.1)
        remote = await lamport.stand_in(bus, "b")
        with pytest.raises(BusError, match="a sync chat would block the bus"):
            agent("a").initiate_chat(remote, message="hi")
        with pytest.raises(HandlerError, match="InternalServerError") as caught:
            await chat(agent("a2"), remote)
        assert "sk-test" not in str(caught.value)
        for thing in (remote, "b"):
            with pytest.raises(lamport.LamportError, match="only an AutoGen agent"):
                await lamport.serve(bus, thing)


def test_the_distributed_review_example(nats_server):
    ran = python(ROOT / "examples/distributed_review.py", nats_server.url)
    assert (ran.returncode, "0 errors, 0 warnings" in ran.stdout) == (0, True), ran.stdout + ran.stderr
    assert not [
        event for event in events("lead.jsonl", "send", "receive", "local") if event.agent == "reviewer"
    ]
    shown = command("show", "lead.jsonl", "reviewer.jsonl").stdout
    assert (
        shown.count("calls count_words")
        == shown.count("result of count_words")
        == shown.count("approved")
        == 1
    )


@in_a_loop
async def test_a_served_agent_has_its_history_and_its_hooks(network):
    served = agent("b")
    served.register_reply(
        [object], lambda me, messages, sender, config: (True, me.last_message(sender)["content"])
    )
    served.register_hook("process_message_before_send", lambda message, **_: message.replace("1", "#"))
    async with network.pair() as (near, far):
        await lamport.serve(far, served)
        result = await chat(agent("a"), await lamport.stand_in(near, "b"), max_turns=1)
    assert contents(result.chat_history)[-1] == "Add # and 2"
    assert network.codes() == []
