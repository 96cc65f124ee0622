"""Opening and closing a session, with every wrapper that sits on the host's classes meanwhile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autogen_agentchat.agents import BaseChatAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.teams._group_chat._base_group_chat_manager import BaseGroupChatManager
from autogen_core import Image
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import FunctionTool, Workbench

from ...run.recorder import Recorder
from ..shared.patching import renew_class_patches
from . import chats, code_blocks, dumps, managers, models, people, state, tools, turns
from .classes import CLIENT_WRAPPERS, WRAPPERS, wrap_clients, wrap_subclasses
from .session import SESSIONS, Session, everyone_in, member_of, require_attachable, secrets_of

__all__ = [
    "SESSIONS",
    "agents_of",
    "close_session",
    "member_of",
    "open_session",
    "require_attachable",
    "secrets_of",
]

agents_of = everyone_in


def _create(original: Callable[..., None], created: Any, /, *args: Any, **kwargs: Any) -> None:
    """A run that takes all agents will meet this one when it first runs, whoever unpatches that meanwhile."""
    original(*args, **kwargs)
    renew_class_patches()
    for session in SESSIONS.collectors:
        session.tap(created)


CLIENT_WRAPPERS |= {"create": models.create, "create_stream": models.create_stream}
_STATE = {"save_state": state.save_state, "load_state": state.replace_state}
WRAPPERS |= {
    ChatAgent: {
        "on_messages": turns.on_messages,
        "on_messages_stream": turns.on_messages_stream,
        "on_reset": state.replace_state,
        **_STATE,
    },
    BaseGroupChat: {"reset": state.replace_state, **_STATE},
    BaseGroupChatManager: {
        "_transition_to_next_speakers": managers.next_step,
        "_orchestrate_step": managers.next_step,
        "select_speaker": managers.select_speaker,
        "update_message_thread": managers.update_message_thread,
        "load_state": managers.load_state,
    },
    ChatCompletionClient: CLIENT_WRAPPERS,
    Workbench: {"call_tool": tools.call_tool, "call_tool_stream": tools.call_tool_stream},
    CodeExecutorAgent: {"execute_code_block": code_blocks.execute_code_block},
    UserProxyAgent: {"_get_input": people.get_input},
}


def open_session(recorder: Recorder) -> Session:
    def patch_classes() -> None:
        SESSIONS.patches.add(Image, "to_base64", dumps.to_base64)
        SESSIONS.patches.add(FunctionTool, "run", tools.run_function)
        # Not their overrides, which must see the task as the user gave it.
        SESSIONS.patches.add(BaseChatAgent, "run", chats.run)
        for kind in (BaseChatAgent, BaseGroupChat):
            SESSIONS.patches.add(kind, "__init__", _create)
            SESSIONS.patches.add(kind, "run_stream", chats.run_stream)
        SESSIONS.patches.renew_on_lookup(ChatCompletionClient, *CLIENT_WRAPPERS)
        wrap_subclasses()

    return SESSIONS.add(Session(recorder, wrap_clients), patch_classes)


def close_session(session: Session) -> None:
    session.release()
    SESSIONS.remove(session)
