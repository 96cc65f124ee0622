"""The wrappers on a team's manager: ending a team at a stop, its choice of speakers, and its own messages."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from autogen_agentchat.messages import HandoffMessage, StopMessage
from autogen_agentchat.teams import MagenticOneGroupChat, RoundRobinGroupChat, SelectorGroupChat, Swarm

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...run.stopping import Halted, NoSpeaker
from ..shared.scope import Scope, innermost
from . import messages as stamps
from .reading_state import agent_in
from .session import SESSIONS, Member, member_of
from .state import LOADING_FROM_THE_LOG, keeper_of


def speaks_itself(runner: Any) -> bool:
    """Other managers only pass messages on, and logging that would order what is concurrent."""
    return isinstance(runner, MagenticOneGroupChat)


def _team_of(manager: Any) -> tuple[Member, Scope] | None:
    scope = innermost()
    candidates = [scope.chat.sender] if scope and scope.chat else []
    candidates += (
        [runner for session in SESSIONS.all() for runner in session.runners()] if not candidates else []
    )
    for team in candidates:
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
            if member.keeps_own_state and member.session.recorder.can_be_resumed:
                # The task is still on its way to the participants when the first speaker is chosen.
                task, member.task = member.task, []
                await keeper_of(member).save(undelivered=task)
            with member.session.journal as journal, journal.lock:
                if member.session.forbids("speaker", member, scope):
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
            raise


async def select_speaker(original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = _team_of(manager)
    if found is None:
        return await original(*args, **kwargs)
    member, scope = found
    if isinstance(member.runner, Swarm):
        await _refuse_handoff_to_nobody(member, manager, scope)
    dice = (
        random.getstate() if isinstance(member.runner, SelectorGroupChat) and manager._selector_func else None
    )
    chosen = await original(*args, **kwargs)
    session, prefix = member.session, f"{member.name}/"
    with session.journal as journal, journal.lock:
        fields: Record = {"by_chance": True} if dice and dice != random.getstate() else {}
        if fields and (recorded := session.director.recorded_speaker(member.name, scope.chat_id)):
            chosen = [recorded["peer"].rpartition("/")[2]]
        for name in ([chosen] if isinstance(chosen, str) else chosen) if session.is_open else ():
            journal.append(
                journal.draft_in(scope.chat_id, "speaker", agent=member.name, peer=prefix + name, **fields)
            )
    return chosen


async def _refuse_handoff_to_nobody(member: Member, manager: Any, scope: Scope) -> None:
    """Only now is it a fault: a handoff to "user" is healthy where a termination condition waits for it."""
    handoff = next((m for m in reversed(manager._message_thread) if isinstance(m, HandoffMessage)), None)
    send = stamps.send_of(member.session, handoff) if handoff else None
    if handoff and send and handoff.target not in manager._participant_names:
        try:
            with member.session.journal as journal, journal.lock:
                member.session.guard.dead_end(send, scope.chat_id)
        except LamportError:
            await _take_out(member.runner, {handoff.id})
            raise


async def update_message_thread(original: Callable[..., Any], manager: Any, /, messages: Any) -> Any:
    found = _team_of(manager)
    if found and speaks_itself(found[0].runner):
        member, scope = found
        session = member.session
        with scope.inner():
            await session.director.a_wait(member.name)
            with session.journal as journal, journal.lock:
                stamps.receive(member, messages, scope.chat_id)
                for message in messages:
                    if not stamps.is_known(session, message):
                        stamps.publish(session, member.name, message, "other", scope.chat_id)
    return await original(messages)


async def load_state(original: Callable[..., Any], manager: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Adds what the host's saved state leaves out."""
    if not LOADING_FROM_THE_LOG.get():
        return await original(*args, **kwargs)
    # A replay goes on with the very team that its recording's crash cut off.
    manager._active_speakers.clear()
    manager._runtime._background_exception = None
    if manager._termination_condition is not None:
        await manager._termination_condition.reset()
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


async def tidy_up(member: Member) -> None:
    """After a stop, so that no later request holds the placeholders for answers that were never given."""
    manager = await agent_in(member.runner, member.runner._group_chat_manager_topic_type)
    # A graph would count a placeholder as its node's work, and go on without that.
    if await _take_out(member.runner, member.session.placeholders) and hasattr(
        manager, "_reset_execution_state"
    ):
        manager._reset_execution_state()


async def give_turn_back(member: Member, chat_id: str) -> Member | None:
    """To a team within it that a stop has cut short, so that it goes on where it was. Says to whom."""
    inner, member.cut_short = member.cut_short, None
    if inner is None or not isinstance(member.runner, (RoundRobinGroupChat, SelectorGroupChat)):
        return None
    with member.session.journal as journal, journal.lock:
        recorded = member.session.director.recorded_next(member.name, chat_id)
    if recorded and "goes_on_with" not in recorded:  # earlier releases went on with the next speaker
        return None
    manager = await agent_in(member.runner, member.runner._group_chat_manager_topic_type)
    if isinstance(member.runner, RoundRobinGroupChat):
        manager._next_speaker_index = manager._participant_names.index(inner.runner.name)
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
