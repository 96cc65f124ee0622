"""A workflow drives a group chat. A stale draft is refused, and two reviewers' disagreement is arbitrated.

    python examples/review_pipeline.py
    autogen-lamport show pipeline.jsonl

The agents are scripted, so it needs no API key. With an `llm_config`, offer the same tools to each
with `autogen.register_function`.
"""

import json
from typing import Any

from autogen import Agent, ConversableAgent, GroupChat, GroupChatManager

import autogen_lamport as lamport
from autogen_lamport.coordination import Candidate, SharedState, Workflow, arbitrate


def scripted(name: str, *replies: Any) -> ConversableAgent:
    agent, remaining = ConversableAgent(name, llm_config=False, human_input_mode="NEVER"), iter(replies)
    agent.register_reply([Agent, None], lambda *_, **__: (True, next(remaining, None)))
    return agent


def call(number: int, tool: str, **arguments: Any) -> dict[str, Any]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}],
    }


def review(approve: bool, confidence: float, *evidence: str) -> str:
    return json.dumps({"result": approve, "confidence": confidence, "evidence": evidence})


def pipeline(run: lamport.Run) -> None:
    analyst = scripted("analyst", call(1, "write_state", key="draft", value="Outline.", base=0), "Outlined.")
    writer = scripted(
        "writer",
        call(2, "write_state", key="draft", value="A draft that ignores the outline.", base=0),  # stale
        call(3, "read_state", key="draft"),
        call(4, "write_state", key="draft", value="Version 2 adds a message bus.", base=1),
        "Written.\nNEXT: publish",  # that would skip the reviews
        "Written, then.",
    )
    editor = scripted("editor", review(False, 0.4, "It is short."))
    engineer = scripted(
        "engineer", review(True, 0.9, "It matches the changelog.", "The bus is in the wheel.")
    )
    publisher = scripted("publisher", call(5, "read_state", key="draft"), "Published.")
    user, tools = scripted("user"), ConversableAgent("tools", llm_config=False, human_input_mode="NEVER")

    state = SharedState(run)
    tools.register_function({tool.__name__: tool for tool in state.tools()})
    flow = Workflow(
        run,
        "release note",
        start="analyse",
        transitions={
            "analyse": ["generate"],
            "generate": ["review"],
            "review": ["second review"],
            "second review": ["publish", "generate"],
        },
        movers={"publish": engineer},
    )
    speakers = {
        "analyse": analyst,
        "generate": writer,
        "review": editor,
        "second review": engineer,
        "publish": publisher,
    }

    def settle(step: str, text: str) -> str | None:
        if step != "second review":
            return None  # as the speaker says, or to the only next state
        latest = {message.get("name"): message["content"] for message in group.messages}
        reviews = [Candidate(by=name, **json.loads(latest[name])) for name in ("editor", "engineer")]
        verdict = arbitrate(run, reviews, "confidence", name="publish it?")
        return "publish" if verdict.winner and verdict.winner.result else "generate"

    selection = flow.speaker_selection(speakers, choose=settle)
    group = GroupChat([user, tools, *speakers.values()], [], max_round=30, speaker_selection_method=selection)
    user.initiate_chat(GroupChatManager(group, llm_config=False), message="Write the release note.")
    print(f"{flow.state}: {state.read('draft').value}")


if __name__ == "__main__":
    with lamport.attach(log="pipeline.jsonl", overwrite=True) as recorded:
        pipeline(recorded)
    with lamport.replay(log="pipeline.jsonl") as replayed:  # no tool runs, and the state ends the same
        pipeline(replayed)
    print(lamport.check("pipeline.jsonl"))
