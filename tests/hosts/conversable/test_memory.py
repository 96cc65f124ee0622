"""What is particular to a memory on these hosts."""

import asyncio

import autogen
import pytest
from support import any_host
from support.agents import agent, assistant
from support.messages import calls
from support.model import llm_config
from support.patterns import asked, cast

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


@pytest.fixture
def memory():
    with lamport.attach(all_agents=True) as run:
        yield Memory(run, "team.db")


def test_chats_that_share_an_executor_and_a_call_id_each_recall_as_themselves(model, memory):
    def part(request):
        return (
            "done" if request["messages"][-1]["role"] == "tool" else calls("c0", tool="recall", query="pay")
        )

    async def once_both_have_called(*_, **__):
        arrived.append(1)
        while len(arrived) < 2:
            await asyncio.sleep(0.01)
        return False, None

    async def both():
        await asyncio.gather(*(executor.a_initiate_chat(one, message="Go.", max_turns=2) for one in team))

    arrived, executor = [], agent("executor")
    team = [assistant(name, system_message=f"You are {name}.") for name in ("hr", "intern")]
    for one in team:
        autogen.register_function(memory.tools()[1], caller=one, executor=executor, description="Recalls.")
    executor.register_reply([autogen.Agent, None], once_both_have_called)
    memory.remember("The pay is 900", by=team[0], private=True)
    cast(model, hr=part, intern=part)
    asyncio.run(both())
    assert ["900" in asked(model, name)[-1] for name in ("hr", "intern")] == [True, False]


def test_names_that_look_like_log_names_are_other_readers(memory):
    memory.remember("secret", by=agent("bot"), private=True)
    assert [len(memory.recall("secret", by=agent(name))) for name in ("bot", "hr/bot", "bot#7")] == [1, 0, 0]


def test_an_item_is_no_template(model, memory):
    config = llm_config() | {"allow_format_str_template": True}
    memory.equip(coder := autogen.ConversableAgent("coder", llm_config=config, human_input_mode="NEVER"))
    memory.remember("deploys use {token} {", by="lead")
    for context in ({"token": "s3cret"}, None):
        coder.generate_reply([{"role": "user", "content": "deploys?", "context": context}])
        assert '"deploys use {token} {"' in model.requests[-1]["messages"][1]["content"]


def test_an_agent_that_begins_a_chat_recalls_by_its_own_task(model, memory):
    memory.equip(coder := assistant("coder"))
    memory.remember("Deploys are on Tuesdays", by="lead")
    coder.initiate_chat(agent("user", default_auto_reply="ok"), message="deploys?", max_turns=2)
    assert "Tuesdays" in str(model.requests[0])


def test_an_agent_without_a_model_is_warned_of(memory):
    with pytest.warns(UserWarning, match="asks no model"):
        memory.equip(agent("user"))


def test_a_hooks_own_client_gets_no_notes(model, tmp_path):
    def summarize(messages):
        any_host.new_client().create(messages=[{"role": "user", "content": "Sum up the deploy"}])
        return messages

    (agent := any_host.bot()).register_hook("process_all_messages_before_reply", summarize)
    with lamport.attach(agent) as run:
        memory = Memory(run, tmp_path / "notes.db")
        memory.remember("The deploy code is BANANA", by=agent, private=True)
        memory.equip(agent)
        any_host.ask(agent, "And the deploy?")
    assert [b"BANANA" in body for body in model.bodies] == [False, True]
