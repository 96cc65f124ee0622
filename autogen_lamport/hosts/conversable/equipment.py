"""Every wrapper that goes on an attached agent and on the objects that it works with."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..shared.patching import Taps, renew_class_patches
from . import chain, code_blocks, gate, models, people, receiving, sending, speakers, summaries, tools, turns
from .host import GroupChat
from .member import MEMBER, Member
from .session import SESSIONS

AGENT_TAPS: dict[str, Callable[..., Any]] = {
    "_process_message_before_send": sending.before_send,
    "_a_process_message_before_send": sending.a_before_send,
    "_process_received_message": receiving.before_receive,
    "register_reply": gate.register_reply,
    "generate_reply": turns.generate_reply,
    "a_generate_reply": turns.a_generate_reply,
    "generate_oai_reply": turns.generate_oai_reply,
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


def equip(member: Member) -> None:
    """Safe to repeat, and repeated before each reply: users replace methods and executors at any time."""
    agent = member.agent
    if not member.taps:
        member.taps[id(agent)] = taps = Taps(agent, _as_unattached)
        for name, around in AGENT_TAPS.items():
            taps.add(name, _for(member, around))
        for name in _ON_THE_CLASS:
            taps.add(name)
    renew_class_patches()
    gate.pin(agent)
    chain.watch(agent)
    for entry in agent._reply_func_list:
        if isinstance(group := entry.get("config"), GroupChat) and id(group) not in member.taps:
            member.taps[id(group)] = taps = Taps(group)
            for name, around in _GROUP_TAPS.items():
                taps.add(name, _for(member, around, group))
    for taps in list(member.taps.values()):
        taps.renew()
    executor = getattr(agent, "_code_executor", None)
    for kind in () if executor is None else type(executor).__mro__:
        SESSIONS.patches.add(kind, "execute_code_blocks", code_blocks.executor_blocks)


def _for(member: Member, around: Callable[..., Any], *leading: Any) -> Callable[..., Any]:
    tap = partial(around, member, *leading)

    def unless_serving_others(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if member.is_serving_others() else tap(original, *args, **kwargs)

    return unless_serving_others if member.is_a_helper and around is not gate.register_reply else tap


def unequip(member: Member) -> None:
    agent = member.agent
    for taps in member.taps.values():
        taps.remove()
    agent._reply_func_list[:] = chain.unwatched(gate.without_gate(agent._reply_func_list))
    del agent.__dict__[MEMBER]


def _as_unattached(state: dict[str, Any]) -> None:
    state.pop(MEMBER, None)
    if "_reply_func_list" in state:
        state["_reply_func_list"] = chain.unwatched(gate.without_gate(state["_reply_func_list"]))
