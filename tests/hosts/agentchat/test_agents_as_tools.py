"""A crash anywhere in a step that runs an agent or a team as a tool, which then begins anew."""

import json
import zlib

import pytest
from autogen_agentchat.agents import AssistantAgent, SocietyOfMindAgent
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken
from support.drivers.agentchat import new_client
from support.messages import calls
from support.refunds import cut_after, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*was interrupted")


def answer(request):
    """Any difference in a prompt changes all that follows."""
    said = [(message["role"], message.get("content")) for message in request["messages"]]
    digest = str(zlib.crc32(repr(said).encode()))
    if said[-1][0] == "tool" or not request.get("tools"):
        return digest
    return calls(f"c{digest}", tool=request["tools"][0]["function"]["name"], task=digest)


def build(tool, how, done):
    def clerk(name):
        async def act(task: str) -> str:
            """Acts."""
            done.append(name)
            return "done"

        act.__name__ = name
        return AssistantAgent(f"{name}_clerk", new_client(), tools=[act])

    if tool == "agent":
        inner = AgentTool(clerk("refund"))
    elif tool == "society":
        team = RoundRobinGroupChat([clerk("refund")], max_turns=1)
        inner = AgentTool(SocietyOfMindAgent("society", team, new_client()))
    else:
        inner = TeamTool(
            RoundRobinGroupChat([clerk("email"), clerk("refund")], max_turns=2), "office", "Acts"
        )
    outer = AssistantAgent("outer", new_client(), tools=[inner], reflect_on_tool_use=True)
    return RoundRobinGroupChat([outer], max_turns=1) if how == "in a team" else outer


async def ask(root, how, text):
    if how != "on_messages":
        return [message.to_text() for message in (await root.run(task=text)).messages[-1:]]
    given = [TextMessage(source="user", content=text)] if text else []
    return (await root.on_messages(given, CancellationToken())).chat_message.to_text()


@pytest.mark.parametrize("guarded", ["refund", ()])
@pytest.mark.parametrize("how", ["run", "on_messages", "in a team"])
@pytest.mark.parametrize("tool", ["agent", "team", "society"])
def test_going_on_gives_what_one_process_would_have_and_replays(model, log, tool, how, guarded):
    def request(text):
        root, options = build(tool, how, done), {"approver": lambda call: True} if guarded else {}
        with lamport.attach(root, log=log, resume=True, approve=guarded, **options):
            return finish(ask(root, how, text))

    async def all_requests(root):
        return [await ask(root, how, text) for text in ("One", "Two", None, "Three")]

    model.answer, done = answer, []
    request("One")
    first, each = len(log.read_bytes().splitlines()), done.copy()
    expected = [request("Two")]
    lines = log.read_bytes().splitlines(keepends=True)
    expected.append(request("Three"))
    records = list(map(json.loads, lines))
    kinds = ("approval_request", "result", "chat_end")
    last = max(at for at, record in enumerate(records) if record.get("kind") == "result")
    for at in (at for at in range(first, last + 1) if records[at].get("kind") in kinds):
        log.write_bytes(b"".join(lines[: at + 1]))
        done[:] = [
            one["tool"] for one in records[first:at] if one.get("kind") == "tool" and one["tool"] in each
        ]
        assert ([request(None), request("Three")], done) == (expected, each * 2), at
        if records[at]["kind"] != "result":
            with lamport.replay(root := build(tool, how, []), log=log):
                assert finish(all_requests(root))[2:] == expected, at
    assert lamport.check(log).ok


def test_a_society_that_is_a_tool_resumes_and_replays_from_its_first_task(model, log):
    async def all_requests(root, *texts):
        return [await ask(root, "run", text) for text in texts]

    model.answer = answer
    expected = finish(all_requests(build("society", "run", []), "One", "Two"))
    for text in ("One", None, "Two"):
        with lamport.attach(root := build("society", "run", []), log=log, resume=True):
            said = finish(ask(root, "run", text))
        if text == "One":
            cut_after(log, "model", -1)
    assert said == expected[-1]
    with lamport.replay(root := build("society", "run", []), log=log):
        assert finish(all_requests(root, "One", None, "Two"))[1:] == expected


def planned(heard, fails_at=()):
    """Each boss makes the calls that its instructions list. `heard` gets the clerk's latest tasks."""

    def reply(request):
        messages = request["messages"]
        if not request.get("tools"):
            heard[:] = [one["content"] for one in messages if one["role"] == "user"]
            return 400 if heard in fails_at else "Noted"
        left = messages[0]["content"].split()[sum(one["role"] == "tool" for one in messages) :]
        tool = "refund" if left[:1] == ["refund"] else "clerk"
        return calls(f"c{len(messages)}", tool=tool, task=left[0]) if left else "Done"

    return reply


def go_on_with_bosses(log, plans, task=None):
    def refund(task: str) -> str:
        """Refunds."""
        return "refunded"

    tools = [AgentTool(AssistantAgent("clerk", new_client())), refund]
    bosses = [
        AssistantAgent(f"boss{at}", new_client(), system_message=plan, tools=tools, max_tool_iterations=9)
        for at, plan in enumerate(plans)
    ]
    team = RoundRobinGroupChat(bosses, max_turns=len(bosses))
    with lamport.attach(team, log=log, resume=True, approve="refund", approver=lambda call: True):
        finish(team.run(task=task))


@pytest.mark.parametrize("plan", ["a b refund c", "a a refund c", "a refund c"])
def test_a_call_that_failed_before_the_guarded_one_is_not_made_again(model, log, plan):
    model.answer = planned(heard := [], fails_at=[["a"]])
    go_on_with_bosses(log, [plan], "Go")
    cut_after(log, "approval_request")
    model.answer = planned(heard)
    go_on_with_bosses(log, [plan])
    assert heard == plan.replace("refund", "").split()


@pytest.mark.parametrize("plans", [["a", "b"], ["a refund b"]])
def test_two_crashes_neither_lose_a_task_nor_repeat_one(model, log, plans):
    model.answer = planned(heard := [])
    go_on_with_bosses(log, plans, "Go")
    cut_after(log, "chat_end")  # of the clerk's first task
    go_on_with_bosses(log, plans)
    cut_after(log, "chat_end", -2)  # of its last
    go_on_with_bosses(log, plans)
    go_on_with_bosses(log, [f"{plans[0]} c", *plans[1:]], "More")
    assert heard == ["a", "b", "c"]
