"""The same things on whichever host is installed."""

import asyncio
import random
import weakref
from importlib.util import find_spec

import openai

from .messages import calls
from .model import API_KEY, BASE_URL, llm_config

CONVERSABLE = bool(find_spec("autogen"))


def with_tool_calls(request):
    return calls(f"id{random.random()}") if request.get("tools") else f"{random.random()}"


class Team:
    """A planner with a tool, and a critic, who take turns. `talk` gives the last thing said."""

    def __init__(self, job="Plan.", tool=lambda: "3"):
        def add(a: int, b: int) -> str:
            """Adds."""
            return tool()

        self.talk = (self._conversable if CONVERSABLE else self._agentchat)(job, add)

    def last_words(self, result):
        said = result.chat_history if CONVERSABLE else [message.model_dump() for message in result.messages]
        return said[-1]["content"] if said else None

    def open_turns_answer(self):
        """As the manual has it. An AgentChat team begins such a turn anew by itself."""
        said = self.root.groupchat.messages if CONVERSABLE else []
        if said and said[-1].get("tool_calls"):
            return self.root.groupchat.agent_by_name("user").generate_reply(sender=self.root)
        return None

    def _conversable(self, job, add):
        import autogen

        from support.agents import agent, assistant, manager_of

        planner, critic, user = assistant("planner", system_message=job), assistant("critic"), agent("user")
        autogen.register_function(add, caller=planner, executor=user, description="Adds.")
        after = {user: critic, planner: user, critic: planner}
        self.root = manager_of(
            [user, planner, critic],
            rounds=4,
            method=lambda last, group: (
                after[last] if group.messages[-1]["role"] == "tool" or last is not user else planner
            ),
        )
        return lambda task: self.last_words(user.initiate_chat(self.root, message=task, clear_history=False))

    def _agentchat(self, job, add):
        from support.teams import assistant, round_robin

        self.root = round_robin(assistant("planner", system_message=job, tools=[add]), assistant("critic"))
        weakref.finalize(self, (loop := asyncio.new_event_loop()).close)  # a team keeps to one
        return lambda task: self.last_words(loop.run_until_complete(self.root.run(task=task)))


def new_client(base_url=BASE_URL):
    if CONVERSABLE:
        from autogen import OpenAIWrapper

        return OpenAIWrapper(**llm_config(base_url=base_url))
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(
        model="gpt-4o-mini-2024-07-18", base_url=base_url, api_key=API_KEY, max_retries=0
    )


async def a_call(client, text):
    """As a program does outside any chat, for a conversation's title."""
    if CONVERSABLE:
        return client.create(messages=[{"role": "user", "content": text}]).choices[0].message.content
    from autogen_core.models import UserMessage

    return (await client.create([UserMessage(content=text, source="user")])).content


def call(client, text):
    return asyncio.run(a_call(client, text))


def bot(name="bot", client=None):
    if CONVERSABLE:
        from .agents import assistant

        made = assistant(name)
        made.client = client or made.client
        return made
    from autogen_agentchat.agents import AssistantAgent

    return AssistantAgent(name, client or new_client())


def ask(agent, text):
    if CONVERSABLE:
        return agent.generate_reply([{"role": "user", "content": text}])
    return asyncio.run(agent.run(task=text)).messages[-1].content


def custom(name, answer):
    """An agent whose reply is the user's own function."""
    if CONVERSABLE:
        from .agents import agent

        made = agent(name)
        made.register_reply([object, None], lambda *_, **__: (True, answer()))
        return made
    from .teams import Custom

    async def reply(messages):
        return answer()

    return Custom(name, reply)


def call_the_sdk(base_url=BASE_URL):
    sdk = openai.OpenAI(base_url=base_url, api_key=API_KEY, max_retries=0)
    reply = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    return reply.choices[0].message.content
