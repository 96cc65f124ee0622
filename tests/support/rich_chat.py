"""A group chat with every kind of work in it, which reports each piece as it starts."""

import asyncio
import json
import random

import autogen
from autogen.coding import CodeResult, MarkdownCodeExtractor

from .agents import agent, assistant, manager_of
from .messages import calls

CODE = "```python\nprint('hello')\n```"


class ReportingExecutor:
    def __init__(self, report):
        self.report = report

    @property
    def code_extractor(self):
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks):
        for _ in code_blocks:
            self.report("code")
        return CodeResult(exit_code=0, output=f"ran {random.random()}")

    def restart(self):
        """It has no state."""


class RichChat:
    """The model selects the speakers. All outcomes are random, so only a true replay repeats them."""

    def __init__(self, model, on_work=lambda: None, task="Plan the release", **planner_options):
        self.started, self.on_work, self.task = [], on_work, task
        self.planner = assistant("planner", **planner_options)
        self.coder, self.expert, self.clerk = assistant("coder"), assistant("expert"), agent("clerk")
        self.front = agent("front")
        self.runner = agent("runner", code_execution_config={"executor": ReportingExecutor(self.report)})
        self.person = agent("person", human_input_mode="ALWAYS")
        self.person.get_human_input = lambda *_, **__: self.report("human") or f"fine {random.random()}"

        async def a_get_human_input(*_, **__):
            return self.person.get_human_input()

        self.person.a_get_human_input = a_get_human_input

        def add(a: int, b: int) -> str:
            self.report("tool")
            return f"{a + b} {random.random()}"

        def consult(question: str) -> str:
            self.report("tool")
            return self.clerk.initiate_chat(self.expert, message=question, max_turns=1).summary

        for tool in (add, consult):
            autogen.register_function(tool, caller=self.planner, executor=self.runner, description="A tool.")
        nested = [{"recipient": self.expert, "max_turns": 1, "summary_method": "reflection_with_llm"}]
        self.front.register_nested_chats(nested, trigger=autogen.GroupChatManager)
        members = [self.person, self.planner, self.runner, self.coder, self.front]
        self.manager = manager_of(members, rounds=9, method="auto", llm=True)
        self.everyone = [self.manager, *members, self.expert, self.clerk]
        self._speakers = iter(["planner", "planner", "coder", "runner", "front", "person"])
        self._plans = iter([calls("c1", "c2", "c3"), calls("c4", tool="consult", question="Is it safe?")])
        model.answer = self._answer

    def report(self, kind):
        self.started.append(kind)
        self.on_work()

    def _answer(self, request):
        self.report("model")
        system = request["messages"][0]["content"]
        if "role play game" in system:
            return next(self._speakers, "coder")
        if system.startswith("You are planner"):
            return json.loads(json.dumps(next(self._plans)))
        return (
            f"{random.random()}\n{CODE}\n{CODE}" if system == "You are coder." else f"text {random.random()}"
        )

    def run(self, in_async=False, **options):
        chat = {"message": self.task, "summary_method": "reflection_with_llm", **options}
        if in_async:
            return asyncio.run(self.person.a_initiate_chat(self.manager, **chat))
        return self.person.initiate_chat(self.manager, **chat)
