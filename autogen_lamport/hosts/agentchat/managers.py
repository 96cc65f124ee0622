"""The wrappers on a team's manager: ending a team at a stop, its choice of speakers, and its own messages."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from typing import Any

from autogen_agentchat.messages import HandoffMessage, StopMessage
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.teams._group_chat._events import SerializableException

from ...protocol.errors import LamportError
from ..port import Halted, NoSpeaker, Scope, innermost
from . import messages as stamps
from .conditions import keeping_requests_to_end, note_added, note_start
from .member import AgentChatHost, Member, member_of
from .reading_state import agent_in
from .state import LOADING_FROM_THE_LOG, clear_failed_run


def speaks_itself(runner: Any) -> bool:
    """Other managers only pass messages on, and logging that would order what is concurrent."""
    return isinstance(runner, MagenticOneGroupChat)


def _team_of(manager: Any) -> tuple[Member, Scope] | None:
    scope = innermost()
    candidates = [scope.chat.sender] if scope and scope.chat else []
    for team in candidates or [seat.agent for host in AgentChatHost.open_ones() for seat in host.seats()]:
        member = member_of(team)
        if member and member.scope and getattr(team, "_team_id", None) == manager.id.key:
            return member, member.scope
    return None


async def next_step(original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Around all that a manager does between two speakers, when nobody else in its team is at work."""
    found = _team_of(manager)
    if found is None:
        return await original(*args, **kwargs)
    member, scope = found
    with scope.inner():
        try:
            note_start(member, manager)
            # The task is still on its way to the participants when the first speaker is chosen.
            member.undelivered, member.task = member.task, []
            await scope.save_state(member, in_mid_chat=True)
            member.undelivered = []
            if scope.cancel_if_stopped("speaker", member):
                raise Halted
            return await original(*args, **kwargs)
        except (Halted, NoSpeaker) as end:
            why = str(end if isinstance(end, NoSpeaker) else Halted())
            if manager._termination_condition is not None:  # as the host does when a team ends
                await manager._termination_condition.reset()
            manager._current_turn = 0
            await manager._signal_termination(StopMessage(content=why, source=manager._name))
        except LamportError as error:
            scope.keep(error)
            if not (scope.chat and scope.chat.error):
                raise
            # If its first step raises once the run has been cancelled, the host's runtime never gets idle.
            await manager._signal_termination_with_error(SerializableException.from_exception(error))


async def select_speaker(original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = _team_of(manager)
    if found is None:
        return await original(*args, **kwargs)
    member, scope = found
    if isinstance(member.agent, Swarm):
        await _refuse_handoff_to_nobody(member, manager, scope)
    goes_on, member.goes_on = member.goes_on, False
    if goes_on and _selects_by_a_function(manager) and (waiting := _who_waits(member, scope)):
        scope.select_speakers(member, [f"{member.name}/{waiting}"])
        manager._previous_speaker = waiting
        return [waiting]
    dice = (
        random.getstate() if isinstance(member.agent, SelectorGroupChat) and manager._selector_func else None
    )
    chosen = await original(*args, **kwargs)
    names = [f"{member.name}/{name}" for name in ([chosen] if isinstance(chosen, str) else chosen)]
    logged = scope.select_speakers(member, names, bool(dice and dice != random.getstate()))
    return chosen if logged == names else [name.rpartition("/")[2] for name in logged]


def _selects_by_a_function(manager: Any) -> bool:
    return any(getattr(manager, name, None) for name in ("_selector_func", "_candidate_func"))


def _who_waits(team: Member, scope: Scope) -> str | None:
    """A function that was asked again might choose another, and an approved call would never run."""
    seats = filter(None, map(member_of, team.agent._participants))
    return next((seat.agent.name for seat in seats if scope.has_a_waiting_call(seat)), None)


async def _refuse_handoff_to_nobody(member: Member, manager: Any, scope: Scope) -> None:
    """Only now is it a fault: a handoff to "user" is healthy where a termination condition waits for it."""
    handoff = next((m for m in reversed(manager._message_thread) if isinstance(m, HandoffMessage)), None)
    if handoff and handoff.target not in manager._participant_names:
        try:
            stamps.dead_end(scope, handoff)
        except LamportError:
            await _take_out(member.agent, {handoff.id})
            raise


async def update_message_thread(original: Callable[..., Any], manager: Any, /, messages: Any) -> Any:
    found = _team_of(manager)
    if found:
        note_added(found[0], manager, messages)
    if found and speaks_itself(found[0].agent):
        member, scope = found
        with scope.inner():
            await scope.pace(member)
            stamps.receive(scope, member, messages)
            for message in messages:
                if not stamps.is_known(member.host, message):
                    stamps.publish(scope, member.name, message, "other")
    return await original(messages)


async def load_state(original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Adds what the host's saved state leaves out."""
    if not LOADING_FROM_THE_LOG.get():
        return await original(*args, **kwargs)
    with keeping_requests_to_end(manager._termination_condition):
        await clear_failed_run(manager)
    if context := getattr(manager, "_model_context", None):
        await context.clear()
    result = await original(*args, **kwargs)
    if hasattr(manager, "_triggered_activation_groups"):  # without these, a graph's node never runs twice
        manager._triggered_activation_groups = {
            node: _groups_that_fired(manager, node) for node in manager._ready
        }
    return result


def _groups_that_fired(manager: Any, node: str) -> set[str]:
    return {
        group
        for group, needs in manager._activation.get(node, {}).items()
        if (manager._enqueued_any[node][group] if needs == "any" else manager._remaining[node][group] <= 0)
    }


def drop_stale_error(team: Any) -> None:
    """Whether a failed run leaves its error in the runtime is a race. If so, the next one would hang."""
    if team._embedded_runtime:
        team._runtime._background_exception = None


def hold_until_idle(team: Any, scope: Scope) -> None:
    """A team whose run was cancelled twice, as web frameworks do, finishes its turn in the background."""
    at_work = getattr(team._runtime, "_background_tasks", ())
    if not (team._embedded_runtime and any(not task.done() for task in at_work)):
        return

    async def until_idle() -> None:
        while tasks := [task for task in at_work if not task.done()]:
            await asyncio.wait(tasks)
            await asyncio.sleep(0.01)  # the next step takes a moment to begin

    let_go = scope.held()
    asyncio.ensure_future(until_idle()).add_done_callback(lambda _: let_go())  # also if the loop ends first


async def tidy_up(member: Member) -> None:
    """After a stop, so that no later request holds the placeholders for answers that were never given."""
    manager = await agent_in(member.agent, member.agent._group_chat_manager_topic_type)
    await _give_back_unread(member.agent)
    # A graph would count a placeholder as its node's work, and go on without that.
    if await _take_out(member.agent, member.host.placeholders) and hasattr(manager, "_reset_execution_state"):
        manager._reset_execution_state()


async def _give_back_unread(team: Any) -> None:
    """The host takes a placeholder for an answer to them, and so has emptied the member's buffer."""
    for participant, topic in zip(team._participants, team._participant_topic_types, strict=True):
        if (member := member_of(participant)) and member.unread:
            (await agent_in(team, topic))._message_buffer[:0], member.unread = member.unread, []


async def give_turn_back(member: Member, scope: Scope) -> Member | None:
    """To a member whose team a stop has cut short, so that it goes on where it was. Says to whom."""
    inner, member.cut_short = member.cut_short, None
    if inner is None or not isinstance(member.agent, (RoundRobinGroupChat, SelectorGroupChat)):
        return None
    if not scope.may_give_turn_back(member):
        return None
    manager = await agent_in(member.agent, member.agent._group_chat_manager_topic_type)
    if isinstance(member.agent, RoundRobinGroupChat):
        manager._next_speaker_index = manager._participant_names.index(inner.agent.name)
    else:
        manager._previous_speaker = None  # the choice is the selector's, who may not repeat a speaker
    return inner


async def _take_out(team: Any, identities: set[str]) -> bool:
    lists = [(await agent_in(team, team._group_chat_manager_topic_type))._message_thread]
    lists += [(await agent_in(team, topic))._message_buffer for topic in team._participant_topic_types]
    found = any(message.id in identities for message in lists[0])
    for messages in lists:
        messages[:] = [message for message in messages if message.id not in identities]
    return found
