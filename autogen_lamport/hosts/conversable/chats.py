"""Wrappers on the host's classes, which see a chat begin even between agents not met before."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from autogen import ChatResult, gather_usage_summary
from autogen.io import IOStream

from ...protocol.messages import NO_TOOLS, tool_parts
from ...protocol.rules.corrections import open_calls
from ..port import (
    STANDS_IN,
    Halted,
    Scope,
    carry_runs_over,
    innermost,
    is_stand_in,
    run_for,
    runs_around,
    scope_in,
)
from .closing import close_held_calls
from .internals import CLASSIC, Agent, can_be_attached, history_of, members_of
from .member import ConversableHost

HELPER = "_lamport_helper"
_RUNS = "_lamport_runs"


def initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    chat = _RecordedChat.of(sender, *args, **kwargs)
    if chat is None:
        return original(*args, **kwargs)

    def talk() -> Any:
        try:
            return chat.end(original(*args, **kwargs))
        except Halted:
            return chat.cut_short()
        except BaseException as error:
            chat.scope.fail_chat(error)
            raise

    with chat, chat.outer.outermost():
        return chat.begin(kwargs.get("message")).run(talk)
    return chat.so_far("")


async def a_initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    chat = _RecordedChat.of(sender, *args, **kwargs)
    if chat is None:
        return await original(*args, **kwargs)
    with chat, chat.outer.outermost(), chat.begin(kwargs.get("message")) as scope:
        try:
            await scope.pace()
            return chat.end(await original(*args, **kwargs))
        except Halted:
            return chat.cut_short()
        except BaseException as error:
            chat.scope.fail_chat(error)
            raise
    return chat.so_far("")


def initiate_chats(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _as_one_chat(sender):
        return original(*args, **kwargs)
    return []


async def a_initiate_chats(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _as_one_chat(sender):
        return await original(*args, **kwargs)
    return {}


def _as_one_chat(sender: Agent) -> AbstractContextManager[None]:
    """So that a recorded crash also cuts off the chats that were yet to come."""
    hosts = [host for host in ConversableHost.open_ones() if host.seat(sender)]
    return scope_in(hosts[0]).outermost() if len(hosts) == 1 else nullcontext()


class _RecordedChat(ExitStack):
    scope: Scope

    def __init__(self, host: Any, sender: Agent, recipient: Agent, max_turns: Any, clears: Any) -> None:
        super().__init__()
        self._clears = clears
        self._host = host
        self._sender = sender
        self._recipient = recipient
        self._max_turns = max_turns
        self.outer = scope_in(host)

    @classmethod
    def of(
        cls,
        sender: Agent,
        /,
        recipient: Agent = None,
        clear_history: Any = True,
        silent: Any = False,
        cache: Any = None,
        max_turns: Any = None,
        *_: Any,
        **__: Any,
    ) -> _RecordedChat | None:
        host = host_for(sender, recipient)
        return cls(host, sender, recipient, max_turns, clear_history) if host else None

    def begin(self, message: Any) -> Scope:
        opener = message.get("content") if isinstance(message, dict) else message
        # Before the host clears any history, so that contact with another run does no harm.
        names = join(self._host, self._sender), join(self._host, self._recipient)
        host = self._host
        self.enter_context(host.chatting(self._sender, self._recipient, bool(self._clears)))
        if not (self._clears or _is_about_tools(message)):
            self.outer.run(lambda: close_held_calls(self.outer, self._sender, self._recipient))
        is_nested = self.outer.nests_chats  # which is meant to begin anew if it clears
        if not (is_nested and self._clears) and host.goes_on_from_the_log(*names):
            self._warn_if_spoilt(names, message, is_nested)
        self.scope = self.outer.begin_chat(names, self._sender, self._recipient, [opener])
        return self.scope

    def _warn_if_spoilt(self, names: tuple[str, str], opener: Any, is_nested: bool) -> None:
        calls = open_calls(history_of(self._sender, self._recipient)[-1:])
        whose = "the history of {} and {} that resume=True restored".format(*names)
        if self._clears:
            text = f"initiate_chat clears {whose}: pass clear_history=False to go on from it"
            if hasattr(self._recipient, "_groupchat"):
                text += ", or give initiate_group_chat the earlier messages"
            warnings.warn(text, RuntimeWarning, stacklevel=6)
        elif self._host.will_be_refused(calls, is_nested) and not _is_about_tools(opener):
            text = f"{whose} ends in a tool call, and providers answer anything but its result with a 400: "
            warnings.warn(
                text + "open the chat with the executor's generate_reply()", RuntimeWarning, stacklevel=6
            )

    def end(self, result: Any) -> Any:
        summary = getattr(result, "summary", None)
        if turn := self.outer.turn:
            last = [history[-1] for history in self._histories() if history and isinstance(history[-1], dict)]
            turn.echoes += [summary, *(message.get("content") for message in last)]
        self.scope.end_chat(self._cause(), summary)
        return result

    def cut_short(self) -> Any:
        """A hook or a message function wanted a model after a stop, outside any reply."""
        return self.end(self.so_far(self._sender._summarize_chat(None, {}, self._recipient)))

    def so_far(self, summary: Any) -> Any:
        """The rest of the host's `initiate_chat`."""
        sender, recipient = self._sender, self._recipient
        for agent in (sender, recipient):
            agent.client_cache, agent.previous_cache = getattr(agent, "previous_cache", None), None
        history, cost = sender.chat_messages[recipient], gather_usage_summary([sender, recipient])
        return ChatResult(chat_history=history, summary=summary, cost=cost, human_input=sender._human_input)

    def _histories(self) -> list[list[Any]]:
        group = getattr(self._recipient, "_groupchat", None)
        return [history_of(self._sender, self._recipient), group.messages if group else []]

    def _cause(self) -> str:
        chat = self.scope.chat
        assert chat
        if chat.cause or not isinstance(self._max_turns, int):
            return chat.cause or "no_reply"
        if chat.sends_of_sender >= self._max_turns:
            return "max_turns"
        return "auto_reply_limit" if chat.sends_of_sender else "no_reply"  # classic's loop gives up by itself


def _is_about_tools(opener: Any) -> bool:
    return isinstance(opener, dict) and tool_parts(opener) is not NO_TOOLS


def join(host: Any, agent: Agent) -> str:
    """Looks again for new members, replaced methods and changed keys."""
    if can_be_attached(agent):
        host.attach(agent)
    return str(host.meet(agent)[0])


def create_stream(original: Callable[..., None], stream: Any, /, *args: Any, **kwargs: Any) -> None:
    """Classic's `run()` chats in a new thread, and this stream is all that it takes along."""
    original(*args, **kwargs)
    vars(stream)[_RUNS] = runs_around()


def host_for(sender: Agent, recipient: Agent) -> Any:
    if HELPER in vars(sender) or not hasattr(recipient, "name"):
        return None
    if CLASSIC:
        carry_runs_over(getattr(IOStream.get_default(), _RUNS, None))
    scope = innermost()
    in_groups = [*members_of(sender), *members_of(recipient)]
    if host := run_for(ConversableHost, sender, recipient, *in_groups):
        return host
    for agent in filter(is_stand_in, [sender, recipient, *in_groups]):
        if (host := vars(agent)[STANDS_IN]).is_open:
            return host
    if scope and isinstance(scope.host, ConversableHost):
        return scope.host
    hosts: list[Any] = ConversableHost.open_ones()
    return next(
        (
            one
            for one in hosts
            if one.takes_all_chats or id(sender) in one.newcomers or id(recipient) in one.newcomers
        ),
        None,
    )
