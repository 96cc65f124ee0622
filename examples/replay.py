"""Record a chat, replay it offline, see a change caught, and fork the run there.

Runs on any OpenAI-compatible endpoint:

    OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_MODEL=llama3.1 python examples/replay.py

Set OPENAI_API_KEY too, if the endpoint needs one.
"""

import os
import sys

from autogen import ConversableAgent

import autogen_lamport as lamport

if "OPENAI_BASE_URL" not in os.environ:
    sys.exit(__doc__)

model = {
    "model": os.environ.get("OPENAI_MODEL", "gpt-4o-mini"),
    "base_url": os.environ["OPENAI_BASE_URL"],
    "api_key": os.environ.get("OPENAI_API_KEY", "none"),
}


def build(critics_job: str = "Name one flaw of the slogan.") -> list[ConversableAgent]:
    config = {"config_list": [model], "cache_seed": None}
    jobs = {"critic": critics_job, "writer": "Write or improve a slogan."}
    return [
        ConversableAgent(name, job, llm_config=config, human_input_mode="NEVER") for name, job in jobs.items()
    ]


def chat(critic: ConversableAgent, writer: ConversableAgent) -> str:
    return critic.initiate_chat(writer, message="A slogan for a bakery.", max_turns=2, silent=True).summary


with lamport.attach(team := build(), log="slogan.jsonl", overwrite=True):
    print("recorded:", chat(*team))

with lamport.replay(team := build(), log="slogan.jsonl"):
    print("replayed:", chat(*team))  # no request goes out

try:
    with lamport.replay(team := build("Praise the slogan."), log="slogan.jsonl"):
        chat(*team)
except lamport.ReplayDivergence as divergence:
    print(divergence)
    fork = {"live_after": divergence.recorded.seq - 1, "out": "slogan-fork.jsonl", "overwrite": True}
    with lamport.replay(team := build("Praise the slogan."), log="slogan.jsonl", **fork):
        print("forked:", chat(*team))  # the writer's first draft is not paid for again
