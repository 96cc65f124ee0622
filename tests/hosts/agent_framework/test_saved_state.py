"""Whoever changes a workflow's state, and how, a resume goes on as from the host's own checkpoint."""

import asyncio
import json
import zlib
from collections import defaultdict, deque
from typing import Never

import pytest
from agent_framework import (
    Agent,
    AgentExecutor,
    AgentExecutorResponse,
    AgentResponse,
    AgentSession,
    ChatMiddleware,
    CompactionProvider,
    Content,
    Executor,
    InMemoryCheckpointStorage,
    InMemoryHistoryProvider,
    Message,
    SlidingWindowStrategy,
    SummarizationStrategy,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
)
from agent_framework.orchestrations import GroupChatBuilder
from pydantic import BaseModel
from support.drivers.agent_framework import expert, in_a_row, shared_client
from support.logs import events
from support.messages import calls
from support.refunds import cut_after
from support.workflows import finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def history(who, length=20):
    return [*(Message("user", [f"{who} {number}"]) for number in range(length)), Message("user", ["Sum up."])]


def group(members, rounds, on_choice=lambda state: None):
    def choose(state):
        on_choice(state)
        return list(state.participants)[state.current_round % len(members)]

    return GroupChatBuilder(participants=members, selection_func=choose, max_rounds=rounds).build()


def compacting(name):
    providers = [
        CompactionProvider(after_strategy=SlidingWindowStrategy(keep_last_groups=4)),
        InMemoryHistoryProvider(skip_excluded=True),
    ]
    return Agent(shared_client(), name=name, context_providers=providers)


def with_one_session():
    session = AgentSession()
    return group([AgentExecutor(expert(name), session=session) for name in "ab"], 4)


def with_a_writing_selector():
    def write(state):
        if kept := session.state.get("in_memory"):
            kept["messages"].append(Message("user", [f"Round {state.current_round}"]))

    listener = AgentExecutor(expert("a"), session=(session := AgentSession()))
    return group([listener, expert("b"), expert("c")], 4, write)


class Board(Executor):
    """Saves a list that another executor adds to."""

    def __init__(self, notes):
        super().__init__("board")
        self.notes = notes

    @handler
    async def tell(self, _: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(repr(self.notes))

    async def on_checkpoint_save(self):
        return {"notes": self.notes}

    async def on_checkpoint_restore(self, state):
        self.notes[:] = state["notes"]


def chain(*steps):
    return WorkflowBuilder(start_executor=steps[0]).add_chain(steps).build()


def adding(name, notes):
    @executor(id=name)
    async def add(text: str, ctx: WorkflowContext[str]) -> None:
        notes.append({"$agent_framework": name})
        await ctx.send_message(text)

    return add


def with_a_board():
    return chain(adding("first", notes := []), adding("second", notes), Board(notes))


def rewriting():
    @executor
    async def begin(text: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("said", history(text))
        await ctx.send_message(text)

    @executor
    async def rewrite(text: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("said", [Message("user", ["Summary"]), *ctx.get_state("said")[1:]])
        await ctx.send_message(text)

    @executor
    async def tell(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(ctx.get_state("said")[0].text)

    return chain(begin, rewrite, tell)


class Keeper(Executor):
    """Changes what it saves in each superstep, and tells of it in the last."""

    def __init__(self, kept, change, tell=repr):
        super().__init__("keeper")
        self.kept, self.change, self.tell = kept, change, tell

    @handler
    async def step(self, left: str, ctx: WorkflowContext[str, str]) -> None:
        self.change(self.kept, left)
        await ctx.send_message(left[1:]) if left else await ctx.yield_output(self.tell(self.kept))

    async def on_checkpoint_save(self):
        return {"kept": self.kept}

    async def on_checkpoint_restore(self, state):
        self.kept = state["kept"]


def keeping(new, *ways):
    def build():
        return (
            WorkflowBuilder(start_executor=(keeper := Keeper(new(), *ways))).add_edge(keeper, keeper).build()
        )

    return build, ["Plan"]


def rotate(turns, _):
    first = next(iter(turns))
    turns[first] = turns.pop(first)


def extend(message, text):
    message.contents[0].text += text


def texts(messages):
    return " ".join(message.text for message in messages)


def add_message(messages, text):
    messages.append(Message("user", [text]))


class Thread(BaseModel, arbitrary_types_allowed=True):
    said: list[Message] = []


def with_a_private_key():
    @executor
    async def keep(text: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("_task", text)
        await ctx.send_message(text)

    @executor
    async def tell(_: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(str(ctx.get_state("_task")))

    return chain(keep, tell)


def passing_on(first, change, tell, through_the_state=False):
    """Three supersteps, of which the second changes the value to one that `==` takes for the same."""

    def step(name, make):
        @executor(id=name)
        async def pass_on(given: object, ctx: WorkflowContext[object, str]) -> None:
            value = make(ctx.get_state("value") if through_the_state else given)
            ctx.set_state("value", value if through_the_state else None)
            await ctx.yield_output(value) if make is tell else await ctx.send_message(value)

        return pass_on

    return lambda: chain(step("a", lambda _: first()), step("b", change), step("c", tell)), ["Plan"]


def marked_as_true(messages):
    messages[0].additional_properties["seen"] = True
    return [Message("user", ["More"]), *messages]


def with_an_output():
    output = Content.from_code_interpreter_tool_result(call_id="c1", outputs=[Content.from_text("long")])
    return [Message("assistant", [output])]


def trimmed(messages):
    messages[0].contents[0].outputs[0].text = "trimmed"
    return messages


CASES = {
    "an edit in a hosted tool's output": passing_on(
        with_an_output, trimmed, lambda messages: messages[0].contents[0].outputs[0].text
    ),
    "a ranking in the shared state": passing_on(
        lambda: {"ann": 1, "bob": 9}, lambda scores: dict(reversed(scores.items())), repr, True
    ),
    "True for 1 in the shared state": passing_on(lambda: 1, bool, repr, True),
    "True for 1 in a message that is passed on": passing_on(
        lambda: [Message("user", ["Plan"], additional_properties={"seen": 1})],
        marked_as_true,
        lambda messages: repr(messages[1].additional_properties),
    ),
    "a new order of keys": keeping(lambda: dict.fromkeys("abcdefg"), rotate),
    "True for 1": keeping(lambda: [1], lambda kept, left: left == "an" and kept.__setitem__(0, True)),
    "a message by itself": keeping(lambda: Message("user", ["v"]), extend, lambda kept: kept.text),
    "messages in a deque": keeping(lambda: deque(maxlen=3), add_message, texts),
    "messages in a defaultdict": keeping(
        lambda: defaultdict(list),
        lambda kept, left: add_message(kept["a"], left),
        lambda kept: texts(kept["a"]),
    ),
    "messages in a model": keeping(
        Thread, lambda kept, left: add_message(kept.said, left), lambda kept: texts(kept.said)
    ),
    "a session": keeping(
        AgentSession, lambda kept, left: kept.state.update({left: 1}), lambda kept: repr(kept.state)
    ),
    "a key with an underscore": (with_a_private_key, ["Plan"]),
    "a second task that ends alike": (lambda: in_a_row(expert("a")), [history("Ann"), history("Bob")]),
    "texts among messages": (
        lambda: chain(AgentExecutor(expert("a")), AgentExecutor(expert("b"))),
        [history("Ann"), ["Be brief.", *history("Ann")]],
    ),
    "compaction of a long history": (lambda: group([compacting("a"), expert("b")], 22), ["Plan"]),
    "compaction by both": (lambda: group([compacting("a"), compacting("b")], 8), ["Plan"]),
    "one session": (with_one_session, ["Plan"]),
    "a selector that writes": (with_a_writing_selector, ["Plan"]),
    "a list that another adds to": (with_a_board, ["Plan"]),
    "a new head": (rewriting, ["Plan"]),
}


@pytest.mark.parametrize(("build", "tasks"), CASES.values(), ids=CASES)
def test_a_resume_asks_and_says_what_the_hosts_own_does(model, log, build, tasks):
    class Storage(InMemoryCheckpointStorage):
        async def save(self, checkpoint):
            saved.append((checkpoint.checkpoint_id, log.read_bytes().count(b"\n")))
            return await super().save(checkpoint)

    async def going_on(workflow, **options):
        model.bodies.clear()
        outputs = (await workflow.run(**options)).get_outputs()
        return model.requests, [getattr(output, "text", output) for output in outputs]

    async def main():
        with lamport.attach(workflow := build(), log=log):
            for task in tasks:
                saved.clear()
                await workflow.run(task, checkpoint_storage=storage)
        lines = log.read_bytes().splitlines(keepends=True)
        assert saved[1:-1]
        for checkpoint, count in saved[1:-1][-6:]:
            expected = await going_on(build(), checkpoint_id=checkpoint, checkpoint_storage=storage)
            count += next(at for at, line in enumerate(lines[count:], 1) if "kind" in json.loads(line))
            log.write_bytes(b"".join(lines[:count]))
            with lamport.attach(workflow := build(), log=log, resume=True):
                assert await going_on(workflow) == expected, count

    saved, storage = [], Storage()
    model.answer = lambda request: f"reply {zlib.crc32(json.dumps(request).encode())}"
    asyncio.run(main())


class Verdict(BaseModel):
    spam: bool


@pytest.mark.parametrize(("said", "told"), [('{"spam": true}', "Verdict(spam=True)"), ("No idea", "None")])
def test_a_structured_answer_that_was_on_its_way_is_restored(model, log, said, told):
    def build():
        @executor
        async def tell(given: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(repr(given.agent_response.value) if resumed else "")

        judge = Agent(shared_client(), name="judge", default_options={"response_format": Verdict})
        return chain(AgentExecutor(judge), tell)

    model.answer, resumed = lambda request: said, False
    with lamport.attach(workflow := build(), log=log):
        finish(workflow.run("Spam?"))
    cut_after(log, "saved_state", 2)
    with lamport.attach(workflow := build(), log=log, resume=(resumed := True)):
        assert finish(workflow.run()).get_outputs() == [told]


class OwnMessage(Message):
    TYPE = "message"


@pytest.mark.parametrize("kind", [Message, OwnMessage])
def test_an_answer_that_was_on_its_way_is_restored_whole(log, kind):
    def build():
        @executor
        async def answer(_: str, ctx: WorkflowContext[AgentExecutorResponse]) -> None:
            response = AgentResponse(messages=[kind("assistant", ["Done"])], response_id="r1")
            await ctx.send_message(AgentExecutorResponse("a", response, history("Ann", 1)))

        @executor
        async def note(given: AgentExecutorResponse, ctx: WorkflowContext[Never, str]) -> None:
            seen.append((sorted(vars(given)), given.agent_response.to_dict(), texts(given.full_conversation)))

        return chain(answer, note)

    seen = []
    with lamport.attach(workflow := build(), log=log):
        finish(workflow.run("Plan"))
    cut_after(log, "saved_state", 2)
    with lamport.attach(workflow := build(), log=log, resume=True):
        finish(workflow.run())
    assert seen == [seen[0]] * 2


def test_a_resume_makes_copies_of_shared_messages_in_a_replay_too(model, log):
    def build():
        strategy = SummarizationStrategy(client=shared_client(), target_count=2, threshold=1)
        providers = [CompactionProvider(after_strategy=strategy), InMemoryHistoryProvider(skip_excluded=True)]
        return in_a_row(*(Agent(shared_client(), name=name, context_providers=providers) for name in "ab"))

    def talk(workflow, *tasks):
        return [output.text for task in tasks for output in finish(workflow.run(task)).get_outputs()]

    recorded = []
    for tasks in (["One"], ["Two", "Three"]):
        with lamport.attach(workflow := build(), log=log, resume=True):
            recorded += talk(workflow, *tasks)
    with lamport.replay(workflow := build(), log=log):
        assert talk(workflow, "One", "Two", "Three") == recorded


class Editor(ChatMiddleware):
    """Changes a tool's result once it is history."""

    def __init__(self, edit):
        self.edit = edit

    async def process(self, context, call_next):
        if context.messages[-1].text == "Again":
            (result,) = (message.contents[0] for message in context.messages if message.role == "tool")
            self.edit(result)
        await call_next()


EDITS = {
    "items": (lambda result: setattr(result.items[0], "text", "trimmed"), "trimmed"),
    "result": (lambda result: setattr(result, "result", "trimmed"), "long"),
    "marks": (lambda result: result.additional_properties.update(seen=True), "long"),
}


@pytest.mark.parametrize(("edit", "sent"), EDITS.values(), ids=EDITS)
def test_an_edit_within_a_content_is_logged_as_it_is_sent_and_restored(model, log, edit, sent):
    def add(a: int, b: int) -> str:
        """Adds."""
        return "long"

    def talk(*tasks, **options):
        (agent := expert("a", add)).middleware, session = [Editor(edit)], AgentSession(session_id="s")
        with lamport.attach(agent, log=log, **options):
            for task in tasks:
                finish(agent.run(task, session=session))
        return session.to_dict()["state"]["in_memory"]["messages"]

    model.script(calls("c1", a=1, b=2), "Done", "Done again", "And again")
    kept = talk("Add", "Again")
    logged = lamport.read(log).request(events(log, "model")[-1])
    for request in (model.requests[-1]["messages"], logged):
        assert [message["content"] for message in request if message["role"] == "tool"] == [sent]
    assert talk("More", resume=True)[: len(kept)] == kept


def test_a_message_that_is_edited_between_two_agents_is_logged_as_each_was_sent_it(model, log):
    def mark(state):
        extend(state.conversation[0], "!")

    with lamport.attach(workflow := group([expert(name) for name in "abc"], 3, mark), log=log):
        finish(workflow.run("Plan"))
    logged = map(lamport.read(log).request, events(log, "model"))
    for requests in ([request["messages"] for request in model.requests], logged):
        assert [messages[1]["content"] for messages in requests] == ["Plan!", "Plan!!", "Plan!!!"]


def test_a_call_that_is_edited_between_two_agents_is_logged_as_each_was_sent_it(model, log):
    call = Content.from_function_call("c1", "add", arguments={"a": 1})
    given = [Message("assistant", [call]), Message("tool", [Content.from_function_result("c1", result="1")])]
    with lamport.attach(first := expert("a"), second := expert("b"), log=log):
        finish(first.run(given))
        call.arguments["a"] = True
        finish(second.run(given))
    logged = map(lamport.read(log).request, events(log, "model"))
    said = [messages[1]["tool_calls"][0]["function"]["arguments"] for messages in logged]
    assert said == ['{"a": 1}', '{"a": true}']


def test_the_key_of_a_conversation_is_redacted_as_it_is_spelt(log):
    @executor
    async def keep(text: str, ctx: WorkflowContext[Never, str]) -> None:
        ctx.set_state("by user", {"CORP\\alice": history(text, 1)})

    with lamport.attach(workflow := WorkflowBuilder(start_executor=keep).build(), log=log, redact=hide_her):
        finish(workflow.run("Plan"))
    assert ("somebody" in log.read_text(), "alice" in log.read_text()) == (True, False)


def hide_her(text):
    return "somebody" if text == "CORP\\alice" else text


def test_a_broadcast_is_one_send_also_after_a_resume(model, log):
    with lamport.attach(workflow := group(list(map(expert, "abcd")), 2), log=log):
        finish(workflow.run("Plan"))
    cut_after(log, "saved_state", 4)  # the first answer is on its way to the others
    with lamport.attach(workflow := group(list(map(expert, "abcd")), 2), log=log, resume=True):
        finish(workflow.run())
    reached = defaultdict(str)
    for event in events(log, "receive"):
        reached[event.message_id] += event.agent.rpartition("/")[2]
    shared = [reached[send.message_id] for send in events(log, "send") if "shared" in send.details]
    assert ["".join(sorted(names)) for names in shared] == ["abcd", "bcd"]
    assert events(log, "receive")[-2].seq > events(log, "resume")[0].seq
    assert lamport.check(log, strict=True).ok


def test_a_shared_state_that_was_emptied_stays_so(log):
    def build():
        @executor
        async def fill(_: str, ctx: WorkflowContext[str]) -> None:
            ctx.set_state("said", history("Ann", 2))
            await ctx.send_message("filled")

        @executor
        async def empty(_: str, ctx: WorkflowContext[str]) -> None:
            ctx.state.delete("said")
            await ctx.send_message("emptied")

        @executor
        async def tell(_: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(repr(ctx.get_state("said")))

        return chain(fill, empty, tell)

    with lamport.attach(workflow := build(), log=log):
        finish(workflow.run("Plan"))
    cut_after(log, "saved_state", 3)
    with lamport.attach(workflow := build(), log=log, resume=True):
        assert finish(workflow.run()).get_outputs() == ["None"]
