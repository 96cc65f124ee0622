from contextlib import suppress

import autogen
from autogen.coding import LocalCommandLineCodeExecutor
from openai import BadRequestError as BadRequest  # noqa: F401

from ..agents import agent, assistant, manager_of
from ..model import BASE_URL, llm_config


class Team:
    def __init__(self, job="Plan.", tool=lambda: "3"):
        def add(a: int, b: int) -> str:
            return tool()

        planner, critic, user = assistant("planner", system_message=job), assistant("critic"), agent("user")
        autogen.register_function(add, caller=planner, executor=user, description="Adds.")
        after = {user: critic, planner: user, critic: planner}
        self.planner, self._user, self.members = planner, user, (planner, critic)
        self.root = manager_of(
            [user, planner, critic],
            rounds=4,
            method=lambda last, group: (
                after[last] if group.messages[-1]["role"] == "tool" or last is not user else planner
            ),
        )

    def talk(self, task):
        said = self._user.initiate_chat(self.root, message=task, clear_history=False).chat_history
        return said[-1]["content"] if said else None

    def open_turns_answer(self):
        """As the manual has it."""
        said = self.root.groupchat.messages
        return self._user.generate_reply(sender=self.root) if said and said[-1].get("tool_calls") else None


def new_client(base_url=BASE_URL):
    return autogen.OpenAIWrapper(**llm_config(base_url=base_url))


async def a_call(client, text):
    return client.create(messages=[{"role": "user", "content": text}]).choices[0].message.content


def bot(name="bot", client=None):
    made = assistant(name)
    made.client = client or made.client
    return made


def expert(name, *tools, job=None, client=None):
    made = assistant(name, system_message=job or f"You are {name}.")
    made.client = client or made.client
    for tool in tools:
        autogen.register_function(tool, caller=made, executor=made, description="A tool.")
    return made


def remind(made, recall):
    def hook(messages):
        return [*messages, {"role": "user", "content": text}] if (text := recall()) else messages

    made.register_hook("process_all_messages_before_reply", hook)


def leave_out_results(made):
    made.register_hook(
        "process_all_messages_before_reply", lambda messages: [m for m in messages if m["role"] != "tool"]
    )


class Cancelled:
    def __init__(self):
        def add(a: int, b: int) -> str:
            raise KeyboardInterrupt

        self.agent, self._user = assistant("bot"), agent("user")
        self.everyone = self.agent, self._user
        autogen.register_function(add, caller=self.agent, executor=self._user, description="Adds.")

    def cancel(self):
        with suppress(KeyboardInterrupt):
            self._user.initiate_chat(self.agent, message="Add.", max_turns=2)

    def say(self, text):
        return self._user.initiate_chat(self.agent, message=text, max_turns=1, clear_history=False).summary

    def history(self):
        return self.agent.chat_messages[self._user]


def conversation_with(made):
    user = agent("user")
    return lambda text: user.initiate_chat(made, message=text, max_turns=1, clear_history=False, silent=True)


def ask(agent, text):
    return agent.generate_reply([{"role": "user", "content": text}])


def custom(name, answer):
    made = agent(name)
    made.register_reply([object, None], lambda *_, **__: (True, answer()))
    return made


class Helpdesk:
    """An async conversation in which a bot has its tools run, and then answers in its own words."""

    runs_tools = "customer"

    def __init__(self, *tools, name="bot", stream=False, base_url=BASE_URL):
        config = llm_config(base_url=base_url, **{"stream": True} if stream else {})
        self.bot = assistant(name, system_message="Help.", llm_config=config)
        self.customer = agent("customer", is_termination_msg=lambda message: not message.get("tool_calls"))
        for tool in tools:
            autogen.register_function(tool, caller=self.bot, executor=self.customer, description="A tool.")
        self.everyone = self.customer, self.bot

    async def say(self, text):
        chat = await self.customer.a_initiate_chat(self.bot, message=text, clear_history=False, silent=True)
        return chat.chat_history[-1]["content"]

    async def go_on(self):
        return await self.say(await self.customer.a_generate_reply(sender=self.bot))


class Coder:
    """Runs the code blocks that it is given."""

    def __init__(self):
        self.agent = agent("runner", code_execution_config={"executor": LocalCommandLineCodeExecutor()})
        self.everyone = (self.agent,)

    async def run(self, text):
        return await self.agent.a_generate_reply([{"role": "user", "content": text}])


class Roundtable:
    """Each of the agents speaks once to a task. `say` gives their names."""

    def __init__(self, names):
        self._user, self._count = agent("user"), len(names)
        self.root = manager_of([self._user, *map(assistant, names)], rounds=len(names) + 1)

    async def say(self, text):
        self._user.initiate_chat(self.root, message=text, clear_history=False)
        return [message["name"] for message in self.root.groupchat.messages[-self._count :]]
