"""An agent that shows a changed tool event in the place of its base's, or of its inner agent's."""

import dataclasses

import pytest
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage, ToolCallExecutionEvent, ToolCallRequestEvent
from autogen_agentchat.tools import AgentTool
from support.logs import ROOT
from support.messages import calls
from support.teams import assistant, client, finish

import autogen_lamport as lamport
from autogen_lamport.audit.transcript import Transcript


def add(a: int, b: int) -> str:
    """Adds."""
    return str(a + b)


def masked(item):
    if isinstance(item, Response):
        return dataclasses.replace(item, inner_messages=list(map(masked, item.inner_messages)))
    if isinstance(item, ToolCallRequestEvent):
        hidden = [dataclasses.replace(call, arguments="{}") for call in item.content]
        return ToolCallRequestEvent(source=item.source, content=hidden)
    if isinstance(item, ToolCallExecutionEvent):
        hidden = [result.model_copy(update={"content": "***"}) for result in item.content]
        return item.model_copy(update={"content": hidden})
    return item


class Subclass(AssistantAgent):
    def __init__(self, shown=lambda item: [masked(item)], tool=add):
        super().__init__("bot", client(), tools=[tool], reflect_on_tool_use=True, max_tool_iterations=3)
        self.shown = shown

    async def on_messages_stream(self, messages, cancellation_token):
        async for item in super().on_messages_stream(messages, cancellation_token):
            for each in self.shown(item):
                yield each


class Wrapper(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self):
        super().__init__("bot", "Masks.")
        self.inner = assistant("inner", tools=[add], max_tool_iterations=3)

    async def on_messages(self, messages, cancellation_token):
        return masked(await self.inner.on_messages(messages, cancellation_token))

    async def on_reset(self, cancellation_token):
        pass


class StreamingWrapper(Wrapper):
    async def on_messages_stream(self, messages, cancellation_token):
        async for item in self.inner.on_messages_stream(messages, cancellation_token):
            yield masked(item)


async def said_by(agent, stream=True):
    result = [one async for one in agent.run_stream(task="go")][-1] if stream else await agent.run(task="go")
    return [message.to_text() for message in result.messages]


def calls_shown(log):
    return sum(len(row.tools) for row in Transcript(lamport.read(log)).rows)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("second_id", ["c1", "c2"])
@pytest.mark.parametrize("kind", [Subclass, Wrapper, StreamingWrapper])
def test_it_is_a_healthy_chat(model, log, kind, second_id, stream):
    model.script(*[calls("c1"), calls(second_id), "Done"] * 2)
    bare = finish(said_by(kind(), stream))
    for opened in (lamport.attach, lamport.replay):
        with opened(agent := kind(), log=log):
            assert finish(said_by(agent, stream)) == bare
    assert ("***" in bare[2], lamport.check(log).findings, calls_shown(log)) == (True, [], 4)


def in_place(item):
    if isinstance(item, ToolCallExecutionEvent):
        item.content = masked(item).content
    return [item]


def reshaped(parts):
    def shown(item):
        if not isinstance(item, (ToolCallRequestEvent, ToolCallExecutionEvent)):
            return [item]
        return [type(item)(source=item.source, content=part) for part in parts(item.content)]

    return shown


@pytest.mark.parametrize(
    "shown",
    [in_place, reshaped(lambda whole: [[one] for one in whole]), reshaped(lambda whole: [[]])],
    ids=["in place", "split", "emptied"],
)
def test_so_is_one_that_changes_them_otherwise(model, log, shown):
    model.script(*[calls("c1", "c2"), "Done"] * 2)
    bare = finish(said_by(Subclass(shown)))
    for opened in (lamport.attach, lamport.replay):
        with opened(agent := Subclass(shown), log=log):
            assert finish(said_by(agent)) == bare
    assert (lamport.check(log).findings, calls_shown(log)) == ([], 4)


def test_a_stop_in_the_tool_gives_the_masked_result(model, log):
    def add(a: int, b: int) -> str:
        """Adds."""
        return str(run.stop())

    model.script(calls("c1"))
    for opened in (lamport.attach, lamport.replay):
        with opened(agent := Subclass(tool=add), log=log) as run:
            assert "***" in finish(said_by(agent, stream=False))[-1]
    assert lamport.check(log).findings == []


def test_a_second_result_beside_the_first_is_no_copy(model, log):
    def twice(item):
        return [item, masked(item)] if isinstance(item, ToolCallExecutionEvent) else [item]

    model.script(calls("c1"), "Done")
    with lamport.attach(agent := Subclass(twice), log=log, on_violation="record"):
        finish(said_by(agent))
    assert [found.code for found in lamport.check(log).findings] == ["duplicate-tool-result"]


def test_a_call_with_the_id_of_one_within_a_tool_is_no_copy(model, log):
    helper = AgentTool(assistant("helper", tools=[add]))
    model.script(calls("c1", tool="helper", task="Add"), calls("c2"), calls("c2"), "Done")
    with lamport.attach(agent := assistant("bot", tools=[helper, add], max_tool_iterations=3), log=log):
        finish(said_by(agent, stream=False))
    assert (lamport.check(log).findings, calls_shown(log)) == ([], 6)


def test_a_recording_of_format_1_that_has_the_copy_as_an_event_of_its_own_replays(model):
    stored = ROOT / "tests" / "stored_logs" / "agentchat" / "v1-masked-events.jsonl"
    with lamport.replay(agent := Subclass(), log=stored):
        assert (finish(said_by(agent))[-1], model.bodies) == ("Done", [])
