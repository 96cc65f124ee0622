"""A team goes on after the reply of a served agent was lost, and that agent does not do its work again."""

import asyncio
import re
from contextlib import suppress

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from support.bus import in_a_loop, until
from support.logs import ROOT
from support.messages import calls
from support.refunds import answer, cut_after, cuts_between
from support.teams import Custom, assistant, client, round_robin, said

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, HandlerError, RequestTimeout, RunStopped

DONE = "The tool said: refunded 40"


class Clerk:
    """Its refund returns once it `may_return`."""

    def __init__(self, model, waits=False):
        self.refunds, self.may_return, self._model = [], asyncio.Event(), model
        model.answer = answer
        if not waits:
            self.may_return.set()

    async def serve(self, bus):
        async def refund(amount: int) -> str:
            """Refunds."""
            self.refunds.append(amount)
            await self.may_return.wait()
            return f"refunded {amount}"

        await lamport.serve(bus, assistant("clerk", tools=[refund], reflect_on_tool_use=True))

    @property
    def tasks(self):
        return [one["content"] for one in self._model.requests[-1]["messages"] if one["role"] == "user"]


async def team_on(bus, **options):
    return round_robin(await lamport.stand_in(bus, "clerk", **options), turns=1)


@pytest.mark.filterwarnings("ignore:refund was interrupted")
@in_a_loop
async def test_wherever_one_process_with_both_ends_dies(model, log):
    async def request(run, task):
        async with Bus(run) as bus:
            await clerk.serve(bus)
            return said(await (await team_on(bus)).run(task=task))

    clerk = Clerk(model)
    async with lamport.attach(log=log) as run:
        await request(run, "Refund 40")
    for kinds in cuts_between(log, "speaker", "saved_state"):
        clerk = Clerk(model)
        async with lamport.attach(log=log, resume=True) as run:
            recorded = await request(run, None)
        is_interrupted = kinds[-1] == "tool"
        assert clerk.refunds == ([] if "tool" in kinds else [40]), kinds
        assert (recorded[-1] == DONE, clerk.tasks) == (not is_interrupted, ["Refund 40"]), kinds
        assert lamport.check(log).ok
        async with lamport.replay(log=log) as run:
            await request(run, "Refund 40")
            assert await request(run, None) == recorded


@pytest.mark.parametrize("worker_restarts", [False, True])
@pytest.mark.parametrize("task", [None, "Hello"])
@in_a_loop
async def test_the_asker_dies(nats, model, tmp_path, task, worker_restarts):
    clerk = Clerk(model)

    async def go_on():
        async with nats.bus("lead", {"resume": True}) as lead:
            team = await team_on(lead)
            last = said(await team.run(task=task))[-1]
            assert (clerk.refunds, clerk.tasks) == ([40], ["Refund 40", *[task] * bool(task)])
            await team.run(task="Refund 40")
            return last

    async with nats.bus("worker") as worker:
        await clerk.serve(worker)
        async with nats.bus("lead") as lead:
            await (await team_on(lead)).run(task="Refund 40")
        cut_after(tmp_path / "lead.jsonl", "result", -1)
        last = None if worker_restarts else await go_on()
    if worker_restarts:
        async with nats.bus("worker", {"resume": True}) as worker:
            await clerk.serve(worker)
            last = await go_on()
    assert (last, clerk.refunds, nats.codes()) == ("You said: Hello" if task else DONE, [40, 40], [])


@pytest.mark.parametrize("is_still_at_work", [False, True])
@in_a_loop
async def test_a_timeout_and_the_replay_of_the_late_reply(nats, model, is_still_at_work):
    clerk = Clerk(model, waits=True)
    async with nats.bus("worker") as worker:
        await clerk.serve(worker)
        async with nats.bus("lead") as lead:
            with pytest.raises(RequestTimeout):
                await (await team_on(lead, timeout=0.5)).run(task="Refund 40")
        async with nats.bus("lead", {"resume": True}) as lead:
            asyncio.get_running_loop().call_later(0.3 * is_still_at_work, clerk.may_return.set)
            await until(
                lambda: is_still_at_work or any("late" in one.details for one in nats.events("receive"))
            )
            assert said(await (await team_on(lead)).run())[-1] == DONE
    assert (clerk.refunds, clerk.tasks, len(model.requests)) == ([40], ["Refund 40"], 2)
    async with lamport.replay(log="lead.jsonl") as run, Bus(run) as bus:
        with pytest.raises(RequestTimeout):
            await (await team_on(bus)).run(task="Refund 40")
        assert said(await (await team_on(bus)).run())[-1] == DONE


@in_a_loop
async def test_its_model_fails_after_the_tool(nats, model):
    clerk = Clerk(model)
    model.answer = lambda request: 500 if len(model.bodies) in (2, 3) else answer(request)
    async with nats.bus("worker") as worker:
        await clerk.serve(worker)
        for task in ("Refund 40", None, None):
            async with nats.bus("lead", {"resume": True}) as lead:
                with suppress(HandlerError):
                    result = await (await team_on(lead)).run(task=task)
    assert (said(result)[-1], clerk.refunds, clerk.tasks) == (DONE, [40], ["Refund 40"])


@in_a_loop
async def test_a_custom_agent_that_has_failed_is_given_its_messages_again(network):
    given = []

    async def fail_once(messages):
        given.append([message.content for message in messages])
        return str(1 / (len(given) - 1))

    async with network.pair() as (near, far):
        await lamport.serve(far, Custom("clerk", fail_once))
        remote = await lamport.stand_in(near, "clerk")
        with pytest.raises(HandlerError):
            await remote.run(task="Go")
        await remote.run(task="Go")
    assert given == [["Go"], ["Go"]]


@pytest.mark.parametrize("kind", ["remote", "turn", "model", "tool"])
@in_a_loop
async def test_a_stop_neither_loses_the_task_nor_repeats_it(model, log, kind):
    def stop_once(event):
        if is_armed and not stops and event.kind == kind:
            stops.append(run.stop("wait"))

    clerk, stops, is_armed = Clerk(model), [], False
    async with lamport.attach(log=log, on_event=stop_once) as run, Bus(run) as bus:
        await clerk.serve(bus)
        team, is_armed = await team_on(bus), True
        assert (await team.run(task="Refund 40")).stop_reason == "Stopped: wait"
        await bus.drain()
        run.clear_stop()
        await team.run()
    assert (clerk.tasks, clerk.refunds) == (["Refund 40"], [40])


@pytest.mark.parametrize("worker_restarts", [False, True])
@in_a_loop
async def test_after_a_reset_the_same_words_are_a_new_task(nats, model, worker_restarts):
    clerk = Clerk(model, waits=True)
    async with nats.bus("lead") as lead:
        async with nats.bus("worker") as worker:
            await clerk.serve(worker)
            remote = await lamport.stand_in(lead, "clerk", timeout=0.5)
            with pytest.raises(RequestTimeout):
                await remote.run(task="Refund 40")
            clerk.may_return.set()
            await remote.on_reset(CancellationToken())
            if not worker_restarts:
                await remote.run(task="Refund 40")
        if worker_restarts:
            async with nats.bus("worker", {"resume": True}) as worker:
                await clerk.serve(worker)
                await remote.run(task="Refund 40")
    assert clerk.refunds == [40, 40]


@pytest.mark.parametrize("given", [[], [TextMessage(content="Again", source="user")]])
@in_a_loop
async def test_a_question_that_was_answered_is_a_new_one_each_time(nats, model, given):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        for _ in range(2):
            async with nats.bus("lead", {"resume": True}) as lead:
                remote = await lamport.stand_in(lead, "clerk")
                await remote.on_messages(given, CancellationToken())
                await remote.on_messages(given, CancellationToken())
    assert len(model.requests) == 4


@in_a_loop
async def test_so_is_the_next_turn_of_a_team_that_died_between_two(nats, model, tmp_path):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        async with nats.bus("lead") as lead:
            await round_robin(await lamport.stand_in(lead, "clerk"), turns=2).run(task="Go")
        cut_after(tmp_path / "lead.jsonl", "saved_state", -1)
        async with nats.bus("lead", {"resume": True}) as lead:
            assert said(await (await team_on(lead)).run()) == ["reply 3"]


@in_a_loop
async def test_a_state_that_was_saved_after_a_stop_gives_the_task_once(network, model):
    clerk = Clerk(model, waits=True)
    async with network.pair() as (near, far):
        await clerk.serve(far)
        running = asyncio.ensure_future((team := await team_on(near)).run(task="Refund 40"))
        await until(lambda: clerk.refunds)
        near.run.stop("wait")
        await running
        await until(lambda: far.run.stopped)
        clerk.may_return.set()
        near.run.clear_stop()
        state = await team.save_state()
        await (team := await team_on(near)).load_state(state)
        await team.run(task="Hello")
    assert (clerk.refunds, clerk.tasks) == ([40], ["Refund 40", "Hello"])


@pytest.mark.parametrize("task", [None, "Refund 40", "Refund 41"])
@in_a_loop
async def test_a_lone_stand_in_goes_on_and_redact_hides_no_difference(network, model, task):
    clerk = Clerk(model, waits=True)
    async with network.bus(attach={"redact": lambda text: re.sub(r"Refund \d+", "Refund N", text)}) as bus:
        await clerk.serve(bus)
        remote = await lamport.stand_in(bus, "clerk", timeout=1)
        with pytest.raises(RequestTimeout):
            await remote.run(task="Refund 40")
        clerk.may_return.set()
        result = await remote.run(task=task)
    expected = [40, 41] if task == "Refund 41" else [40]
    assert (clerk.refunds, said(result)[-1]) == (expected, f"The tool said: refunded {expected[-1]}")


@in_a_loop
async def test_an_answer_that_the_program_has_got_is_not_given_again_after_its_error(nats, model):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        for _ in range(2):
            with suppress(KeyError):
                async with nats.bus("lead", {"resume": True}) as lead:
                    await (await lamport.stand_in(lead, "clerk")).on_messages([], CancellationToken())
                    raise KeyError
    assert len(model.requests) == 2


@in_a_loop
async def test_a_stop_in_a_recording_of_format_1_replays():
    log = ROOT / "tests" / "stored_logs" / "agentchat" / "v1-stopped-stand-in.jsonl"
    async with lamport.replay(log=log) as run, Bus(run) as bus:
        assert (await (await team_on(bus)).run(task="Refund 40")).stop_reason == "Stopped: w"


@in_a_loop
async def test_an_assistant_that_fails_before_it_has_the_task_is_given_that_again(network, model):
    class Flaky(AssistantAgent):
        async def on_messages_stream(self, messages, cancellation_token):
            if not tries:
                tries.append(messages)
                raise ConnectionError
            async for item in super().on_messages_stream(messages, cancellation_token):
                yield item

    tries = []
    async with network.pair() as (near, far):
        await lamport.serve(far, Flaky("clerk", client()))
        remote = await lamport.stand_in(near, "clerk")
        with pytest.raises(HandlerError):
            await remote.run(task="Go")
        await remote.run()
    assert model.requests[-1]["messages"][-1]["content"] == "Go"


@pytest.mark.parametrize("resumes", [False, True])
@in_a_loop
async def test_a_saved_state_brings_the_lost_answer_along(nats, model, resumes):
    clerk = Clerk(model, waits=True)
    async with nats.bus("worker") as worker:
        await clerk.serve(worker)
        async with nats.bus("lead") as lead:
            with pytest.raises(RequestTimeout):
                await (team := await team_on(lead, timeout=1)).run(task="Refund 40")
            clerk.may_return.set()
            state = await team.save_state()
        async with nats.bus("lead" if resumes else "other", {"resume": resumes}) as lead:
            await (team := await team_on(lead)).load_state(state)
    async with nats.bus("worker", {"resume": True}) as worker:
        await clerk.serve(worker)
        async with nats.bus("lead" if resumes else "third", {"resume": resumes}) as lead:
            await (team := await team_on(lead)).load_state(state)
            assert said(await team.run())[-1] == DONE
    assert (clerk.refunds, len(model.requests)) == ([40], 2)


@in_a_loop
async def test_a_stand_in_that_is_the_tool_of_a_bare_turn(nats, model, tmp_path):
    def delegates(request):
        is_new = request["messages"][-1]["content"] == "Delegate"
        return calls(f"id{len(model.bodies)}", tool="clerk", task="Refund 40") if is_new else answer(request)

    clerk, model.answer = Clerk(model), delegates
    async with nats.bus("worker") as worker:
        await clerk.serve(worker)
        for given in ([TextMessage(content="Delegate", source="user")], []):
            async with nats.bus("lead", {"resume": True, "all_agents": True}) as lead:
                tools = [AgentTool(await lamport.stand_in(lead, "clerk"))]
                boss = assistant("boss", tools=tools, reflect_on_tool_use=True)
                response = await boss.on_messages(given, CancellationToken())
            cut_after(tmp_path / "lead.jsonl", "model", -1)
    assert (clerk.refunds, DONE in response.chat_message.content) == ([40], True)


@pytest.mark.parametrize(("failure", "last"), [(500, DONE), ("Long " * 5000, "Done.")], ids=["model", "size"])
@in_a_loop
async def test_a_lone_stand_in_goes_on_after_an_error_and_its_workers_restart(nats, model, failure, last):
    clerk = Clerk(model)
    model.answer = lambda request: {2: failure, 3: last}.get(len(model.bodies)) or answer(request)
    async with nats.bus("lead") as lead:
        async with nats.bus("worker", max_bytes=20_000) as worker:
            await clerk.serve(worker)
            remote = await lamport.stand_in(lead, "clerk")
            with pytest.raises(HandlerError):
                await remote.run(task="Refund 40")
        async with nats.bus("worker", {"resume": True}) as worker:
            await clerk.serve(worker)
            result = await remote.run()
    assert (said(result)[-1], clerk.refunds, clerk.tasks) == (last, [40], ["Refund 40"])


@in_a_loop
async def test_an_answer_that_the_program_has_got_is_not_given_again_after_a_kill(nats, model, tmp_path):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        for _ in range(2):
            async with nats.bus("lead", {"resume": True}) as lead:
                remote = await lamport.stand_in(lead, "clerk")
                await remote.on_messages([TextMessage(content="Yes", source="user")], CancellationToken())
            cut_after(tmp_path / "lead.jsonl", "send", -1)
    assert len(model.requests) == 2


@pytest.mark.parametrize("use", ["save_state", "reset"])
@in_a_loop
async def test_during_a_stop_its_state_is_out_of_reach(network, model, use):
    async with network.pair() as (near, far):
        await Clerk(model).serve(far)
        await (team := await team_on(near)).run(task="Hello")
        near.run.stop("wait")
        await until(lambda: far.run.stopped)
        with pytest.raises(RunStopped, match=r"clerk.*clear_stop"):
            await getattr(team, use)()
        near.run.clear_stop()
        await getattr(team, use)()
