"""Which of the requests within an agent's turn get its memory's notes."""

from autogen_agentchat.agents import AssistantAgent
from autogen_core.model_context import UnboundedChatCompletionContext
from support.drivers.agentchat import a_call, new_client
from support.teams import finish

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


def test_a_model_contexts_own_model_gets_none(model, tmp_path):
    class Summarizing(UnboundedChatCompletionContext):
        async def get_messages(self):
            await a_call(new_client(), "Sum up the deploy")
            return await super().get_messages()

    agent = AssistantAgent("bot", new_client(), model_context=Summarizing())
    with lamport.attach(agent) as run:
        memory = Memory(run, tmp_path / "memory.db")
        memory.remember("The deploy code is BANANA", by=agent, private=True)
        memory.equip(agent)
        finish(agent.run(task="And the deploy?"))
    assert [b"BANANA" in body for body in model.bodies] == [False, True]
