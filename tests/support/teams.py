"""Real AgentChat agents and teams of every kind, on the real OpenAI client."""

import asyncio
import json
import random

from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    CodeExecutorAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import HandoffTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core.code_executor import CodeResult
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.openai import OpenAIChatCompletionClient

from .model import API_KEY, BASE_URL

_CLIENTS = []


def client():
    """Shared, because making one loads the system's certificates."""
    if not _CLIENTS:
        _CLIENTS.append(
            OpenAIChatCompletionClient(
                model="gpt-4o-mini-2024-07-18", base_url=BASE_URL, api_key=API_KEY, max_retries=0
            )
        )
    return _CLIENTS[0]


def assistant(name, **options):
    return AssistantAgent(name, client(), **{"system_message": f"You are {name}.", **options})


class Custom(BaseChatAgent):
    """`answer` is an async function of the messages, and gives a text or a message."""

    produced_message_types = (TextMessage,)

    def __init__(self, name, answer):
        super().__init__(name, "A custom agent.")
        self.answer = answer

    async def on_messages(self, messages, cancellation_token):
        said = await self.answer(messages)
        return Response(
            chat_message=TextMessage(content=said, source=self.name) if isinstance(said, str) else said
        )

    async def on_reset(self, cancellation_token):
        """It has no state."""


def saying(name, text, delay=0):
    async def answer(messages):
        await asyncio.sleep(delay() if callable(delay) else delay)
        return text

    return Custom(name, answer)


def diamond(a, b, c, d):
    builder = DiGraphBuilder()
    for node in (a, b, c, d):
        builder.add_node(node)
    builder.add_edge(a, b).add_edge(a, c).add_edge(b, d).add_edge(c, d)
    return GraphFlow([a, b, c, d], builder.build(), name="team")


def round_robin(*members, name="team", turns=None, **options):
    return RoundRobinGroupChat(list(members), name=name, max_turns=turns or len(members), **options)


KINDS = [
    "agent",
    "streaming",
    "round robin",
    "selector",
    "swarm",
    "magentic",
    "graph",
    "nested",
    "society",
    "as tools",
]


class Zoo:
    """Builds a team of one kind, and reports each piece of work as it starts. `dice` makes every outcome."""

    def __init__(self, model, kind, dice=random.random):
        self.started, self.on_work, self._dice, self._ledgers = [], lambda: None, dice, 0
        model.answer = self._answer
        self.team = self._build(kind)

    def report(self, kind):
        self.started.append(kind)
        self.on_work()
        return f"{kind} {self._dice()}"

    def run(self, task="Plan the release"):
        return asyncio.run(asyncio.wait_for(self.team.run(task=task), 60))

    def _build(self, kind):
        async def add(a: int, b: int) -> str:
            """Adds."""
            return self.report("tool")

        async def execute(code_blocks, cancellation_token):
            return CodeResult(exit_code=0, output=self.report("code"))

        worker = assistant(
            "worker", tools=[add], reflect_on_tool_use=True, model_client_stream=kind == "streaming"
        )
        writer, critic = assistant("writer"), assistant("critic")
        if kind in ("agent", "streaming"):
            return worker
        if kind == "round robin":
            executor = LocalCommandLineCodeExecutor(work_dir=".")
            executor.execute_code_blocks = execute
            person = UserProxyAgent("person", input_func=lambda prompt: self.report("human"))
            return round_robin(
                worker, assistant("coder"), CodeExecutorAgent("runner", executor), person, turns=5
            )
        if kind == "selector":
            return SelectorGroupChat(
                [worker, writer], client(), name="team", max_turns=2, allow_repeated_speaker=True
            )
        if kind == "swarm":
            members = [assistant("triage", handoffs=["billing"]), assistant("billing", handoffs=["user"])]
            return Swarm(members, name="team", termination_condition=HandoffTermination("user"))
        if kind == "magentic":
            return MagenticOneGroupChat([worker, writer], client(), name="team")
        if kind == "graph":
            only_last = MessageFilterConfig(
                per_source=[PerSourceFilter(source="critic", position="last", count=1)]
            )
            return diamond(writer, worker, critic, MessageFilterAgent("judge", assistant("judge"), only_last))
        inner = round_robin(worker, writer, name="inner")
        if kind == "nested":
            return round_robin(inner, critic)
        if kind == "society":
            return round_robin(SocietyOfMindAgent("society", inner, client()), critic)
        return assistant(
            "boss", tools=[AgentTool(critic), TeamTool(inner, "inner", "A team.")], reflect_on_tool_use=True
        )

    def _answer(self, request):
        text, prompt = self.report("model"), json.dumps(request["messages"])
        tools = [tool["function"]["name"] for tool in request.get("tools", ())]
        if "is_request_satisfied" in json.dumps(request["messages"][-1]):
            self._ledgers += 1
            answers = {
                "is_request_satisfied": self._ledgers > 1,
                "is_in_loop": False,
                "is_progress_being_made": True,
            }
            answers |= {"next_speaker": "worker", "instruction_or_question": text}
            return json.dumps(
                {key: {"answer": answer, "reason": "because"} for key, answer in answers.items()}
            )
        if "role play game" in prompt:
            return "writer" if "worker:" in prompt.split("Read the following")[1] else "worker"
        if not tools:
            return f"```python\nprint({text!r})\n```" if "You are coder" in prompt else text
        arguments = json.dumps(
            {"a": 1, "b": 2} if tools == ["add"] else {} if "transfer" in tools[0] else {"task": "Help"}
        )
        functions = [
            {"name": name, "arguments": arguments} for name in (tools * 2 if tools == ["add"] else tools)
        ]
        made = [
            {"id": f"call_{len(self.started)}_{n}", "type": "function", "function": f}
            for n, f in enumerate(functions)
        ]
        return {"content": None, "tool_calls": made}


def told(result):
    """A result without its random IDs and times."""
    return [
        message.model_dump(exclude={"id", "created_at", "request_id"}) for message in result.messages
    ], result.stop_reason


def without_ids(state):
    if isinstance(state, dict):
        return {key: without_ids(part) for key, part in state.items() if key not in ("id", "created_at")}
    return [without_ids(part) for part in state] if isinstance(state, list) else state


def finish(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 30))


def said(result):
    return [message.to_text() for message in result.messages]
