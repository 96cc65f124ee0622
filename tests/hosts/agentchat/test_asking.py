"""How an AgentChat agent answers a pattern."""

import asyncio

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent
from support.logs import assert_clean
from support.patterns import asked, cast, plan
from support.teams import Custom, assistant, client, round_robin

import autogen_lamport as lamport
from autogen_lamport.patterns import a_delegate, a_reflect


async def drafted(run, author):
    return (await a_reflect(run, "Write.", author=author, verify=lambda draft: [])).best


class Forgetful(Custom):
    """It has no `save_state`."""

    def __init__(self, name):
        super().__init__(name, self.reply)
        self.heard, self.turns = [], 0

    async def reply(self, messages):
        self.heard += [message.content[:5] for message in messages]
        self.turns += 1
        await asyncio.sleep(0.01)
        return " ".join(self.heard)

    async def on_reset(self, cancellation_token):
        self.heard.clear()


class Saving(Forgetful):
    async def save_state(self):
        return {"heard": list(self.heard)}

    async def load_state(self, state):
        self.heard = list(state["heard"])


@pytest.mark.parametrize("kind", [Forgetful, Saving])
def test_a_custom_agent_is_asked_afresh_one_task_at_a_time_and_gets_its_own_state_back(model, log, kind):
    async def main(run):
        await worker.run(task="Hello")
        result = await a_delegate(run, "Job.", lead=assistant("lead"), workers={worker: "sql"})
        assert [task.outputs for task in result.tasks] == ["Do a.", "Do b."]
        assert (await worker.run(task="Bye")).messages[-1].content == "Hello Bye"

    cast(model, lead=[plan(("a", "sql"), ("b", "sql")), "done"])
    with lamport.attach(worker := kind("worker"), log=log) as run:
        asyncio.run(main(run))
    assert worker.turns == 4
    assert_clean(run)


@pytest.mark.parametrize("make", [Saving, assistant])
def test_no_crash_in_a_pattern_costs_an_agent_its_own_state(model, log, make):
    async def main(run):
        await writer.run(task="Hello")
        before = log.stat().st_size
        await drafted(run, writer)
        return before, await writer.save_state()

    with lamport.attach(writer := make("writer"), log=log) as run:
        before, state = asyncio.run(main(run))
    written = log.read_bytes()
    for end in (at + 1 for at in range(before, len(written)) if written[at] == ord("\n")):
        log.write_bytes(written[:end])
        with lamport.attach(writer := make("writer"), log=log, resume=True):
            assert asyncio.run(writer.save_state()) == state


def test_a_teams_member_and_a_society_of_mind_keep_their_conversations(model, log):
    async def main(run):
        await team.run(task="Hello")
        before = await team.save_state(), await society._model_context.get_messages()
        assert (await drafted(run, member), await drafted(run, society)) == ("m", "s")
        assert before == (await team.save_state(), await society._model_context.get_messages())

    model.answer = lambda request: {"You are member.": "m", "You are inner.": "i"}.get(
        request["messages"][0]["content"], "s"
    )
    society = SocietyOfMindAgent("society", round_robin(assistant("inner"), name="inside", turns=1), client())
    team = round_robin(member := assistant("member"), society, turns=2)
    with lamport.attach(team, log=log) as run:
        asyncio.run(main(run))
    assert ["Hello" in str(request) for request in model.requests[-3:]] == [False] * 3
    assert_clean(run)


def test_a_team_is_refused(model, log):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match="SocietyOfMindAgent"):
        asyncio.run(drafted(run, round_robin(assistant("a"))))
    assert not asked(model, "a")
