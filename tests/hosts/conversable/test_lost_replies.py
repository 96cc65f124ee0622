"""A group goes on after the reply of a served executor was lost, and its tool does not run again."""

import asyncio
import threading

import pytest
from support.agents import agent, assistant, contents, manager_of
from support.bus import in_a_loop
from support.refunds import answer, cut_after, cuts_between

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, RequestTimeout

DONE = "The tool said: refunded 40"
RESUMING = {"resume": True, "all_agents": True}


def clerk(refunds, during=lambda: None):
    def refund(amount: int) -> str:
        refunds.append(amount)
        during()
        return f"refunded {amount}"

    made = agent("clerk")
    made.register_for_execution()(refund)
    return made


class Group:
    def __init__(self, remote):
        def next_speaker(last, group):
            return remote if group.messages[-1].get("tool_calls") else None if last is planner else planner

        self.remote, self.user, planner = remote, agent("user"), assistant("planner")
        self.manager = manager_of([self.user, planner, remote], 6, next_speaker)

    async def say(self, text, speaker=None):
        await (speaker or self.user).a_initiate_chat(self.manager, message=text, clear_history=False)
        return contents(self.manager.groupchat.messages)

    async def go_on(self):
        return await self.say(await self.remote.a_generate_reply(sender=self.manager), self.remote)


@pytest.mark.filterwarnings("ignore:refund was interrupted")
@in_a_loop
async def test_wherever_one_process_with_both_ends_dies(model, log):
    async def request(run, task):
        async with Bus(run) as bus:
            await lamport.serve(bus, clerk(refunds))
            group = Group(await lamport.stand_in(bus, "clerk"))
            return await (group.say(task) if task else group.go_on())

    model.answer, refunds = answer, []
    async with lamport.attach(log=log, all_agents=True) as run:
        await request(run, "Refund 40")
    cut_after(log, "result", -2)
    lamport.attach(log=log, resume=True).close()
    for kinds in cuts_between(log, "model", "resume"):
        if kinds.count("send") < 4:  # the planner's call is not out yet
            continue
        refunds = []
        async with lamport.attach(log=log, **RESUMING) as run:
            recorded = await request(run, None)
        assert refunds == ([] if "tool" in kinds else [40]), kinds
        assert (recorded[-1] == DONE, len(recorded)) == (kinds[-1] != "tool", 4), kinds
        assert {one.code for one in lamport.check(log).findings} <= {"undelivered", "unanswered-tool-call"}
        async with lamport.replay(log=log, all_agents=True) as run:
            await request(run, "Refund 40")
            assert await request(run, None) == recorded


@pytest.mark.parametrize("worker_restarts", [False, True])
@in_a_loop
async def test_the_asker_dies(nats, model, tmp_path, worker_restarts):
    async def go_on():
        async with nats.bus("lead", RESUMING) as lead:
            group = Group(await lamport.stand_in(lead, "clerk"))
            assert ((await group.go_on())[-1], refunds) == (DONE, [40])
            await group.say("Refund 40")

    model.answer, refunds = answer, []
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, clerk(refunds))
        async with nats.bus("lead") as lead:
            await Group(await lamport.stand_in(lead, "clerk")).say("Refund 40")
        cut_after(tmp_path / "lead.jsonl", "result", -2)
        if not worker_restarts:
            await go_on()
    if worker_restarts:
        async with nats.bus("worker", {"resume": True}) as worker:
            await lamport.serve(worker, clerk(refunds))
            await go_on()
    assert (refunds, nats.codes()) == ([40, 40], [])


@in_a_loop
async def test_a_question_after_a_timeout_waits_for_the_first(network, model):
    model.answer, refunds, may_return = answer, [], threading.Event()
    async with network.pair() as (near, far):
        await lamport.serve(far, clerk(refunds, lambda: may_return.wait(20)))
        group = Group(await lamport.stand_in(near, "clerk", timeout=1))
        with pytest.raises(RequestTimeout):
            await group.say("Refund 40")
        asyncio.get_running_loop().call_later(0.2, may_return.set)
        assert ((await group.go_on())[-1], refunds) == (DONE, [40])


@in_a_loop
async def test_a_conversation_that_was_answered_is_a_new_one_each_time(nats, model):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        for _ in range(2):
            async with nats.bus("lead", {"resume": True}) as lead:
                user, remote = agent("user"), await lamport.stand_in(lead, "clerk")
                for _ in range(2):
                    await user.a_initiate_chat(remote, message="Hi", max_turns=1)
    assert len(model.requests) == 4


@in_a_loop
async def test_a_second_stand_in_leaves_the_history_with_the_first_in_the_log(model, log):
    async with lamport.attach(log=log) as run, Bus(run) as bus:
        await lamport.serve(bus, assistant("clerk"))
        user = agent("user")
        await user.a_initiate_chat(await lamport.stand_in(bus, "clerk"), message="Hi", max_turns=1)
        unused = await lamport.stand_in(bus, "clerk")
    async with lamport.attach(user := agent("user"), log=log, resume=True) as run, Bus(run) as bus:
        await lamport.serve(bus, assistant(unused.name))
        remote = await lamport.stand_in(bus, "clerk")
        assert contents(user.chat_messages[remote]) == ["Hi", "reply 1"]


@in_a_loop
async def test_another_conversation_that_ends_alike_gets_its_own_answer(network):
    def first_words(me, messages, sender, config):
        may_return.wait(20)
        return True, messages[0]["content"]

    def conversation(opener):
        return [{"role": "user", "content": text} for text in (opener, "Clerk, please.")]

    may_return, served, user = threading.Event(), agent("clerk"), agent("user")
    served.register_reply([object], first_words)
    async with network.pair() as (near, far):
        await lamport.serve(far, served)
        remote = await lamport.stand_in(near, "clerk", timeout=1)
        with pytest.raises(RequestTimeout):
            await remote.a_generate_reply(conversation("Alice"), user)
        may_return.set()
        assert await remote.a_generate_reply(conversation("Bob"), user) == "Bob"


@in_a_loop
async def test_a_reply_that_reached_its_chat_before_a_crash_is_not_given_again(nats, model, tmp_path):
    async with nats.bus("worker") as worker:
        await lamport.serve(worker, assistant("clerk"))
        for is_first in (True, False):
            async with nats.bus("lead", {"resume": True}) as lead:
                remote = await lamport.stand_in(lead, "clerk")
                await agent("user").a_initiate_chat(remote, message="Hi", max_turns=1)
            if is_first:
                cut_after(tmp_path / "lead.jsonl", "receive", -1)
    assert len(model.requests) == 2


@in_a_loop
async def test_a_later_question_of_a_conversation_is_known_after_the_workers_restart(nats, model, tmp_path):
    model.answer, refunds = answer, []
    async with nats.bus("worker") as worker, nats.bus("lead") as lead:
        await lamport.serve(worker, clerk(refunds))
        group = Group(await lamport.stand_in(lead, "clerk"))
        for task in ("Refund 30", "Refund 40"):
            await group.say(task)
    cut_after(tmp_path / "lead.jsonl", "result", -2)
    async with nats.bus("worker", {"resume": True}) as worker:
        await lamport.serve(worker, clerk(refunds))
        async with nats.bus("lead", RESUMING) as lead:
            assert (await Group(await lamport.stand_in(lead, "clerk")).go_on())[-1] == DONE
    assert refunds == [30, 40]


@in_a_loop
async def test_after_a_stop_the_model_is_told_that_the_call_may_have_run(nats, model):
    async def converse(bus):
        return await Group(await lamport.stand_in(bus, "clerk")).say("Refund 40")

    model.answer, may_return = answer, threading.Event()
    async with nats.pair() as (near, far):
        await lamport.serve(far, clerk([], lambda: (near.run.stop("wait"), may_return.wait(20))))
        recorded = await converse(near)
        may_return.set()
    assert recorded[-1].endswith("It may have taken effect.")
    assert nats.check().ok
    async with lamport.replay(log="near.jsonl") as run, Bus(run) as bus:
        assert await converse(bus) == recorded
