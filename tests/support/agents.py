"""Real agents of whichever host is installed."""

import asyncio
import copy
import io
from contextlib import contextmanager
from types import SimpleNamespace

import autogen
import pytest
from autogen import ConversableAgent, GroupChat, GroupChatManager
from autogen.io import IOStream

from .model import llm_config

CLASSIC = not autogen.__version__.startswith("0.2.")
classic_only = pytest.mark.skipif(not CLASSIC, reason="only AG2 classic has this feature")


def agent(name, **options):
    return ConversableAgent(name, **{"llm_config": False, "human_input_mode": "NEVER", **options})


def agents(names):
    return [agent(name) for name in names]


def assistant(name, **options):
    return agent(name, **{"llm_config": llm_config(), "system_message": f"You are {name}.", **options})


def scripted(name, *replies, **options):
    """Gives these replies in turn, and then none."""
    speaker, remaining = agent(name, **options), iter(copy.deepcopy(replies))
    speaker.register_reply([autogen.Agent, None], lambda *_, **__: (True, next(remaining, None)))
    return speaker


def chatty(name, **options):
    """Never runs out of new things to say."""
    speaker = agent(name, **options)

    def go_on(recipient, messages, sender, config):
        return True, f"{name} {len(messages)}"

    speaker.register_reply([autogen.Agent, None], go_on, position=len(speaker._reply_func_list))
    return speaker


def add(a: int, b: int) -> int:
    return a + b


def executor(name="executor", **options):
    return agent(name, function_map={"add": add}, **options)


def manager_of(members, rounds=10, method="round_robin", name="manager", llm=False, ends_on=None, **options):
    group = GroupChat(members, messages=[], max_round=rounds, speaker_selection_method=method, **options)
    ends = (lambda message: ends_on in str(message.get("content"))) if ends_on else None
    return GroupChatManager(group, name=name, llm_config=llm and llm_config(), is_termination_msg=ends)


def histories(*owners):
    return {
        (owner.name, peer.name): copy.deepcopy(history)
        for owner in owners
        for peer, history in owner.chat_messages.items()
        if history
    }


def contents(history):
    return [message["content"] for message in history]


@contextmanager
def console():
    """What the host prints. Classic writes through a logger, which `capsys` does not see."""
    output = io.StringIO()

    def write(*objects, flush=False, **options):
        print(*objects, file=output, **options)

    with IOStream.set_default(SimpleNamespace(print=write, send=lambda event: event.print(write))):
        yield output


def talk(sender, recipient, message, in_async=False, **options):
    if in_async:
        return asyncio.run(sender.a_initiate_chat(recipient, message=message, **options))
    return sender.initiate_chat(recipient, message=message, **options)
