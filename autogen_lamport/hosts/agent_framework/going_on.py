"""What a stop or a crash has left on its way in a workflow. The next run goes on with it, or drops it."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from agent_framework import AgentExecutor, AgentExecutorRequest, Workflow, WorkflowExecutor, WorkflowMessage
from agent_framework._workflows._const import INTERNAL_SOURCE_ID

from ...protocol.errors import LamportError
from ..port import is_within
from .internals import end_magentics_task, everyone_in, fan_ins_of, hands_off, is_an_orchestrator
from .member import Member
from .messages import set_out
from .payloads import input_messages, messages_in
from .turns import MembersTurn

# On a message in an executor's cache that its agent's session holds already.
_GIVEN = "autogen_lamport_given"
# Its value for a text that comes again if nothing new has, for no request to end in half an answer.
_UNLESS_LAST = "unless last"
_WITH_IDS = ("function_call", "function_result", "text_reasoning")


class _SpentAnswers(dict[str, Any]):
    """The host goes on only from a checkpoint of its own, or with answers. These are not delivered."""


async def validate_responses(original: Callable[..., Any], workflow: Any, /, responses: Any) -> Any:
    return {} if isinstance(responses, _SpentAnswers) else await original(responses)


def on_their_way(workflow: Any) -> dict[str, list[Any]]:
    return workflow._runner.context._messages  # type: ignore[no-any-return]


def open_requests(workflow: Any) -> dict[str, Any]:
    return workflow._runner.context._pending_request_info_events  # type: ignore[no-any-return]


def workflows_within(member: Member) -> Iterator[Member]:
    """It too, if it is one. One that its code runs counts once this process has run it."""
    for seat in member.host.seats():
        if isinstance(seat.agent, Workflow) and is_within(seat.name, member.name):
            held = (each for each, _ in everyone_in(member.agent))
            if not member.host.may_be_replaced(seat) or any(each is seat.agent for each in held):
                yield seat


async def arguments_to_go_on(
    member: Member, task: Any, options: dict[str, Any], nested: bool
) -> tuple[Any, Any]:
    """One that is nested is given again what it was given before it was cut off."""
    is_asked_for = nested or (task is None and not options.get("responses"))
    requests = open_requests(member.agent)
    untold = [] if nested else [requests[key] for key in member.untold_requests if key in requests]
    if not ((member.was_cut_off or untold) and is_asked_for) or options.get("checkpoint_id"):
        return task, options
    if member.lost_payload:
        raise LamportError(
            f"{member.name} cannot go on: a {member.lost_payload} was on its way, of which a log keeps only "
            "the text. Give it a new task, and send dataclasses or pydantic models"
        )
    if nested and not any(on_their_way(member.agent).values()):
        return task, options
    for key in (spent := _SpentAnswers(options.get("responses") or {})):
        requests.pop(key, None)
    member.untold_requests = ()
    for request in untold:
        await member.agent._runner.context.add_event(request)
    return None, options | {"responses": spent}


def drop_what_is_on_its_way(member: Member) -> None:
    if member.was_cut_off or member.untold_requests:
        member.untold_requests = ()
        end_magentics_task(member.agent.get_start_executor())
    if member.was_cut_off:
        member.was_cut_off, member.lost_payload = False, None
        waiting = on_their_way(member.agent)
        kept = [one for batch in waiting.values() for one in batch if _is_a_broadcast(member, one)]
        member.broadcasts = [*(member.broadcasts or ()), *kept]
        waiting.clear()
        for _, edges in fan_ins_of(member.agent):
            edges.restore_state(None)
        for executor in member.agent.get_executors_list():
            if isinstance(executor, AgentExecutor):  # an approval is for the task that it was given in
                executor._cache = _without_approvals(executor._cache)


def _is_a_broadcast(workflow: Member, message: Any) -> bool:
    """Of what is in an orchestration's conversation already, and which it will not tell its members again."""
    source, data = workflow.agent.executors.get(message.source_id), message.data
    is_for_an_agent = isinstance(data, AgentExecutorRequest) and not data.should_respond
    only_tells = is_for_an_agent or type(data).__name__ == "GroupChatParticipantMessage"
    return only_tells and (hands_off(source) or is_an_orchestrator(source))


def send_kept_broadcasts(member: Member, task: Any, refs: list[str]) -> None:
    """With the new task, since the host would refuse that while they are on their way."""
    if member.broadcasts is None:
        return
    kept, member.broadcasts = member.broadcasts, None
    # A handoff tells its members only its first task, and they would go on with the one that was cut off.
    if (
        task is not None
        and hands_off(first := member.agent.get_start_executor())
        and first._full_conversation
    ):
        request = AgentExecutorRequest(messages_in(task) or input_messages(task), should_respond=False)
        kept.append(set_out(member.host, WorkflowMessage(request, first.id), refs))
    for message in kept:
        on_their_way(member.agent).setdefault(message.source_id, []).append(message)


async def state_before_its_turn(executor: Any) -> Any:
    """An orchestrator notes an answer before it asks its model, and after a stop would note that again."""
    try:
        return _with_own_lists(await executor.on_checkpoint_save())
    except Exception as error:  # which matters only if a stop comes
        return error


def _with_own_lists(state: Any) -> Any:
    if type(state) is dict:
        return {key: _with_own_lists(part) for key, part in state.items()}
    return copy.copy(state) if isinstance(state, (list, set)) else state


async def undo_turn(executor: Any, before: Any) -> None:
    try:
        if isinstance(before, Exception):
            raise before
        await executor.on_checkpoint_restore(before)
    except Exception as error:
        text = (
            f"{executor.id} may note a message twice after this stop, since its checkpoint raised {error!r}"
        )
        warnings.warn(text, RuntimeWarning, stacklevel=2)


def count_what_it_keeps(workflow: Member, executor: Any) -> None:
    """Before and after each delivery. One may wait for the executor while another's input is in its cache."""
    if isinstance(executor, AgentExecutor) and not executor._get_execution_lock().locked():
        workflow.kept_for_later[executor.id] = len(executor._cache)


def put_back(workflow: Member, turn: MembersTurn, executor: Any, sources: list[str]) -> None:
    """So that the turn that a stop has cut short is taken again."""
    waiting, from_outside = on_their_way(workflow.agent), INTERNAL_SOURCE_ID(executor.id)
    if isinstance(executor, AgentExecutor):
        _keep_its_input(turn, executor)
        request = AgentExecutorRequest(_take_its_input(workflow, turn, executor), should_respond=True)
        again = WorkflowMessage(request, from_outside, executor.id)
    else:
        given = turn.given if isinstance(turn.given, WorkflowMessage) else WorkflowMessage(turn.given, "")
        source = sources[0] if len(sources) == 1 else from_outside
        again = dataclasses.replace(given, source_id=source, target_id=executor.id)
    if not _goes_on_past_its_sends(executor):
        unsent = set(map(id, turn.sent))
        waiting[executor.id] = [one for one in waiting.get(executor.id, ()) if id(one) not in unsent]
    waiting.setdefault(again.source_id, []).append(again)
    if not waiting.get(executor.id, True):
        del waiting[executor.id]


def _keep_its_input(turn: MembersTurn, executor: Any) -> None:
    kept = _without_approvals(executor._cache) if turn.has_kept_results else executor._cache
    if hands_off(executor) and (count := len(executor._cache)):  # it notes them at each try
        noted, again = executor._full_conversation, set(map(id, kept))
        noted[-count:] = [one for one in noted[-count:] if id(one) not in again]
    marks = dict.fromkeys(map(id, kept), True) if turn.has_kept_results else turn.given_before
    if turn.has_half_an_answer:
        marks = {id(one): _must_come_once(one) or _UNLESS_LAST for one in kept} | marks
    executor._cache = [_marked(one, marks[id(one)]) if id(one) in marks else one for one in kept]


def _must_come_once(message: Any) -> bool:
    return any(part.type in _WITH_IDS for part in message.contents)


def _take_its_input(workflow: Member, turn: MembersTurn, executor: Any) -> list[Any]:
    """For a new task to drop. Not what a handoff has told the others, nor results that a session awaits."""
    may_rewrite_it = type(executor).run is not AgentExecutor.run
    if hands_off(executor) or may_rewrite_it or getattr(turn.given, "original_request_info_event", None):
        return []
    start = workflow.kept_for_later.get(executor.id, 0)
    taken: list[Any] = executor._cache[start:]
    del executor._cache[start:]
    return taken


def _goes_on_past_its_sends(executor: Any) -> bool:
    """A nested workflow does, and so does a handoff's agent, unless its conversation begins anew."""
    return (
        bool(executor._full_conversation) if hands_off(executor) else isinstance(executor, WorkflowExecutor)
    )


def _without_approvals(messages: list[Any]) -> list[Any]:
    return [
        one for one in messages if all(part.type != "function_approval_response" for part in one.contents)
    ]


def _marked(message: Any, mark: object) -> Any:
    (marked := copy.copy(message)).additional_properties = message.additional_properties | {_GIVEN: mark}
    return marked


def not_given_yet(turn: MembersTurn, messages: Any) -> Any:
    """The others stay in the executor's cache, from which it passes the whole conversation on."""
    if not isinstance(messages, list):
        return messages
    marks = ((id(one), getattr(one, "additional_properties", {}).pop(_GIVEN, False)) for one in messages)
    given = turn.given_before = {key: mark for key, mark in marks if mark}
    new = [one for one in messages if id(one) not in given]
    return new or [one for one in messages if given[id(one)] == _UNLESS_LAST]
