"""A workflow as a chat's choice of speakers. The hosts' objects are only looked at, never imported."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..protocol.errors import LamportError, ProtocolViolation
from ..protocol.messages import NO_TOOLS, is_blank, texts_of, tool_parts
from ..protocol.records.base import listed
from ..run.stops import NoSpeaker

_NEXT = re.compile(r"[\W_]*(NEXT)[*_]*\s*[:：][\s*_`\"']*(.+?)[\s*_`\"'.。]*", re.IGNORECASE)


class _Asked(NamedTuple):
    """When a speaker was last selected."""

    move: int
    chat_id: str | None
    messages: int
    last_message: object


class SpeakerSelection:
    """Only an answer to its own selection is a turn. So no opener is, and after a crash it asks again."""

    def __init__(
        self, flow: Any, speakers: Mapping[Any, Any], choose: Callable[[Any, str], Any] | None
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
        self._asked: _Asked | None = None
        self._selected_at = 0  # the record of that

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
        answers, in_this_chat = self._since_the_selection(group.messages)
        # In a later chat, the last message is its opener.
        for answer in answers[-1:] if in_this_chat else answers[:-1][:1]:
            if (
                answer.get("name") == self._name_of_speaker()
                and tool_parts(answer) is NO_TOOLS
                and not is_blank(answer)
            ):
                self._after_turn(group.agent_by_name(answer["name"]), "\n".join(texts_of(answer)))
        name = self._select(group.messages)
        speaker = next((agent for agent in group.agents if agent.name == name), None)
        if name and speaker is None:
            raise LamportError(f'"{self._flow.name}" needs {name} to speak, who is not in this group')
        return speaker

    def _in_a_team(self, thread: Sequence[Any]) -> str:
        answers, in_this_chat = self._since_the_selection(thread)
        if not in_this_chat:  # a task may have come since, and by default is from "user"
            name = self._name_of_speaker()
            answers = [
                answer for answer in (answers[:-1] if name == "user" else answers) if answer.source == name
            ]
            answers = [answer for answer in answers if not type(answer).__name__.endswith("Event")][:1]
        # As in a group, an agent that has only used a tool has not had its say yet.
        if (
            answers
            and type(answers[-1]).__name__ != "ToolCallSummaryMessage"
            and answers[-1].to_text().strip()
        ):
            self._after_turn(None, answers[-1].to_text())
        if name := self._select(thread):
            return name
        # Given None, the team would let its model choose.
        raise NoSpeaker(
            f'The workflow "{self._flow.name}" is in {self._flow._rules.state}, where nobody speaks next.'
        )

    def would_skip_a_turn(self) -> bool:
        """Whether a tool of the driven chat is at work, and the workflow has moved since the selection."""
        steps, asked = self._flow._steps, self._asked
        place = steps.journal.place()
        if (
            asked is None
            or asked.chat_id != place.chat_id
            or not steps.recorder.calls.under_way(place.within)
        ):
            return False
        return asked.move != self._last_move() and self._name_of_speaker() is not None

    def _name_of_speaker(self) -> str | None:
        speaker = None if self._flow._rules.concluded else self._speakers.get(self._flow._rules.state)
        return speaker if speaker is None or isinstance(speaker, str) else str(speaker.name)

    def _last_move(self) -> int:
        return last.seq if (last := self._flow._rules.last) else 0

    def _select(self, messages: Sequence[Any]) -> str | None:
        with self._flow._steps.journal as journal, journal.lock:
            self._note_selection(journal.place().chat_id, messages)
            if journal.usable:
                record = journal.draft("selection", piece=self._flow._steps.piece, messages=len(messages))
                self._selected_at = journal.append(record)["seq"]
        return self._name_of_speaker()

    def _note_selection(self, chat_id: str | None, messages: Sequence[Any]) -> None:
        self._asked = _Asked(self._last_move(), chat_id, len(messages), messages[-1] if messages else None)

    def _take_up(self, messages: Sequence[Any]) -> None:
        """The last selection, if a run has completed since and nothing has moved."""
        steps = self._flow._steps
        logged = steps.recorder.resumption.selections.get(steps.piece) if steps.recorder.resumption else None
        if logged and self._selected_at <= logged["seq"]:
            self._asked = None  # a replay may go on with this very object
            if self._last_move() < logged["seq"] < steps.journal.rules.completed_at:
                self._note_selection(None, messages[: logged["messages"]])

    def _since_the_selection(self, messages: Sequence[Any]) -> tuple[list[Any], bool]:
        """Nothing, if the workflow has moved or the history was replaced since."""
        self._take_up(messages)
        asked = self._asked
        if (
            asked is None
            or asked.move != self._last_move()
            or len(messages) <= asked.messages
            or not self._name_of_speaker()
        ):
            return [], True
        if asked.messages and messages[asked.messages - 1] is not asked.last_message:
            return [], True
        return list(messages[asked.messages :]), asked.chat_id == self._flow._steps.journal.place().chat_id

    def _after_turn(self, agent: Any, text: str) -> None:
        flow, given, before = self._flow, self._speakers[self._flow._rules.state], self._last_move()
        by = (agent or given) if isinstance(given, str) else given
        if flow.done:
            name = flow._steps.actor(by)
            with flow._steps.journal as journal, journal.lock:
                flow._steps.take("conclusion", name)
        elif self._choose and (to := self._choose(flow.state, text)) is not None:
            flow.move(to, by=by)
        elif self._last_move() != before:
            return  # `choose` has moved it itself
        elif named := self._state_named_in(text):
            with suppress(ProtocolViolation):  # the refusal is in the log, and the speaker is asked again
                flow.move(named, by=by)
        elif len(flow.next_states) == 1:
            flow.move(flow.next_states[0], by=by)

    def _state_named_in(self, text: str) -> str | None:
        """ "Next: check the figures" is prose; only in capitals does it count with an unknown state."""
        found, table = _NEXT.fullmatch(text.strip().rpartition("\n")[2][:1000]), self._flow._rules.table
        if found is None or found[2] in table:
            return found[2] if found else None
        alike = (state for state in table if state.casefold() == found[2].casefold())
        return next(alike, found[2] if found[1] == "NEXT" and found[2].strip() else None)
