"""A chat that goes on after its replay has been closed fails, and does not go live."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Team, ask, bot, call_the_sdk, custom, with_tool_calls

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:a request straight to")
CLOSED = "replay has been closed"


class Pause:
    def __init__(self):
        self.reached, self.over = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        assert self.over.wait(20)
        return "3"


def test_in_a_thread_it_makes_no_request_and_leaves_others_alone(model, log):
    model.answer = with_tool_calls
    with lamport.attach((team := Team()).root, log=log):
        team.talk("one")
    team = Team(tool=(pause := Pause()))
    with ThreadPoolExecutor() as pool:
        with pytest.raises(KeyError), lamport.replay(team.root, log=log, run_tools=True):
            chat = pool.submit(team.talk, "one")
            assert pause.reached.wait(20)
            raise KeyError
        model.bodies.clear()
        assert ask(bot(), "a live question")
        pause.over.set()
        assert CLOSED in str(chat.exception(20))
    assert len(model.bodies) == 1
    assert team.talk("two")


def test_work_whose_loop_has_ended_keeps_no_wrapper_in_place(log):
    from openai._base_client import BaseClient

    async def main():
        with lamport.attach(bot(), log=log, approve="refund") as run:
            run._recorder.hold()  # as a task does that begins while the loop shuts down

    unguarded = BaseClient._build_request
    asyncio.run(main())
    assert BaseClient._build_request is not unguarded
    lamport.attach(bot()).close()
    assert BaseClient._build_request is unguarded


def test_nor_does_it_reach_an_sdk_whose_guard_goes_afterwards(model, log):
    from openai._base_client import BaseClient

    unguarded, pause = BaseClient._build_request, Pause()
    with lamport.attach(agent := custom("own", call_the_sdk), log=log):
        ask(agent, "hi")
    model.bodies.clear()
    agent = custom("own", lambda: pause() and call_the_sdk())
    with ThreadPoolExecutor() as pool:
        with pytest.raises(lamport.ReplayDivergence), lamport.replay(agent, log=log):
            chat = pool.submit(ask, agent, "hi")
            assert pause.reached.wait(20)
        pause.over.set()
        assert CLOSED in str(chat.exception(20))
    assert (model.bodies, BaseClient._build_request) == ([], unguarded)


def test_in_a_task_it_ends_without_a_request_or_a_tool_wherever_it_stands(model, log):
    model.answer, tools_run = with_tool_calls, []

    def build():
        team = Team(tool=lambda: str(tools_run.append(1)))
        if not CONVERSABLE:
            return team.root, lambda: team.root.run(**{"message" if FRAMEWORK else "task": "one"})
        return team.root, lambda: team.root.groupchat.agents[0].a_initiate_chat(team.root, message="one")

    async def record():
        root, talk = build()
        with lamport.attach(root, log=log):
            await talk()

    async def leave_after(steps):
        root, talk = build()
        with pytest.raises(KeyError), lamport.replay(root, log=log):
            chat = asyncio.create_task(talk())
            for _ in range(steps):
                await asyncio.sleep(0)
            raise KeyError
        return await asyncio.wait_for(asyncio.gather(chat, return_exceptions=True), 20)

    asyncio.run(record())
    asked = len(model.bodies)
    ends = [asyncio.run(leave_after(steps)) for steps in range(1, 12 if CONVERSABLE else 80)]
    assert (len(model.bodies), tools_run) == (asked, [1])
    assert CONVERSABLE or CLOSED in str(ends)


@pytest.mark.skipif(not CONVERSABLE, reason="only there a model is called in a thread without a scope")
def test_nor_does_a_thread_that_begins_its_call_in_the_midst_of_the_close(model, log, monkeypatch):
    from autogen_lamport.hosts.adapters import Adapters

    async def talk(team):
        await team.root.groupchat.agents[0].a_initiate_chat(team.root, message="one")

    with lamport.attach((team := Team()).root, log=log):
        asyncio.run(talk(team))
    model.bodies.clear()
    pause, ended, release = Pause(), threading.Event(), Adapters.release

    class Late(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            future = super().submit(lambda: pause() and work(*arguments))
            future.add_done_callback(lambda _: ended.set())
            return future

    def slow_release(adapters):
        pause.over.set()
        assert ended.wait(20)
        release(adapters)

    async def leave(team):
        asyncio.get_running_loop().set_default_executor(Late())
        with pytest.raises(KeyError), lamport.replay(team.root, log=log):
            chat = asyncio.create_task(talk(team))
            while not pause.reached.is_set():
                await asyncio.sleep(0.001)
            raise KeyError
        return await asyncio.gather(chat, return_exceptions=True)

    monkeypatch.setattr(Adapters, "release", slow_release)
    assert (CLOSED in str(asyncio.run(leave(Team()))), model.bodies) == (True, [])
