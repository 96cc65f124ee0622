"""The demo's group chat: real agents and a real tool, on a scripted model.

Annotations are not postponed: with pydantic before 2.10.2, AG2 classic cannot read those of a tool.
"""

import copy
import json
from types import SimpleNamespace
from typing import Annotated, Any

import autogen

from .internals import Agent, ConversableAgent, GroupChat, GroupChatManager

TASK = "Is release 2.4 ready to ship?"
_PRICE_OF_A_WORD = 0.00001
_OPEN_BUGS = {"2.4": ["typo in the changelog", "slow first start"]}
_CALL = {"name": "open_bugs", "arguments": json.dumps({"release": "2.4"})}
_SCRIPT: dict[str, list[dict[str, Any]]] = {
    "researcher": [
        {
            "content": "I will look it up.",
            "tool_calls": [{"id": "call_1", "type": "function", "function": _CALL}],
        },
        {"content": "Release 2.4 has two open bugs: a typo and a slow first start."},
    ],
    "reviewer": [{"content": "Neither bug loses data. I approve the release."}],
    "summariser": [{"content": "Ship 2.4, and fix the two minor bugs in 2.4.1. TERMINATE"}],
}


class ScriptedModel:
    """Implements the host's `ModelClient` protocol with fixed replies. Its tokens are words."""

    def __init__(self, config: dict[str, Any], replies: list[dict[str, Any]]) -> None:
        self._replies = iter(replies)

    def create(self, params: dict[str, Any]) -> Any:
        reply = copy.deepcopy(next(self._replies))
        usage = SimpleNamespace(prompt_tokens=_words(params["messages"]), completion_tokens=_words([reply]))
        return SimpleNamespace(
            model="scripted", reply=reply, usage=usage, message_retrieval_function=self.message_retrieval
        )

    def message_retrieval(self, response: Any) -> list[dict[str, Any]]:
        return [response.reply]

    def cost(self, response: Any) -> float:
        return float(response.usage.prompt_tokens + response.usage.completion_tokens) * _PRICE_OF_A_WORD

    @staticmethod
    def get_usage(response: Any) -> dict[str, Any]:
        counts: dict[str, Any] = vars(response.usage)
        return counts | {"total_tokens": sum(counts.values()), "cost": response.cost, "model": "scripted"}


def _words(messages: list[dict[str, Any]]) -> int:
    return sum(len(str(message.get("content") or "").split()) for message in messages)


def open_bugs(release: Annotated[str, "A version number"]) -> str:
    return json.dumps(_OPEN_BUGS.get(release, []))


def build_group() -> tuple[Agent, Agent]:
    """The tool executor, who opens the chat, and the manager."""
    model = {"config_list": [{"model": "scripted", "model_client_cls": "ScriptedModel"}], "cache_seed": None}
    speakers = [ConversableAgent(name, llm_config=model, human_input_mode="NEVER") for name in _SCRIPT]
    executor = ConversableAgent("executor", llm_config=False, human_input_mode="NEVER")
    autogen.register_function(
        open_bugs, caller=speakers[0], executor=executor, description="Lists open bugs."
    )
    for agent in speakers:  # after the tool, whose registration rebuilds the client
        agent.register_model_client(ScriptedModel, replies=_SCRIPT[agent.name])
    group = GroupChat([executor, *speakers], messages=[], speaker_selection_method="round_robin")
    manager = GroupChatManager(
        group, llm_config=False, is_termination_msg=lambda message: "TERMINATE" in str(message.get("content"))
    )
    return executor, manager
