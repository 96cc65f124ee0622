"""Real Agent Framework agents and workflows of every kind, on either of its OpenAI clients."""

import asyncio
import json
import random
from dataclasses import dataclass
from typing import Never

from agent_framework import (
    Agent,
    Executor,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    executor,
    handler,
)
from agent_framework.openai import OpenAIChatClient
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffAgentUserRequest,
    HandoffBuilder,
    MagenticBuilder,
    SequentialBuilder,
)

from .drivers.agent_framework import shared_client
from .model import API_KEY, BASE_URL

KINDS = [
    *("agent", "as tool", "custom", "sequential", "concurrent", "group", "chosen", "handoff", "magentic"),
    *("nested", "as agent", "reviewed"),
]
_CLIENTS = []
# The host sends a server that keeps the conversation another agent's results without their calls.
_UNSTORED = {"store": False}


def finish(coroutine):
    async def wait():
        return await asyncio.wait_for(coroutine, 30)

    return asyncio.run(wait())


def responses_client():
    _CLIENTS[:] = _CLIENTS or [OpenAIChatClient(model="gpt-4o", base_url=BASE_URL, api_key=API_KEY)]
    return _CLIENTS[0]


@dataclass
class Draft:
    text: str
    round: int


class Counter(Executor):
    """Sends a draft round twice, and keeps a count across runs."""

    def __init__(self):
        super().__init__("counter")
        self.seen = 0

    @handler
    async def count(self, draft: Draft, ctx: WorkflowContext[str, str]) -> None:
        self.seen += 1
        await (
            ctx.send_message(draft.text) if self.seen % 2 else ctx.yield_output(f"{draft.text} ({self.seen})")
        )

    async def on_checkpoint_save(self):
        return {"seen": self.seen}

    async def on_checkpoint_restore(self, state):
        self.seen = state["seen"]


class Zoo:
    """Builds one kind, and reports each piece of work as it starts. `dice` makes every outcome."""

    def __init__(self, model, kind, responses=False, dice=random.random):
        self.started, self.on_work, self._dice = [], lambda: None, dice
        self.answers = ["Again"]  # a person's, before the last word
        self._client = responses_client() if responses else shared_client()
        model.answer = self._answer
        self.kind, self.root = kind, self._build(kind)
        self._session = (
            self.root.create_session(session_id="zoo") if hasattr(self.root, "create_session") else None
        )

    def report(self, kind):
        self.started.append(kind)
        self.on_work()
        return f"{kind} {self._dice()}"

    def agent(self, name, *tools, **options):
        return Agent(self._client, f"You are {name}.", name=name, tools=list(tools), **options)

    def _build(self, kind):
        async def add(a: int, b: int) -> str:
            """Adds."""
            return self.report("tool")

        worker, critic = self.agent("worker", add), self.agent("critic", default_options=_UNSTORED)
        both = {"participants": [worker, critic]}

        @executor(id="drafter")
        async def drafter(text: str, ctx: WorkflowContext[Draft, Never]) -> None:
            await ctx.send_message(Draft((await worker.run(text)).text, 1))

        def handoff():
            kept = {"require_per_service_call_history_persistence": True, "default_options": _UNSTORED}
            triage = self.agent("triage", **kept)
            return HandoffBuilder(participants=[triage, self.agent("worker", add, **kept)]).with_start_agent(
                triage
            )

        def nested():
            inner = WorkflowExecutor(SequentialBuilder(**both).build(), "inner", allow_direct_output=True)
            return WorkflowBuilder(start_executor=inner)

        made = {
            "agent": lambda: worker,
            "as tool": lambda: self.agent("boss", worker.as_tool()),
            "custom": lambda: (
                WorkflowBuilder(start_executor=drafter)
                .add_edge(drafter, counter := Counter())
                .add_edge(counter, drafter)
            ),
            "sequential": lambda: SequentialBuilder(**both),
            "concurrent": lambda: ConcurrentBuilder(**both),
            "group": lambda: GroupChatBuilder(
                **both,
                selection_func=lambda state: ["worker", "critic"][state.current_round % 2],
                max_rounds=3,
            ),
            "chosen": lambda: GroupChatBuilder(**both, orchestrator_agent=self.agent("chair"), max_rounds=2),
            "handoff": handoff,
            "magentic": lambda: MagenticBuilder(**both, manager_agent=self.agent("manager")),
            "nested": nested,
            "as agent": lambda: SequentialBuilder(**both).build().as_agent(name="team"),
            "reviewed": lambda: SequentialBuilder(**both).with_request_info(agents=["worker"]),
        }[kind]()
        return made.build() if hasattr(made, "build") else made

    def run(self, task="Plan the release", stream=False):
        return asyncio.run(asyncio.wait_for(self.a_run(task, stream), 60))

    async def a_run(self, task, stream):
        """Gives what a user would see, and plays the person where one is asked for."""
        if self._session:
            given = self.root.run(task, session=self._session, stream=stream)
            chunks = [update.text async for update in given if update.text] if stream else []
            return [*chunks, (await (given.get_final_response() if stream else given)).text]
        answers, told, arguments = iter(self.answers), [], {"message": task}
        while arguments:
            given = self.root.run(**arguments, stream=stream)
            events = [event async for event in given] if stream else await given
            outputs = [event.data for event in events if event.type in ("output", "intermediate")]
            told += filter(None, (getattr(each, "text", each) for each in outputs))
            asked = [event for event in events if event.type == "request_info"]
            arguments = asked and {
                "responses": {asked[0].request_id: _answer_to(asked[0], next(answers, None))}
            }
        return told

    def _answer(self, request):
        text, messages = self.report("model"), request["messages"]
        tools = [tool["function"]["name"] for tool in request.get("tools", ())]
        if "is_request_satisfied" in json.dumps(messages[-1]):
            facts = {"is_request_satisfied": "worker says" in json.dumps(messages), "is_in_loop": False}
            facts |= {
                "is_progress_being_made": True,
                "next_speaker": "worker",
                "instruction_or_question": text,
            }
            return json.dumps({key: {"answer": answer, "reason": "because"} for key, answer in facts.items()})
        if "You are chair" in json.dumps(messages):
            speaker = "critic" if "worker says" in json.dumps(messages[-2:]) else "worker"
            return json.dumps(
                {"terminate": False, "reason": text, "next_speaker": speaker, "final_message": None}
            )
        if not tools or messages[-1]["role"] == "tool":
            return f"worker says {text}" if "add" in tools else text
        names, arguments = (
            (["add"] * 2, {"a": 1, "b": 2}) if "add" in tools else (tools[:1], {"task": "Help"})
        )
        function = {"arguments": json.dumps({} if "handoff" in names[0] else arguments)}
        made = [
            {
                "id": f"call_{self._dice()}_{len(messages)}_{number}",
                "type": "function",
                "function": {"name": name, **function},
            }
            for number, name in enumerate(names)
        ]
        return {"content": None, "tool_calls": made}


def _answer_to(request, text):
    if isinstance(request.data, HandoffAgentUserRequest):
        return HandoffAgentUserRequest.create_response(text) if text else []
    return request.response_type.from_strings([text]) if text else request.response_type.approve()
