"""A workflow as a chat's choice of speakers. The hosts' objects are only looked at, never imported."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..protocol.coordination.parts import is_among, listed
from ..protocol.errors import LamportError, ProtocolViolation
from ..protocol.messages import NO_TOOLS, is_blank, texts_of, tool_parts
from ..run.stopping import NoSpeaker

if TYPE_CHECKING:
    from .workflow import Workflow

_NEXT = re.compile(r"[\W_]*NEXT[*_]*\s*[:：][\s*_`\"']*(.+?)[\s*_`\"'.。]*", re.IGNORECASE)


class SpeakerSelection:
    def __init__(
        self, flow: Workflow, speakers: Mapping[Any, Any], choose: Callable[[Any, str], Any] | None
    ) -> None:
        steps, table = flow._steps, flow._rules.table
        if not isinstance(speakers, Mapping) or not (choose is None or callable(choose)):
            raise LamportError("`speakers` must map states to agents, and `choose` must be a function")
        self._speakers = {steps.label(state, "a state"): agent for state, agent in speakers.items()}
        if unknown := [state for state in self._speakers if state not in table]:
            raise LamportError(f'"{flow.name}" has no state {listed(unknown)} (it has: {listed(table)})')
        if missing := [state for state, onward in table.items() if onward and state not in self._speakers]:
            raise LamportError(
                f"`speakers` has nobody for {listed(missing)}: give an agent, or None to end the chat there"
            )
        for agent in filter(None, self._speakers.values()):
            steps.mention(agent)  # attaches it, and with it any chat that it is in
        self._flow = flow
        self._choose = choose
        self._asked_after: int | None = None  # the move that was the last when a speaker was last selected

    def __call__(self, last_speaker_or_thread: Any, group: Any = None) -> Any:
        if group is None:
            return self._in_a_team(last_speaker_or_thread)
        return self._in_a_group(last_speaker_or_thread, group)

    def _in_a_group(self, last_speaker: Any, group: Any) -> Any:
        message = group.messages[-1] if group.messages else {}
        parts = tool_parts(message)
        if parts.calls:
            tools = [tool for _, tool in parts.calls]
            able = (
                agent
                for agent in (last_speaker, *group.agents)
                if agent in group.agents and agent.can_execute_function(tools)
            )
            return next(able, last_speaker)  # which then answers that it has no such tool
        if parts is NO_TOOLS and not is_blank(message):
            self._after_turn(
                last_speaker.name, last_speaker, "\n".join(texts_of(message)), len(group.messages)
            )
        name = self._select()
        speaker = next((agent for agent in group.agents if agent.name == name), None)
        if name and speaker is None:
            raise LamportError(f'"{self._flow.name}" needs {name} to speak, who is not in this group')
        return speaker

    def _in_a_team(self, thread: Sequence[Any]) -> str:
        last = thread[-1] if thread else None
        # As in a group, an agent that has only used a tool has not had its say yet.
        if last and type(last).__name__ != "ToolCallSummaryMessage" and last.to_text().strip():
            self._after_turn(last.source, None, last.to_text(), len(thread))
        if name := self._select():
            return name
        # Given None, the team would let its model choose.
        raise NoSpeaker(
            f'The workflow "{self._flow.name}" is in {self._flow._rules.state}, where nobody speaks next.'
        )

    def _name_of_speaker(self) -> str | None:
        speaker = self._speakers.get(self._flow._rules.state)
        return speaker if speaker is None or isinstance(speaker, str) else str(speaker.name)

    def _last_move(self) -> int:
        return last.seq if (last := self._flow._rules.last) else 0

    def _select(self) -> str | None:
        if self._asked_after == -1:
            return None
        self._asked_after = self._last_move()
        return self._name_of_speaker()

    def _after_turn(self, name: str, agent: Any, text: str, messages: int) -> None:
        if name != self._name_of_speaker() or not self._has_spoken_in_this_state(name, messages):
            return
        flow, given = self._flow, self._speakers[self._flow._rules.state]
        by = (agent or given) if isinstance(given, str) else given
        before = self._last_move()
        if flow.done:
            self._asked_after = -1  # the final state's speaker has had the last word
        elif self._choose and (to := self._choose(flow.state, text)) is not None:
            flow.move(to, by=by)
        elif self._last_move() != before:
            return  # `choose` has moved it itself
        elif named := _NEXT.fullmatch(text.strip().rpartition("\n")[2][:1000]):
            same = (state for state in flow._rules.table if state.casefold() == named[1].casefold())
            with suppress(ProtocolViolation):  # the refusal is in the log, and the speaker is asked again
                flow.move(named[1] if named[1] in flow._rules.table else next(same, named[1]), by=by)
        elif len(flow.next_states) == 1:
            flow.move(flow.next_states[0], by=by)

    def _has_spoken_in_this_state(self, name: str, messages: int) -> bool:
        """An opener is no turn. After a resume, a turn in doubt is taken again rather than skipped."""
        if self._asked_after is not None:
            return messages > 1 and self._asked_after == self._last_move()
        last = self._flow._rules.last
        return messages > 1 and not (last and is_among(last.agent, [name]))
