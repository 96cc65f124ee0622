import asyncio
import weakref
from contextlib import suppress

from agent_framework import (
    Agent,
    AgentResponse,
    BaseAgent,
    ChatMiddleware,
    ChatResponse,
    Content,
    ContextProvider,
    Message,
)
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import SequentialBuilder

from ..model import API_KEY, BASE_URL

_CLIENTS = []
BadRequest = ChatClientException


def new_client(base_url=BASE_URL, api_key=API_KEY):
    client = OpenAIChatCompletionClient(model="gpt-4o-mini-2024-07-18", base_url=base_url, api_key=api_key)
    client.client.max_retries = 0
    client.function_invocation_configuration["include_detailed_errors"] = True
    return client


def shared_client():
    _CLIENTS[:] = _CLIENTS or [new_client()]
    return _CLIENTS[0]


def in_a_row(*members):
    return SequentialBuilder(participants=list(members), output_from="all").build()


def last_said(result):
    return next((output.text for output in reversed(result.get_outputs()) if output.text), None)


class Team:
    def __init__(self, job="Plan.", tool=lambda: "3"):
        def add(a: int, b: int) -> str:
            """Adds."""
            return tool()

        self.planner = expert("planner", add, job=job)
        # As on the other hosts, the critic is the first to see the result.
        self.planner.middleware = [EndsAfterItsTools()]
        self.members = self.planner, expert("critic")
        self.root = in_a_row(*self.members)
        self._loop = asyncio.new_event_loop()
        weakref.finalize(self, self._loop.close)

    def talk(self, task):
        return last_said(self._loop.run_until_complete(self.root.run(task)))

    def open_turns_answer(self):
        """Such a turn begins anew."""


class EndsAfterItsTools(ChatMiddleware):
    async def process(self, context, call_next):
        if context.messages[-1].role == "tool":
            context.result = ChatResponse(messages=[])
        else:
            await call_next()


async def a_call(client, text):
    return (await client.get_response([Message("user", [text])])).text


def bot(name="bot", client=None):
    return Agent(client or new_client(), "You are a helpful assistant.", name=name)


def expert(name, *tools, job=None, client=None):
    return Agent(client or shared_client(), job or f"You are {name}.", name=name, tools=list(tools))


async def ask_with_all(agent, texts):
    picture = Content.from_uri("data:image/png;base64,AAAA", media_type="image/png")
    task = [Message("user", ["See", picture] if text == "picture" else [text]) for text in texts]
    return (await agent.run(task)).text


def as_tool(agent):
    return agent.as_tool()


def remind(made, recall):
    class Reminder(ContextProvider):
        async def before_run(self, *, context, **_):
            if text := recall():
                context.extend_messages(self.source_id, [Message("user", [text])])

    made.context_providers.append(Reminder("reminder"))


def leave_out_results(made):
    class Forgetful(ChatMiddleware):
        async def process(self, context, call_next):
            context.messages = [each for each in context.messages if each.role != "tool"]
            await call_next()

    made.middleware = [*(made.middleware or ()), Forgetful()]


class Cancelled:
    def __init__(self):
        async def add(a: int, b: int) -> str:
            """Adds."""
            self._task.cancel()
            await asyncio.sleep(5)

        options = {"name": "bot", "tools": [add], "require_per_service_call_history_persistence": True}
        self.agent = Agent(shared_client(), "You are bot.", **options)
        self.everyone, self._session = (self.agent,), self.agent.create_session(session_id="s")

    def cancel(self):
        async def run():
            self._task = asyncio.current_task()
            await self.agent.run("Add.", session=self._session)

        with suppress(asyncio.CancelledError):
            asyncio.run(run())

    def say(self, text):
        return ask(self.agent, text, session=self._session)

    def history(self):
        return self._session.to_dict()["state"]["in_memory"]["messages"]


def conversation_with(made):
    session = made.create_session(session_id="s")
    return lambda text: ask(made, text, session=session)


def ask(agent, text, **options):
    async def run():
        return (await agent.run(text, **options)).text

    return asyncio.run(run())


class Custom(BaseAgent):
    def __init__(self, name, answer):
        super().__init__(name=name)
        self.answer = answer

    async def run(self, messages=None, **_):
        said = self.answer()
        return AgentResponse(messages=[] if said is None else [Message("assistant", [said])])


custom = Custom


class Helpdesk:
    """An async conversation in which a bot runs its tools, and then answers in its own words."""

    def __init__(self, *tools, name="bot", stream=False, base_url=None):
        self.bot = expert(name, *tools, job="Help.", client=new_client(base_url) if base_url else None)
        self.everyone, self.runs_tools = (self.bot,), name
        self._session, self._stream = self.bot.create_session(session_id="s"), stream

    async def say(self, text):
        given = self.bot.run(text, session=self._session, stream=self._stream)
        response = await (given.get_final_response() if self._stream else given)
        return response.messages[-1].text if response.messages else text

    async def go_on(self):
        return await self.say(None)


Coder = None  # code runs only as a tool, or at the provider


class Roundtable:
    """Each of the agents speaks once to a task. `say` gives their names."""

    def __init__(self, names):
        self.root = in_a_row(*map(expert, names))

    async def say(self, text):
        return [output.messages[-1].author_name for output in (await self.root.run(text)).get_outputs()]
