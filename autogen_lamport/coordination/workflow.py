"""`Workflow`: states, and the moves between them that are allowed."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..protocol.diagram_text import mermaid_text
from ..protocol.errors import LamportError
from ..protocol.records.base import listed
from ..protocol.rules.steps import Breach
from ..protocol.rules.workflows import WorkflowRules
from ..run.run import Run
from .speakers import SpeakerSelection
from .steps import NO_BODY, Steps, stored

State = str | enum.Enum
Table = dict[str, dict[str, list[str] | None]]


class Workflow:
    """A state machine in a run's log. With `resume=True` it is where it was.

    Args:
        start: The first state. States are strings, or the members of an Enum.
        transitions: The states that each may move to. One that moves nowhere is final.
        movers: Who may move it into a state, or along one `(from, to)` pair. By default anybody.
    """

    def __init__(
        self,
        run: Run,
        name: str,
        *,
        start: State,
        transitions: Mapping[Any, Any],
        movers: Mapping[Any, Any] | None = None,
    ) -> None:
        self._steps = Steps(run, name)
        self.name = self._steps.piece
        self._driver: SpeakerSelection | None = None
        self._states: dict[str, State] = {}  # as the user gave them
        self._start = self._learn(start)
        table = self._table(transitions)
        self._restrict(table, {} if movers is None else movers)
        self._steps.define("workflow", start=self._start, table=table)

    def __repr__(self) -> str:
        return f"<Workflow {self.name}: {self._rules.state}>"

    @property
    def _rules(self) -> WorkflowRules:
        return self._steps.pieces.workflows[self.name]

    @property
    def state(self) -> Any:
        return self._states[self._rules.state]

    @property
    def next_states(self) -> list[Any]:
        return [self._states[name] for name in self._rules.table[self._rules.state]]

    @property
    def done(self) -> bool:
        """Whether it is in a final state."""
        return not self.next_states

    def move(self, to: State, *, by: Any, reason: str | None = None) -> None:
        """Raises `ProtocolViolation`, and changes nothing, if the table does not allow it."""
        steps = self._steps
        target, body = steps.label(to, "a state"), NO_BODY if reason is None else stored(reason, "a reason")
        if target not in self._rules.table:  # no label, but perhaps a model's words, which a refusal quotes
            target = steps.journal.masks.clean(target)
        agent = steps.actor(by)
        with steps.journal as journal, journal.lock:
            if self._driver and self._driver.would_skip_a_turn():
                text = f'{agent} cannot move "{self.name}" to {target}: '
                text += f"the speaker of {self._rules.state} has had no turn"
                steps.refuse(
                    Breach("illegal-transition", text, senseless=True), {"kind": "move", "agent": agent}
                )
            steps.take("move", agent, body, was=self._rules.state, to=target)
            steps.forget_value(self._rules.last)

    def speaker_selection(
        self, speakers: Mapping[Any, Any], *, choose: Callable[[Any, str], State | None] | None = None
    ) -> Callable[..., Any]:
        """For a `GroupChat`'s `speaker_selection_method`, or a `SelectorGroupChat`'s `selector_func`.

        Each state's speaker has its turn, and the workflow then moves on in that speaker's name.

        Args:
            speakers: The agent, or its name, for each state that is not final. None ends the chat there.
            choose: Gives the next state from the state and the speaker's text. Without it, or given None,
                that is what a last line `NEXT: state` names or, failing that, the only next state.
        """
        self._driver = SpeakerSelection(self, speakers, choose)
        return self._driver

    def mermaid(self) -> str:
        """A state diagram, with who may make each move, and the current state in bold."""
        table = self._rules.table
        ids = {state: f"S{number}" for number, state in enumerate(table)}
        lines = [f'state "{mermaid_text(state)}" as {short}' for state, short in ids.items()]
        lines.append(f"[*] --> {ids[self._start]}")
        for state, onward in table.items():
            for to, movers in onward.items():
                lines.append(
                    f"{ids[state]} --> {ids[to]}{f': {mermaid_text(listed(movers))}' if movers else ''}"
                )
            lines += [] if onward else [f"{ids[state]} --> [*]"]
        lines += [
            "classDef current font-weight:bold,stroke-width:3px",
            f"class {ids[self._rules.state]} current",
        ]
        return "stateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines)

    def _learn(self, state: State) -> str:
        name = self._steps.label(state, "a state")
        known = self._states.setdefault(name, state)
        if isinstance(state, enum.Enum):
            if isinstance(known, enum.Enum) and known is not state:
                raise self._invalid(f'{known} and {state} would both be "{name}"')
            self._states[name] = state
        return name

    def _table(self, transitions: Mapping[Any, Any]) -> Table:
        if not isinstance(transitions, Mapping) or not transitions:
            raise self._invalid("`transitions` must map each state to those that may follow it")
        given: Table = {}
        for state, onward in transitions.items():
            many = isinstance(onward, Iterable) and not isinstance(onward, (str, enum.Enum))
            targets = [self._learn(target) for target in (onward if many else [onward])]
            # A set has another order in each process.
            given[self._learn(state)] = dict.fromkeys(
                sorted(targets) if isinstance(onward, (set, frozenset)) else targets
            )
        if self._start not in given:
            raise self._invalid(f'its start "{self._start}" has no transitions (these have: {listed(given)})')
        reached = [self._start]
        for state in reached:
            reached += [to for to in given.get(state, ()) if to not in reached]
        if unreachable := [state for state in given if state not in reached]:
            raise self._invalid(f'no moves lead from "{self._start}" to {listed(unreachable)}')
        return {state: given.get(state, {}) for state in reached}

    def _restrict(self, table: Table, movers: Mapping[Any, Any]) -> None:
        if not isinstance(movers, Mapping):
            raise self._invalid("`movers` must map a state, or a (from, to) pair, to agents")
        # Pairs come last, so that they win over the rule for their target.
        for key, agents in sorted(movers.items(), key=lambda item: isinstance(item[0], tuple)):
            *origins, to = [
                self._steps.label(state, "a state")
                for state in (key if isinstance(key, tuple) and key else [key])
            ]
            rows = [table.get(state, {}) for state in origins or table]
            names = self._steps.mentions(agents)
            if len(origins) > 1 or not any(to in row for row in rows):
                raise self._invalid(f"`movers` names {key!r}, and no transition fits that")
            if not names:
                raise self._invalid(f"`movers` lets nobody make the move {key!r}")
            for row in rows:
                if to in row:
                    row[to] = names

    def _invalid(self, why: str) -> LamportError:
        return LamportError(f'the workflow "{self.name}" is not valid: {why}')
