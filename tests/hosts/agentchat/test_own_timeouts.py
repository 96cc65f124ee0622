"""The program's own timeout: around a team or an agent with agents as tools, or within an agent."""

import asyncio
import sys
import time

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken
from autogen_core.models import UserMessage
from support.drivers.agentchat import expert, new_client
from support.logs import ROOT, command
from support.messages import calls
from support.refunds import finish

import autogen_lamport as lamport

SECONDS = 0.4
QUESTION = [UserMessage(content="Hi", source="user")]


class Impatient(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, how, base_url):
        super().__init__("impatient", "Gives up.")
        self.how, self.client = how, new_client(base_url)
        self.inner = expert("inner", client=self.client)

    async def on_reset(self, cancellation_token):
        """It keeps nothing."""

    async def on_messages(self, messages, cancellation_token):
        asks = {
            "client": lambda: self.client.create(QUESTION),
            "run": lambda: self.inner.run(task="Hi"),
            "turn": lambda: self.inner.on_messages(messages, cancellation_token),
        }
        if self.how == "token":
            asyncio.get_running_loop().call_later(SECONDS, (token := CancellationToken()).cancel)
            with pytest.raises(asyncio.CancelledError):
                await self.client.create(QUESTION, cancellation_token=token)
        else:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asks[self.how](), SECONDS)
        return Response(chat_message=TextMessage(content="late", source=self.name))


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a task cannot say that it is cancelled")
@pytest.mark.parametrize("in_a_team", [False, True])
@pytest.mark.parametrize("how", ["client", "run", "turn", "token"])
def test_it_gives_up_again_in_a_replay(model_server, log, how, in_a_team):
    async def talk(begin):
        agent = Impatient(how, model_server.base_url)
        with begin(root := team_of(agent) if in_a_team else agent, log=log):
            return (await root.run(task="Go")).messages[-1].content

    model_server.pause = 3 * SECONDS
    assert finish(talk(lamport.attach)) == "late"
    began = time.monotonic()
    assert finish(talk(lamport.replay)) == "late"
    assert time.monotonic() - began < 10  # after which it would give up waiting


def team_of(agent):
    return RoundRobinGroupChat([agent], max_turns=1, name="team")


@pytest.mark.parametrize(
    "as_tool",
    [None, AgentTool, lambda it: TeamTool(team_of(it), "inner", "Helps.")],
    ids=["team", "agent tool", "team tool"],
)
@pytest.mark.parametrize("late", ["Late", 500])
def test_what_ran_on_past_a_timeout_does_so_again(model_server, log, as_tool, late):
    async def talk(begin):
        inner = expert("inner", client=(client := new_client(model_server.base_url)))
        root = AssistantAgent("boss", client, tools=[as_tool(inner)]) if as_tool else team_of(inner)
        async with begin(root, log=log):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(root.run(task="Go"), 1)

    def answer(request):
        return calls("c1", tool="inner", task="Help") if request.get("tools") else time.sleep(2) or late

    model_server.answer = answer
    finish(talk(lamport.attach))
    asked = len(model_server.bodies)
    finish(talk(lamport.replay))
    assert len(model_server.bodies) == asked


SCRIPT = """
import asyncio, sys
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from support.drivers.agentchat import expert, new_client

async def add(a: int, b: int) -> str:
    await asyncio.sleep(30)

client = new_client(sys.argv[1])
boss = AssistantAgent("boss", client, tools=[AgentTool(expert("inner", add, client=client))])
try:
    print(asyncio.run(asyncio.wait_for(boss.run(task="Go"), 2)).messages[-1].content)
except asyncio.TimeoutError:
    print("timed out")
"""


def test_the_command_replays_the_process_after_one_whose_call_outlasted_a_timeout(model_server, tmp_path):
    def answer(request):
        if request["tools"][0]["function"]["name"] == "inner":
            return calls("c1", tool="inner", task="Help")
        return calls("c2") if len(model_server.bodies) == 2 else "Done"

    def printed(*arguments):
        done = command(
            *arguments, "run.jsonl", "app.py", model_server.base_url, PYTHONPATH=str(ROOT / "tests")
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    model_server.answer = answer
    (tmp_path / "app.py").write_text(SCRIPT)
    recorded = "".join(printed("record", "--resume", "-o") for _ in range(2))
    assert recorded == printed("replay") == "timed out\ninner: Done\n"
