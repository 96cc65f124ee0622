"""The wrappers on an attached agent and on what it works with. They hold no run, and find the caller's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..port import SEATS
from ..shared.patching import TAPS, Taps, renew_class_patches
from . import chain, code_blocks, gate, models, people, receiving, sending, speakers, summaries, tools, turns
from .internals import GroupChat
from .member import PATCHES, Member, member_of

AGENT_TAPS: dict[str, Callable[..., Any]] = {
    "_process_message_before_send": sending.before_send,
    "_a_process_message_before_send": sending.a_before_send,
    "_process_received_message": receiving.before_receive,
    "generate_reply": turns.generate_reply,
    "a_generate_reply": turns.a_generate_reply,
    "a_generate_oai_reply": turns.a_generate_oai_reply,
    "_run_async_in_thread": turns.run_async_in_thread,
    "_is_termination_msg": turns.is_termination_msg,
    "_generate_oai_reply_from_client": models.reply_from_client,
    "execute_function": tools.execute_function,
    "a_execute_function": tools.a_execute_function,
    "execute_code_blocks": code_blocks.execute_code_blocks,
    "get_human_input": people.get_human_input,
    "a_get_human_input": people.a_get_human_input,
    "_summarize_chat": summaries.summarize_chat,
}
_ON_THE_CLASS = ("initiate_chat", "a_initiate_chat", "resume", "a_resume")
_GROUP_TAPS: dict[str, Callable[..., Any]] = {
    "select_speaker": speakers.select_speaker,
    "a_select_speaker": speakers.a_select_speaker,
    "manual_select_speaker": speakers.manual_select_speaker,
}


def tap(member: Member) -> None:
    """Repeated before each reply: users replace methods and executors at any time."""
    agent = member.agent
    taps: dict[int, Taps] = vars(agent).get(TAPS, {})  # the agent's and its groups', by identity
    find = partial(member_of, agent)
    if id(agent) not in taps:
        own = Taps(agent, _as_unattached)
        taps = vars(agent)[TAPS] = {id(agent): own}
        own.add("register_reply", partial(gate.register_reply, agent))
        own.add("generate_oai_reply", partial(turns.generate_oai_reply, agent))
        for name, around in AGENT_TAPS.items():
            own.add(name, around, find)
        for name in _ON_THE_CLASS:
            own.add(name)
    renew_class_patches()
    gate.pin(agent)
    chain.watch(agent)
    for entry in agent._reply_func_list:
        if isinstance(group := entry.get("config"), GroupChat) and id(group) not in taps:
            taps[id(group)] = own = Taps(group)
            for name, around in _GROUP_TAPS.items():
                own.add(name, partial(around, group), find)
    for own in list(taps.values()):
        own.renew()
    executor = getattr(agent, "_code_executor", None)
    for kind in () if executor is None else type(executor).__mro__:
        PATCHES.add(kind, "execute_code_blocks", code_blocks.executor_blocks)


def untap(member: Member) -> None:
    agent = member.agent
    for taps in vars(agent).get(TAPS, {}).values():
        taps.remove()
    agent._reply_func_list[:] = chain.unwatched(gate.without_gate(agent._reply_func_list))
    vars(agent).pop(TAPS, None)


def _as_unattached(state: dict[str, Any]) -> None:
    state.pop(SEATS, None)
    state.pop(TAPS, None)
    if "_reply_func_list" in state:
        state["_reply_func_list"] = chain.unwatched(gate.without_gate(state["_reply_func_list"]))
