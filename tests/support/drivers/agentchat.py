import asyncio
import weakref
from contextlib import suppress

import PIL.Image
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.messages import MultiModalMessage, TextMessage, ToolCallRequestEvent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import Image
from autogen_core.memory import ListMemory
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import FunctionExecutionResultMessage, UserMessage
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import BadRequestError as BadRequest  # noqa: F401

from ..model import API_KEY, BASE_URL
from ..teams import Custom, assistant, round_robin
from ..teams import client as shared_client


class Team:
    def __init__(self, job="Plan.", tool=lambda: "3"):
        def add(a: int, b: int) -> str:
            """Adds."""
            return tool()

        self.planner = assistant("planner", system_message=job, tools=[add])
        self.members = self.planner, assistant("critic")
        self.root = round_robin(*self.members)
        self._loop = asyncio.new_event_loop()  # a team keeps to one
        weakref.finalize(self, self._loop.close)

    def talk(self, task):
        said = self._loop.run_until_complete(self.root.run(task=task)).messages
        return said[-1].model_dump()["content"] if said else None

    def open_turns_answer(self):
        """A team begins such a turn anew by itself."""


def new_client(base_url=BASE_URL):
    return OpenAIChatCompletionClient(
        model="gpt-4o-mini-2024-07-18", base_url=base_url, api_key=API_KEY, max_retries=0
    )


async def a_call(client, text):
    return (await client.create([UserMessage(content=text, source="user")])).content


def bot(name="bot", client=None):
    return AssistantAgent(name, client or new_client())


def expert(name, *tools, job=None, client=None):
    options = {"tools": list(tools), "system_message": job or f"You are {name}.", "memory": []}
    return AssistantAgent(name, client, **options) if client else assistant(name, **options)


async def ask_with_all(agent, texts):
    def message(text):
        if text == "picture":
            return MultiModalMessage(content=["See", Image(PIL.Image.new("RGB", (1, 1)))], source="user")
        source, _, text = text.rpartition(": ")
        return TextMessage(content=text, source=source or "user")

    return (await agent.run(task=list(map(message, texts)))).messages[-1].content


def as_tool(agent):
    return AgentTool(agent)


def remind(made, recall):
    class Reminder(ListMemory):
        async def update_context(self, context):
            if text := recall():
                await context.add_message(UserMessage(content=text, source="user"))

    made._memory.append(Reminder())


def leave_out_results(made):
    class Forgetful(UnboundedChatCompletionContext):
        async def get_messages(self):
            return [each for each in self._messages if not isinstance(each, FunctionExecutionResultMessage)]

    made._model_context = Forgetful()


class Cancelled:
    def __init__(self, **options):
        async def add(a: int, b: int) -> str:
            """Adds."""
            await asyncio.sleep(5)

        self.agent = assistant("bot", tools=[add], **options)
        self.everyone = (self.agent,)

    def cancel(self):
        async def run():
            async for event in self.agent.run_stream(task="Add."):
                if isinstance(event, ToolCallRequestEvent):
                    asyncio.get_running_loop().call_later(0.1, asyncio.current_task().cancel)

        with suppress(asyncio.CancelledError):
            asyncio.run(run())

    def say(self, text):
        return ask(self.agent, text)

    def history(self):
        return asyncio.run(self.agent.save_state())["llm_context"]["messages"]


def conversation_with(made):
    return lambda text: ask(made, text)


def ask(agent, text):
    return asyncio.run(agent.run(task=text)).messages[-1].content


def custom(name, answer):
    async def reply(messages):
        return answer()

    return Custom(name, reply)


class Helpdesk:
    """An async conversation in which a bot runs its tools, and then answers in its own words."""

    def __init__(self, *tools, name="bot", stream=False, base_url=None, alone=False):
        options = {"tools": list(tools), "reflect_on_tool_use": True, "model_client_stream": stream}
        client = new_client(base_url) if base_url else shared_client()
        self.bot = AssistantAgent(name, client, system_message="Help.", **options)
        self.root = self.bot if alone else RoundRobinGroupChat([self.bot], name="team", max_turns=1)
        self.everyone = (self.root,)
        self.runs_tools = name if alone else f"team/{name}"

    async def say(self, text):
        return (await self.root.run(task=text)).messages[-1].content

    async def go_on(self):
        return await self.say(None)


class Coder:
    """Runs the code blocks that it is given."""

    def __init__(self):
        self.agent = CodeExecutorAgent("runner", code_executor=LocalCommandLineCodeExecutor())
        self.everyone = (self.agent,)

    async def run(self, text):
        return (await self.agent.run(task=text)).messages[-1].content


class Roundtable:
    """Each of the agents speaks once to a task. `say` gives their names."""

    def __init__(self, names):
        self.root = RoundRobinGroupChat(list(map(assistant, names)), name="team", max_turns=len(names))

    async def say(self, text):
        return [message.source for message in (await self.root.run(task=text)).messages[1:]]
