"""Reading and loading the state of a team or an agent for the log, and the program's own use of it."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from operator import methodcaller
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent, MessageFilterAgent, SocietyOfMindAgent
from autogen_agentchat.teams import BaseGroupChat

from ..port import innermost, scope_in, set_to
from .conditions import note_loaded
from .dumps import dumped
from .member import Member, member_of, note_replaced_stranger
from .reading_state import CONTEXT, WRAPPED, StateReader, agent_in
from .redeploys import fitted

SAVING_FOR_THE_LOG = ContextVar("autogen_lamport_saving", default=False)
LOADING_FROM_THE_LOG = ContextVar("autogen_lamport_loading", default=False)


async def read_state(member: Member, in_mid_chat: bool) -> Any:
    member.reader = member.reader or StateReader(member.host)
    with set_to(SAVING_FOR_THE_LOG, True):
        state = await member.reader.read(member.agent, in_mid_chat)
    for name, participant in state.get("agent_states", {}).items() if member.undelivered else ():
        if name not in member.unmatched and (buffer := participant.get("message_buffer")) is not None:
            held = {message.get("id") for message in buffer}
            buffer += [dumped(methodcaller("dump"), one) for one in member.undelivered if one.id not in held]
    return state


async def load_state(member: Member, state: Any) -> None:
    with set_to(LOADING_FROM_THE_LOG, True):
        host, runner = member.host, member.agent
        with set_to(SAVING_FOR_THE_LOG, True):  # it is compared with what each member would save now
            state = await fitted(host, runner, state) if host.fits_state else state
        await runner.load_state(state)
    if isinstance(runner, BaseGroupChat):
        note_loaded(member, state)


async def clear_failed_run(manager: Any) -> None:
    """A replay goes on with the very team that its recording's crash cut off."""
    manager._active_speakers.clear()
    manager._runtime._background_exception = None
    if manager._termination_condition is not None:
        await manager._termination_condition.reset()


async def save_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if member := member_of(runner):
        await scope_in(member.host).before_use(member)
    return await original(*args, **kwargs)


async def replace_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (member := member_of(runner)) is None:
        if not (innermost() or LOADING_FROM_THE_LOG.get()):
            note_replaced_stranger(runner)
        return await original(*args, **kwargs)
    state = args[0] if args and LOADING_FROM_THE_LOG.get() else {}
    if isinstance(runner, (SocietyOfMindAgent, CodeExecutorAgent)) and CONTEXT in state:
        await runner._model_context.load_state(state[CONTEXT])
    if isinstance(runner, MessageFilterAgent) and WRAPPED in state:
        await runner._wrapped_agent.load_state(state[WRAPPED])
    member.counted_from, member.unread = None, []
    if not LOADING_FROM_THE_LOG.get():
        member.unmatched = {}
        if member.holder is None:
            scope_in(member.host).note_replaced_state(member)
    kept = member.state if isinstance(runner, BaseGroupChat) else None
    is_from_before_a_resume = kept and (kept.is_outdated or kept.to_restore)
    if (member.was_cut_off or is_from_before_a_resume) and runner._initialized:
        await clear_failed_run(await agent_in(runner, runner._group_chat_manager_topic_type))
    member.was_cut_off = False
    scope_in(member.host).before_reset(member)
    result = await original(*args, **kwargs)
    if not LOADING_FROM_THE_LOG.get():
        await scope_in(member.host).save_state(member)
    return result
