"""Having an agent reply outside any chat of its own: for a pattern, or for a stand-in in another process."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ...protocol.errors import LamportError
from ...protocol.messages import Message, as_text, history_entry, tool_parts
from ..port import (
    MOST_TOOL_ROUNDS,
    STANDS_IN,
    Profile,
    Seat,
    StillCallingTools,
    in_a_thread,
    is_stand_in,
    scope_in,
)
from .clockless import Asker
from .gate import stamp
from .internals import Agent, ConversableAgent, can_be_attached, group_of, histories_of, to_message
from .member import Member
from .reach import in_nested_chats_of
from .sending import take_reply

# A chat's ending is none of a question's business: it would silence an agent, or prompt a person.
_ENDING_A_CHAT = (
    ConversableAgent.check_termination_and_human_reply,
    ConversableAgent.a_check_termination_and_human_reply,
)
_ASYNC_HOOKS = ("a_process_all_messages_before_reply", "a_process_last_received_message")


async def reply_of(agent: Agent, messages: list[Any], sender: Agent, **options: Any) -> Any:
    entries = [entry for entry in agent._reply_func_list if not entry.get("ignore_async_in_sync_chat")]
    functions = [entry.get("reply_func") for entry in entries]
    if messages and isinstance(messages[-1], dict) and tool_parts(messages[-1]).calls:
        functions += agent._function_map.values()
    if any(map(inspect.iscoroutinefunction, functions)) or any(map(agent.hook_lists.get, _ASYNC_HOOKS)):
        return await agent.a_generate_reply(messages=messages, sender=sender, **options)
    # The host's async chats run a sync tool on the event loop, and a model call in a small pool.
    return await in_a_thread(partial(agent.generate_reply, messages=messages, sender=sender, **options))


async def after_hooks(agent: Agent, reply: Any, recipient: Agent) -> Any:
    """Those that the agent's `send` would have run. The class's methods stamp nothing."""
    kind = type(agent)
    if reply is not None and agent.hook_lists.get("process_message_before_send"):
        reply = await in_a_thread(partial(kind._process_message_before_send, agent, reply, recipient, False))
    if reply is not None and agent.hook_lists.get("a_process_message_before_send"):
        reply = await kind._a_process_message_before_send(agent, reply, recipient, False)
    return reply


def forget(agent: Agent, peer: Agent) -> None:
    for by_peer in list(vars(agent).values()):
        if isinstance(by_peer, dict):
            by_peer.pop(peer, None)


def host_of_stand_in(agent: Agent) -> Any:
    if group_of(agent):
        raise LamportError(
            f"{agent.name} manages a group, whose history is never fresh: give one of its agents"
        )
    return vars(agent).get(STANDS_IN)


async def ask(seat: Seat, prompt: str) -> str | None:
    agent, helpers = seat.agent, in_nested_chats_of(seat.agent)
    if not (helpers or agent.hook_lists.get("update_agent_state")):
        return await _answer(seat, prompt)
    async with scope_in(seat.host).one_at_a_time(seat):
        with _set_aside(agent, helpers):
            return await _answer(seat, prompt)


@contextmanager
def _set_aside(agent: Agent, helpers: list[Agent]) -> Iterator[None]:
    """Nested chats clear its histories with their agents, and a hook may rewrite its instructions."""
    pairs = [pair for helper in helpers for pair in ((agent, helper), (helper, agent))]
    histories = [histories_of(owner)[peer] for owner, peer in pairs]
    before, instructions = [history.copy() for history in histories], agent.system_message
    try:
        for history in histories:
            history.clear()
        yield
    finally:
        for (owner, peer), messages in zip(pairs, before, strict=True):
            histories_of(owner)[peer][:] = messages
        agent.update_system_message(instructions)


async def _answer(seat: Seat, prompt: str) -> str | None:
    agent, scope = seat.agent, scope_in(seat.host)
    assert scope.ask
    asker = Asker(seat.host, scope.ask.asker)
    messages: list[Message] = [{"role": "user", "content": prompt}]
    options = {} if agent.human_input_mode == "ALWAYS" else {"exclude": _ENDING_A_CHAT}
    try:
        histories_of(agent)[asker] = messages  # a reply function may look there
        speaker = agent
        for _ in range(2 * MOST_TOOL_ROUNDS + 1):
            last_speaker, speaker = speaker, _who_answers(seat, messages[-1])
            if messages[1:] and speaker is agent and isinstance(seat, Member):
                await scope.pace(seat)
                stamp(seat, messages, last_speaker, scope)
            reply = await reply_of(speaker, messages, asker if speaker is agent else agent, **options)
            logged = (member := seat.host.seat(speaker)) and take_reply(member, reply)
            if (entry := None if reply is None else to_message(reply)) is None:
                return None
            if not any(tool_parts(entry)):
                break
            messages.append(history_entry(entry, "assistant", speaker.name))
        else:
            raise StillCallingTools
        if (final := to_message(await after_hooks(agent, reply, asker) or "")) is None:
            return None
        await scope.pace(seat)
        fields = ({"reply": logged.seq} if logged else {}) | ({} if final == entry else {"rewritten": True})
        scope.answer(seat, final, logged.voice if logged else "agent", fields)
        return as_text(final["content"])
    finally:
        forget(agent, asker)


def _who_answers(seat: Seat, message: Message) -> Agent:
    """As in AG2's `run()`, a helper runs the tools that the agent only offers to its model."""
    agent, called = seat.agent, {name for _, name in tool_parts(message).calls}
    offered = [tool for tool in getattr(agent, "tools", ()) if tool.name not in agent._function_map]
    if not (isinstance(seat, Member) and any(tool.name in called for tool in offered)):
        return agent
    if seat.executor is None:
        seat.executor = ConversableAgent(f"{agent.name}_tools", llm_config=False, human_input_mode="NEVER")
        seat.host.attach(seat.executor)
    executor = seat.executor
    executor.hook_lists |= {name: hooks for name, hooks in agent.hook_lists.items() if "_tool_" in name}
    executor._function_map |= agent._function_map
    for tool in offered:
        executor.register_for_execution(silent_override=True)(tool)
    return executor


def profile_of(agent: Agent) -> Profile | None:
    if not can_be_attached(agent) or is_stand_in(agent) or agent.human_input_mode == "ALWAYS":
        return None
    config = agent.llm_config or {}
    functions = [entry.get("reply_func") for entry in agent._reply_func_list]
    hooks = [hook for hooks in agent.hook_lists.values() for hook in hooks]
    return Profile(
        instructions=[agent.system_message, list(filter(_is_users, [type(agent), *functions, *hooks]))],
        description=agent.description,
        tools={
            *agent._function_map,
            *(repr(tool) for tool in config.get("tools") or ()),
        },
        model=[entry.get("model") for entry in config.get("config_list") or [config]],
    )


def _is_users(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] not in (
        "autogen",
        "autogen_lamport",
    )
