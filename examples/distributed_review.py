"""A group chat whose reviewer lives in another process, and one joined log of both.

    pip install '.[autogen,nats]'
    nats-server -js -a 127.0.0.1 &
    python examples/distributed_review.py nats://127.0.0.1:4222

The agents are scripted, so it needs no API key. Give them an `llm_config` and nothing else changes.
"""

import asyncio
import json
import subprocess
import sys
from typing import Any

from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager

import autogen_lamport as lamport
from autogen_lamport.bus import Bus

DRAFT = "Version 2 adds a message bus."


def scripted(name: str, *replies: Any, **options: Any) -> ConversableAgent:
    agent, remaining = (
        ConversableAgent(name, llm_config=False, human_input_mode="NEVER", **options),
        iter(replies),
    )
    agent.register_reply([Agent, None], lambda *_, **__: (True, next(remaining, None)))
    return agent


def count_words(text: str) -> int:
    return len(text.split())


async def review(url: str) -> None:
    """The reviewer calls a tool that only the other process has."""
    function = {"name": "count_words", "arguments": json.dumps({"text": DRAFT})}
    call = {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    with lamport.attach(log="reviewer.jsonl", overwrite=True) as run:
        async with Bus(run, url, namespace="review") as bus:
            await lamport.serve(bus, scripted("reviewer", call, "Short and clear: approved."), can="review")
            await bus.until_stopped()


async def lead(url: str) -> None:
    with lamport.attach(log="lead.jsonl", overwrite=True) as run:
        async with Bus(run, url, namespace="review") as bus:
            (found,) = await bus.find("review", timeout=60)
            reviewer = await lamport.stand_in(bus, found.name)
            writer = scripted("writer")
            tools = ConversableAgent(
                "tools", llm_config=False, human_input_mode="NEVER", function_map={"count_words": count_words}
            )

            def next_speaker(last: Agent, group: GroupChat) -> Agent:
                return tools if group.messages[-1].get("tool_calls") else reviewer

            group = GroupChat(
                [writer, reviewer, tools], [], max_round=4, speaker_selection_method=next_speaker
            )
            await writer.a_initiate_chat(GroupChatManager(group, llm_config=False), message=DRAFT)
            run.stop("the review is done")  # the other process hears of it, and ends


def main(url: str, role: str = "lead") -> None:
    if role == "reviewer":
        asyncio.run(review(url))
        return
    with subprocess.Popen([sys.executable, __file__, url, "reviewer"]) as worker:
        try:
            asyncio.run(lead(url))
            worker.wait(30)
        finally:
            worker.kill()
    print(lamport.check("lead.jsonl", "reviewer.jsonl", strict=True))
    print("Read it with: autogen-lamport show lead.jsonl reviewer.jsonl")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
