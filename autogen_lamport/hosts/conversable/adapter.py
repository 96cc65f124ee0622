"""The `Host` for `ConversableAgent`, and the wrappers that sit on its classes while a run is open."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from ...protocol.records.base import Record
from ...protocol.rules.corrections import Evidence
from ..port import DirectHost, ReplyChain, innermost, is_stand_in, scope_in
from ..shared.patching import Taps, renew_class_patches
from . import asking, chats, display, models, old_messages
from .chain import describe_chain
from .contact import on_first_contact
from .internals import (
    CLASSIC,
    Agent,
    ConversableAgent,
    GroupChat,
    GroupChatManager,
    OpenAIWrapper,
    agents_of,
    book_usage,
    can_be_attached,
    clients_of,
    group_of,
    histories_of,
    history_of,
    pass_on,
    require_attachable,
    secrets_of,
)
from .member import PATCHES, ConversableHost, Member, member_of
from .receiving import find_send
from .taps import AGENT_TAPS, tap, untap

_PEER_ARGUMENTS = {
    "_process_message_before_send": "recipient",
    "_a_process_message_before_send": "recipient",
    "_process_received_message": "sender",
}
_STEPS_OF_A_TURN = (
    "_match_trigger",  # before each reply function
    "execute_function",
    "a_execute_function",
    "execute_code_blocks",
    "get_human_input",
    "a_get_human_input",
)

_BUILDING_HELPERS = ContextVar("autogen_lamport_building_helpers", default=False)


class Adapter(ConversableHost, DirectHost):
    require_attachable = staticmethod(require_attachable)
    secrets_of = staticmethod(secrets_of)
    can_be_attached = staticmethod(can_be_attached)
    histories_of = staticmethod(histories_of)
    history = staticmethod(history_of)
    group_of = staticmethod(group_of)
    pass_on = staticmethod(pass_on)
    find_send = staticmethod(find_send)
    ask = staticmethod(asking.ask)
    host_of_stand_in = staticmethod(asking.host_of_stand_in)
    profile_of = staticmethod(asking.profile_of)
    instrument = staticmethod(tap)
    uninstrument = staticmethod(untap)

    def __init__(self, *run: Any) -> None:
        super().__init__(*run)
        self.newcomers: weakref.WeakValueDictionary[int, Agent] = weakref.WeakValueDictionary()
        self.closed_in_mid_turn: list[Member] = []
        self._final_chains: dict[str, ReplyChain] = {}

    @staticmethod
    def agents_in(given: object) -> list[tuple[Any, Any]]:
        return [(agent, None) for agent in agents_of(given)]

    @classmethod
    def instrument_classes(cls) -> None:
        for name, peer in _PEER_ARGUMENTS.items():
            PATCHES.add(
                ConversableAgent, name, on_first_contact(AGENT_TAPS[name], peer), idle_under_a_tap=True
            )
        PATCHES.add(ConversableAgent, "_generate_oai_reply_from_client", models.unattached_reply, True)
        for kind in (ConversableAgent, GroupChatManager):  # a manager has its group only after both
            PATCHES.add(kind, "__init__", _create_agent)
        PATCHES.add(ConversableAgent, "_validate_name" if CLASSIC else "_validate_llm_config", _notice_agent)
        PATCHES.add(ConversableAgent, "initiate_chat", chats.initiate_chat)
        PATCHES.add(ConversableAgent, "a_initiate_chat", chats.a_initiate_chat)
        PATCHES.add(ConversableAgent, "initiate_chats", chats.initiate_chats)
        PATCHES.add(ConversableAgent, "a_initiate_chats", chats.a_initiate_chats)
        PATCHES.add(GroupChatManager, "resume", old_messages.resume)
        PATCHES.add(GroupChatManager, "a_resume", old_messages.a_resume)
        PATCHES.add(GroupChatManager, "_valid_resume_messages", old_messages.validate)
        PATCHES.add(GroupChat, "_create_internal_agents", _create_helpers)
        if CLASSIC:
            PATCHES.add(
                import_module("autogen.io.thread_io_stream").ThreadIOStream, "__init__", chats.create_stream
            )
            console = import_module("autogen.io.processors.console_event_processor")
            for kind in (console.ConsoleEventProcessor, console.AsyncConsoleEventProcessor):
                PATCHES.add(kind, "process_event", display.process_event)
        PATCHES.add(OpenAIWrapper, "create", models.create)
        PATCHES.renew_on_lookup(OpenAIWrapper, "create")
        PATCHES.add(OpenAIWrapper, "_update_usage", models.update_usage)

    @classmethod
    def restore_classes(cls) -> None:
        PATCHES.remove()

    def clients_of(self, agent: Any) -> list[Any]:
        client = getattr(agent, "client", None)
        return clients_of(client) if client else []

    def has_a_model(self, agent: Any) -> bool:
        return bool(self.clients_of(agent)) and not isinstance(agent, GroupChatManager)

    def book_usage(self, clients: Sequence[Any], usages: list[Record]) -> None:
        book_usage(clients[0], usages)

    def reply_chain(self, name: str) -> ReplyChain | None:
        member = self.seat(self.agents.get(name))
        return describe_chain(member) if self.is_open and member else self._final_chains.get(name)

    def auto_replies_of(self, agent: Agent) -> dict[Any, bool]:
        replies: dict[Any, bool] = agent.reply_at_receive
        return replies

    def evidence(self, sender: Agent, recipient: Agent) -> Evidence:
        """A nested chat may pass on what the agents around it were given, so their histories count."""
        own, turns = history_of(sender, recipient), scope_in(self).turns()
        around = [sender, *(turn.agent for turn in turns if turn.agent is not recipient)]
        elsewhere = [history for agent in around for history in self.own_histories(agent)]
        elsewhere += [turn.messages for turn in turns if isinstance(turn.messages, list)]
        theirs = history_of(recipient, sender)
        # A new chat clears only the members' side, and a manager's own goes to no model.
        is_stale = not theirs and self.group_of(sender)
        return Evidence(theirs, () if is_stale else own, [other for other in elsewhere if other is not own])

    def release(self) -> None:
        for member in self.seats():
            self._final_chains[member.name] = describe_chain(member)
            if member.async_turns:
                self.closed_in_mid_turn.append(member)
        super().release()
        for name in _STEPS_OF_A_TURN if self in self.outlived() else ():
            PATCHES.add(ConversableAgent, name, _unless_outlived)


def _unless_outlived(original: Callable[..., Any], agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    innermost()  # which ends a chat that must not outlive its run
    return original(*args, **kwargs)


def _notice_agent(original: Callable[..., Any], agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    """Within `__init__`, whose own wrapper another library may have taken away."""
    renew_class_patches()
    for host in [] if _BUILDING_HELPERS.get() else _collectors():
        host.newcomers[id(agent)] = agent
    return original(*args, **kwargs)


def _collectors() -> list[Adapter]:
    scope = innermost()  # what another run's chat creates is that run's
    return [host for host in Adapter.collectors() if scope is None or scope.host is host]


def _create_agent(original: Callable[..., None], agent: Agent, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    scope = innermost()
    if is_stand_in(agent):
        return
    if _BUILDING_HELPERS.get():
        agent.__dict__[chats.HELPER] = True
        if scope and scope.turn and (manager := member_of(scope.turn.agent)):
            Taps(agent).add(
                "_generate_oai_reply_from_client", partial(models.speaker_from_client, manager, scope)
            )
        return
    for host in _collectors():
        if member := host.attach(agent):
            member.named = True


def _create_helpers(original: Callable[..., Any], group: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Automatic speaker selection makes two throwaway agents each round. Their talk is no delivery."""
    token = _BUILDING_HELPERS.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _BUILDING_HELPERS.reset(token)
