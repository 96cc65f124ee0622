"""What this adapter takes from the host, and where the two hosts differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import autogen
from autogen import exception_utils
from autogen.code_utils import content_str

from ...protocol.errors import UnsupportedHost
from ...protocol.lists import snapshot
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.usage import as_its_host_counted
from ..detect import conversable_host
from ..port import STANDS_IN
from ..shared.secrets import secrets_in

Agent = Any
ConversableAgent: Any = autogen.ConversableAgent
GroupChat: Any = autogen.GroupChat
GroupChatManager: Any = autogen.GroupChatManager
OpenAIWrapper: Any = autogen.OpenAIWrapper

CLASSIC = conversable_host().name == "autogen"
NoEligibleSpeaker: Any = getattr(
    exception_utils, "NoEligibleSpeakerError" if CLASSIC else "NoEligibleSpeaker"
)

# No public hook sees a receive, the final form of a send, a model call or a summary, or tells why a
# chat ended; and `register_reply` cannot remove.
_PRIVATE_ATTRIBUTES = (
    "_process_message_before_send",
    "_process_received_message",
    "_reply_func_list",
    "_oai_messages",
    "_function_map",
    "_generate_oai_reply_from_client",
    "_summarize_chat",
    "_is_termination_msg",
    "_default_auto_reply",
    "_human_input",
)
_NO_HISTORIES: dict[Agent, list[Any]] = {}
_KEPT_KEYS = ("content", "function_call", "tool_calls", "tool_responses", "tool_call_id", "name", "context")


def require_attachable(agent: Agent) -> None:
    for name in _PRIVATE_ATTRIBUTES:
        if not hasattr(agent, name):
            raise UnsupportedHost(
                f"this {type(agent).__name__} has no `{name}`: does its __init__ call ConversableAgent's?"
            )


def can_be_attached(agent: object) -> bool:
    return isinstance(agent, ConversableAgent) and STANDS_IN not in vars(agent)


def agents_of(item: object) -> list[Agent]:
    """The attachable agents that an argument of `attach` stands for, itself first."""
    found: list[Agent] = []
    waiting: list[Any] = [item]
    if isinstance(item, GroupChat):
        waiting = list(item.agents)
    elif any(kind.__module__.startswith("autogen.agentchat.group.patterns") for kind in type(item).__mro__):
        waiting = [getattr(item, "user_agent", None), *getattr(item, "agents", ())]
    for agent in waiting:
        if can_be_attached(agent) and not any(agent is known for known in found):
            found.append(agent)
            waiting += members_of(agent)
    return found


def group_of(agent: Agent) -> Any:
    """A manager's group chat. One that is still being built has none."""
    group = getattr(agent, "_groupchat", None)
    return group if group is not None and isinstance(agent, GroupChatManager) else None


def tool_executor_of(group: Any) -> Agent | None:
    """The one that runs all the tools of a handoff pattern."""
    return next((agent for agent in group.agents if agent.name == "_Group_Tool_Executor"), None)


def members_of(agent: Agent) -> Sequence[Agent]:
    group = group_of(agent)
    return group.agents if group else ()


def history_of(agent: Agent, peer: Agent) -> list[Any]:
    """Never adds a key, as indexing would: `last_message()` counts them."""
    return getattr(agent, "_oai_messages", _NO_HISTORIES).get(peer) or []


def histories_of(agent: Agent) -> dict[Agent, list[Any]]:
    return getattr(agent, "_oai_messages", {})


def to_message(message: Any) -> Message | None:
    """A snapshot of what the host will keep of a message, or None if the host will reject it."""
    if isinstance(message, str):
        return {"content": message}
    if isinstance(message, Iterator):  # reading it would use it up
        return None
    try:
        given = message if isinstance(message, dict) else dict(message)
    except (TypeError, ValueError):
        return None
    entry = {}
    for key in _KEPT_KEYS:
        if key in given and (value := given[key]) is not None:
            entry[key] = value if type(value) is str else snapshot(value)
    if CLASSIC and "tool_calls" in entry and not entry["tool_calls"]:
        del entry["tool_calls"]
    if "content" not in entry:
        if "function_call" not in entry and "tool_calls" not in entry:
            return None
        entry["content"] = None
    if given.get("role") in ("function", "tool"):
        entry["role"] = given["role"]
        if CLASSIC and not _stringify_results(entry):
            return None
    elif "override_role" in given:
        entry["role"] = given["override_role"]
    return entry


def _stringify_results(entry: Message) -> bool:
    """Classic does this in place between the two taps, which is no alteration."""
    try:
        for response in entry.get("tool_responses", ()):
            value = response.get("content")
            is_text = value is None or isinstance(value, (str, list))
            response["content"] = content_str(value) if is_text else str(value)
    except Exception:  # the host is about to raise the same, with its own traceback
        return False
    return True


def clients_of(wrapper: Any) -> list[Any]:
    """The host's client, and one for each entry of its `config_list`."""
    inner = getattr(wrapper, "_clients", None)
    return [wrapper, *(inner if isinstance(inner, list) else ())]


def book_usage(client: Any, usages: Sequence[Record]) -> None:
    """For calls that were not really made, so that `ChatResult.cost` is as it was."""
    for logged in usages if client else ():
        if "estimated" in logged or logged.get("host_tokens") == []:
            continue
        usage = as_its_host_counted(logged)
        client._update_usage(actual_usage=None if usage.get("cached") else usage, total_usage=usage)


def secrets_of(agent: Agent) -> Iterator[str]:
    yield from secrets_in(getattr(agent, "llm_config", None))
    yield from secrets_in(getattr(group_of(agent), "select_speaker_auto_llm_config", None))


def pass_on(manager: Agent, message: Message, recipient: Agent) -> None:
    manager.send(message, recipient, request_reply=False, silent=True)
