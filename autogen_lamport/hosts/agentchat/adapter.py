"""The `Host` for AgentChat, and the wrappers that sit on its classes while a run is open."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from autogen_agentchat.agents import BaseChatAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.teams import BaseGroupChat
from autogen_agentchat.teams._group_chat._base_group_chat_manager import BaseGroupChatManager
from autogen_core import ROOT_LOGGER_NAME, Image
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, FunctionTool, Workbench

from ...protocol.records.base import Record
from ...protocol.usage import as_its_host_counted
from ..port import SEATS, PublishingHost, Seat, current_scope, note_built
from ..shared.patching import TAPS, Taps, renew_class_patches
from . import asking, chats, code_blocks, dumps, managers, models, people, state, tools, turns
from .classes import CLIENT_WRAPPERS, WRAPPERS, wrap_clients, wrap_subclasses
from .internals import client_of, clients_of, everyone_in, kept_by, require_attachable, secrets_of
from .member import PATCHES, AgentChatHost, Member
from .usage import book_usage

_ById = weakref.WeakValueDictionary[int, Any]


def _create(original: Callable[..., None], created: Any, /, *args: Any, **kwargs: Any) -> None:
    """A run that takes all agents will meet this one when it first runs, whoever unpatches that meanwhile."""
    original(*args, **kwargs)
    renew_class_patches()
    for host in Adapter.collectors():
        host.tap(created)
    note_built(Adapter, created)


def _is_no_replayed_crash(record: logging.LogRecord) -> bool:
    """The host logs a traceback for whatever unwinds a turn, and one for each member that it then tells."""
    return not (record.exc_info and (scope := current_scope()) and scope.repeats_a_crash)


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


class Adapter(AgentChatHost, PublishingHost):
    agents_in = staticmethod(everyone_in)
    require_attachable = staticmethod(require_attachable)
    secrets_of = staticmethod(secrets_of)
    may_hold = staticmethod(kept_by)
    ask = staticmethod(asking.ask)
    host_of_stand_in = staticmethod(asking.host_of_stand_in)
    profile_of = staticmethod(asking.profile_of)
    read_state = staticmethod(state.read_state)
    load_state = staticmethod(state.load_state)

    def __init__(self, *run: Any) -> None:
        super().__init__(*run)
        self.placeholders: set[str] = set()
        self.logged_elsewhere: set[str] = set()  # the IDs of messages from the bus, or from a pattern
        self.replaced = _ById()  # by the program, before they are met
        self._tapped = _ById()

    @classmethod
    def instrument_classes(cls) -> None:
        PATCHES.add(Image, "to_base64", dumps.to_base64)
        PATCHES.add(BaseTool, "run_json", tools.run_json)
        PATCHES.add(FunctionTool, "run", tools.run_function)
        # Not their overrides, which must see the task as the user gave it.
        PATCHES.add(BaseChatAgent, "run", chats.run)
        for kind in (BaseChatAgent, BaseGroupChat):
            PATCHES.add(kind, "__init__", _create)
            PATCHES.add(kind, "run_stream", chats.run_stream)
        PATCHES.renew_on_lookup(ChatCompletionClient, *CLIENT_WRAPPERS)
        wrap_subclasses()
        logging.getLogger(ROOT_LOGGER_NAME).addFilter(_is_no_replayed_crash)

    @classmethod
    def restore_classes(cls) -> None:
        PATCHES.remove()
        logging.getLogger(ROOT_LOGGER_NAME).removeFilter(_is_no_replayed_crash)

    def instrument(self, seat: Member) -> None:
        wrap_clients(seat.agent)
        self.tap(seat.agent)

    def tap(self, runner: Any) -> None:
        """Its own methods put the class's wrappers back, should another library have taken them away."""
        if TAPS not in vars(runner):
            vars(runner)[TAPS] = taps = Taps(runner, _as_unattached)
            for name in ("run", "run_stream", "on_messages", "on_messages_stream"):
                taps.add(name)
        self._tapped[id(runner)] = runner

    def release(self) -> None:
        super().release()
        for attributes in [runner.__dict__ for runner in self._tapped.values()]:
            if SEATS not in attributes and TAPS in attributes:
                attributes[TAPS].remove()
                del attributes[TAPS]

    def clients_of(self, agent: Any) -> list[Any]:
        return clients_of(client_of(agent))

    def has_a_model(self, agent: Any) -> bool:
        return bool(client_of(agent)) if type(agent).__module__.startswith("autogen_") else True

    def book_usage(self, clients: Sequence[Any], usages: list[Record]) -> None:
        book_usage(clients, as_its_host_counted(usages[-1]))

    def caller_of(self, client: Any) -> Seat | None:
        held = (value for seat in self.seats() for value in list(vars(seat.agent).values()))
        clients = (each for value in held if hasattr(type(value), "create") for each in clients_of(value))
        return self.program if any(each is client for each in clients) else None


def _as_unattached(attributes: dict[str, Any]) -> None:
    attributes.pop(SEATS, None)
    attributes.pop(TAPS, None)
