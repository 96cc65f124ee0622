"""An AgentChat team (autogen-agentchat 0.7), recorded, checked and replayed.

Needs `autogen-ext[openai]`, and runs on any OpenAI-compatible endpoint:

    OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_MODEL=llama3.1 python examples/agentchat_team.py

Set OPENAI_API_KEY too, if the endpoint needs one.
"""

import asyncio
import json
import os
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

import autogen_lamport as lamport

if "OPENAI_BASE_URL" not in os.environ:
    sys.exit(__doc__)

TASK = "Is release 2.4 ready to ship?"


def open_bugs(release: str) -> str:
    """Lists a release's open bugs."""
    return json.dumps({"2.4": ["typo in the changelog", "slow first start"]}.get(release, []))


def build_team() -> RoundRobinGroupChat:
    client = OpenAIChatCompletionClient(
        model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"),
        base_url=os.environ["OPENAI_BASE_URL"],
        api_key=os.environ.get("OPENAI_API_KEY", "none"),
        model_info={
            "function_calling": True,
            "vision": False,
            "json_output": False,
            "structured_output": False,
            "family": "unknown",
        },
    )
    researcher = AssistantAgent(
        "researcher", client, tools=[open_bugs], system_message="Look up the open bugs."
    )
    reviewer = AssistantAgent(
        "reviewer", client, system_message="Decide in one sentence, then say TERMINATE."
    )
    return RoundRobinGroupChat([researcher, reviewer], name="team")


async def main() -> None:
    team = build_team()
    stops = {"stop_on": lamport.TERMINATE, "limits": lamport.Limits(messages=20)}
    async with lamport.attach(team, log="team.jsonl", overwrite=True, **stops):
        result = await team.run(task=TASK)
    print(f"recorded: {result.messages[-1].to_text()} ({result.stop_reason})")
    print(lamport.check("team.jsonl"))

    team = build_team()
    async with lamport.replay(team, log="team.jsonl"):
        result = await team.run(task=TASK)  # no request goes out
    print(f"replayed: {result.messages[-1].to_text()}")


asyncio.run(main())
