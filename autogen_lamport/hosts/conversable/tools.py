"""Tool runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.values import describe, safe_name
from ...run.nearby import warn_once
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from . import handoffs
from .closing import CANCELLED
from .host import history_of
from .member import Member, member_of
from .reach import agents_held_by
from .session import Session


class ToolRun(Job):
    kind = "tool"
    session: Session

    def __init__(self, member: Member, /, func_call: Any, *_: Any, call_id: Any = None, **__: Any) -> None:
        super().__init__(member)
        self.agent = member.agent
        self._call = func_call if isinstance(func_call, Mapping) else {}
        self.tool = safe_name(self._call.get("name", ""))
        self.call_id = call_id or self._find_id()
        self._context = handoffs.context_of(self.agent)

    def _find_id(self) -> Any:
        """0.2 does not pass the ID on, so it is looked up in the message being answered."""
        turn = self.scope.turn
        messages = turn and (turn.messages or history_of(self.agent, turn.sender))
        last = messages[-1] if isinstance(messages, list) and messages else None
        made = last.get("tool_calls") if isinstance(last, Mapping) else None
        calls = [call for call in made if isinstance(call, Mapping)] if isinstance(made, list) else []
        identical = [call for call in calls if call.get("function") is self._call]
        found = identical or [call for call in calls if same(call.get("function"), self._call)]
        return found[0].get("id") if found else None

    def request(self) -> Record:
        fields = {
            "tool": self.tool,
            **self.asking(self._call.get("arguments")),
        }
        if self.tool not in self.agent._function_map:
            fields["unregistered"] = True
        return fields | {"call_id": safe_name(self.call_id)} if self.call_id else fields

    def outcome(self, value: Any) -> Outcome:
        succeeded, returned = value if isinstance(value, tuple) and len(value) == 2 else (True, value)
        content = returned.get("content") if isinstance(returned, Mapping) else returned
        fields: Record = {} if succeeded else {"failed": True}
        if not succeeded and self.tool not in self.agent._function_map:
            fields["missing"] = self.tool
        self._content, self._changed = content, handoffs.describe(self.agent, self._context, content)
        return Outcome({"content": self._as_text(content), **self._changed}, fields)

    def effects(self, value: Any) -> Message:
        return {} if value is None else handoffs.effects(self._content, self._changed, self.with_types)

    def succeeded(self, work: Work) -> None:
        target = handoffs.unstorable_target(self._changed)
        if target and not handoffs.transfer_target(self.agent, self.tool):
            text = (
                f"{self.tool} returned a {target}, which a log cannot hold: a replay will need run_tools=True"
            )
            warn_once(self.session.recorder, text)

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        exact = self.exactly(outcome, {})
        if "content" in exact and not same(self._as_text(exact["content"]), outcome.body.get("content")):
            del exact["content"]  # such as a defaultdict, whose text names its factory
        try:
            content = handoffs.apply(self.agent, self.tool, outcome, exact)
            return self._returned(not outcome.fields.get("failed"), content)
        except handoffs.CannotRebuild as error:
            if not self.served:  # in a resumed run the text alone must do
                return self._returned(True, outcome.body.get("content"))
            raise self.session.director.give_up(work, str(error)) from None

    def earlier_outcome(self) -> Outcome | None:
        resumption = self.session.recorder.resumption
        if resumption is None:
            return None
        call_id = safe_name(self.call_id) if self.call_id else None
        call = resumption.tools.find(
            self.actor.name, self.tool, self.as_stored(self._call.get("arguments")), call_id
        )
        if call is None or not (
            call in resumption.tools.interrupted or self._was_asked_before(resumption.last_seq)
        ):
            return None
        return resumption.tools.outcome_for(call)

    def _was_asked_before(self, seq: int) -> bool:
        """A model may make the same call, under the same ID, anew."""
        calls = [call for calls in self.session.journal.rules.tool_calls.open.values() for call in calls]
        return not any(
            call.made.clock and call.made.seq > seq and call.key.id == self.call_id for call in calls
        )

    def meet_inner_agents(self, names: dict[str, str]) -> None:
        roster = self.session.recorder.roster
        held = agents_held_by(self.agent._function_map.get(self.tool))
        for name, own in names.items():
            agent = next((agent for agent in held if agent.name == own and not member_of(agent)), None)
            if agent is not None and roster.is_free(name) and roster.find(agent) is None:
                roster.bind(agent, name, own)
        for agent in held:
            if roster.find(agent) in names:
                self.session.adopt(agent)

    def _as_text(self, content: Any) -> Any:
        """Classic returns the tool's own object, and makes text of it later, in one of two ways."""
        if in_a_pattern := getattr(self.agent, "_normalize_tool_content", None):
            return in_a_pattern(content)
        return content if content is None or isinstance(content, (str, list)) else describe(content)

    def cancelled(self) -> Any:
        self.note_in_turn(None)
        return self._returned(False, CANCELLED)

    def _returned(self, succeeded: bool, content: Any) -> tuple[bool, Record]:
        return succeeded, {"name": self._call.get("name", ""), "role": "function", "content": content}


def execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return ToolRun(member, *args, **kwargs).perform(lambda: original(*args, **kwargs))


async def a_execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return await ToolRun(member, *args, **kwargs).a_perform(lambda: original(*args, **kwargs))
