"""One list of messages, judged as a provider judges a request: each result must directly follow its call.

Saved histories, model requests and `repair` all go by this.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field
from typing import NamedTuple

from ..findings import REJECTION
from ..messages import NO_TOOLS, CallKey, ToolParts
from ..providers import ANY, Provider


class Outline(NamedTuple):
    """All that these rules see of a message. With results, any role but "tool" says more after them."""

    role: str
    parts: ToolParts = NO_TOOLS


UNKNOWN = Outline("unknown")  # which may have made any call
_PLAIN = {role: Outline(role) for role in ("system", "user", "assistant")}
_ROLES: dict[object, str] = {"system": "system", "developer": "system", "assistant": "assistant"}


def outline(role: object, parts: ToolParts) -> Outline:
    if parts.calls:
        return Outline("assistant", parts)
    if parts.results:
        return Outline("tool" if role in ("tool", "function") else "user", parts)
    return _PLAIN[_ROLES.get(role, "user") if isinstance(role, str) else "user"]


@dataclass(eq=False, slots=True)
class Turn:
    """Calls that are made together. `end` is the place of the last message that holds one."""

    end: int
    calls: list[Part] = field(default_factory=list)
    first_result: int | None = None  # its place


@dataclass(eq=False, slots=True)
class Part:
    """A call, or a result. The `turn` of a result is the one among whose results it stands."""

    at: int
    key: CallKey
    turn: Turn | None
    tool: str = ""
    partner: Part | None = None


class Fault(NamedTuple):
    """`text` has `{0}` and `{1}` for the `places`, and `{call}` and `{tool}`. Any `rejection` ends it."""

    kind: str
    part: Part
    text: str
    places: tuple[int, ...]
    rejection: str

    @property
    def code(self) -> str:
        return _CODES.get(self.kind, "provider-rule")

    def is_pending_in(self, history: Sized) -> bool:
        """A history may end in a call. That is only a fault of one that is sent so."""
        return self.kind == "unanswered" and self.part.at == len(history) - 1

    def describe(self, name_of: Callable[[int], str]) -> str:
        text = self.text.format(*map(name_of, self.places), call=self.part.key, tool=self.part.tool)
        return f"{text}; {self.rejection}" if self.rejection else text


_CODES = {
    "orphan": "orphan-tool-result",
    "duplicate": "duplicate-tool-result",
    "unanswered": "unanswered-tool-call",
    "ambiguous": "ambiguous-tool-call-id",
}


class Pairing:
    """A message's place is any number. Several outlines may share one."""

    def __init__(self, provider: Provider = ANY, from_the_start: bool = True) -> None:
        self.calls: list[Part] = []
        self.results: list[Part] = []
        self.faults: list[Fault] = []
        self._provider = provider
        self._open: list[Part] = []
        self._turn: Turn | None = None  # until a message that is neither its call nor a result
        self._answered: dict[CallKey, Part] = {}
        self._given_up: dict[CallKey, Part] = {}
        self._first_use: dict[CallKey, Part] = {}
        self._user_has_spoken = not from_the_start
        self._follows_unknown = False

    def add(self, at: int, message: Outline) -> None:
        role, (calls, results) = message
        provider = self._provider
        if provider.sends_no_calls and role == "assistant":
            self._open.clear()  # the model has spoken since, so its server does not wait for them
            calls = calls if provider.holds_earlier_calls else ()
        for key in results:
            self._answer(Part(at, key, self._turn))
        turn = self._turn
        joins = calls and turn and provider.joins_call_messages and turn.first_result is None
        if role != "tool" and not joins:
            self._turn = None
            if provider.results_follow_at_once:
                self._give_up("{1} came first", at)
                self._answered.clear()
        for key, tool in calls:
            self._turn = self._turn or Turn(at)
            self._turn.end = at
            self._call(Part(at, key, self._turn, tool), self._turn)
        self._user_has_spoken |= role in ("user", "tool")
        self._follows_unknown = message is UNKNOWN or (self._follows_unknown and role == "tool")

    def end(self) -> None:
        self._give_up("the history ends")

    def _call(self, call: Part, turn: Turn) -> None:
        provider, key, at = self._provider, call.key, call.at
        if provider.user_speaks_first and not (self._user_has_spoken or self.calls):
            self._own_fault("calls-first", call, "{0} makes {call} before any user has spoken", at)
        first = self._first_use.setdefault(key, call)
        if key.legacy or (provider.pairs_by_name and key.id == call.tool):
            pass
        elif key.id and any(other.key == key for other in turn.calls):
            text = "{0} makes {call} to {tool} with the ID of another open call"
            self._fault("ambiguous", call, text, at, may=True)
        elif not provider.takes_id(key.id):
            text = "{0} makes {call}, but an ID must be " + provider.id_rule
            self._own_fault("bad-id", call, text, at, may=provider.some_models_take_any_id)
        elif not key.id:
            text = "{0} calls {tool} with no ID; results are paired by position"
            self.faults.append(Fault("ambiguous", call, text, (at,), ""))
        elif provider.never_reuses_ids and first is not call:
            self._own_fault(
                "bad-id", call, "{0} makes {call} with an ID that {1} has used", at, first.at, may=True
            )
        self._answered.pop(key, None)
        for parts in (turn.calls, self._open, self.calls):
            parts.append(call)

    def _answer(self, result: Part) -> None:
        provider, key, at = self._provider, result.key, result.at
        self.results.append(result)
        matches = [call for call in self._open if call.key == key] or [
            call for call in self._open if not (key.legacy or call.key.legacy or (key.id and call.key.id))
        ]
        if matches:
            self._pair(matches[0], result)
        elif earlier := self._answered.get(key):
            text, may = "{0} answers {call} again, after {1}", not provider.results_follow_at_once
            self._fault("duplicate", result, text, at, earlier.at, may=may)
        elif call := self._given_up.pop(key, None):
            text = "{0} answers {call} of {1}, but other content stands between them"
            self._fault("orphan", result, text, at, call.at)
        elif provider.holds_earlier_calls or self._follows_unknown:
            self._answered[key] = result.partner = result
        elif provider.sends_no_calls:
            text = "{0} answers {call}, but this client sends no calls, and has no previous response"
            self._fault("orphan", result, text, at)
        else:
            self._fault("orphan", result, "{0} answers {call}, but no such call is open before it", at)
        if self._turn and self._turn.first_result is None:
            self._turn.first_result = at

    def _pair(self, call: Part, result: Part) -> None:
        self._open.remove(call)
        call.partner, result.partner, self._answered[result.key] = result, call, result
        if call.key.id and not result.key.id:
            text = "{0} answers {call} of {1} without giving its ID"
            self._fault("ambiguous", call, text, result.at, call.at, may=True)
        first = call.turn.first_result if call.turn else None
        if self._provider.results_share_a_message and first is not None and first != result.at:
            text = "{0} answers {call}, but all results of one turn must be in {1}"
            self._own_fault("split", result, text, result.at, first)

    def _give_up(self, why: str, *at: int) -> None:
        for call in self._open:
            self._given_up[call.key] = call
            self._fault("unanswered", call, "{call} in {0} has no result: " + why, call.at, *at)
        self._open.clear()

    def _fault(self, kind: str, part: Part, text: str, *places: int, may: bool = False) -> None:
        """No provider is known to pair a legacy `function_call`."""
        rejection = "" if part.key.legacy else f"providers {'may ' if may else ''}answer {REJECTION}"
        self.faults.append(Fault(kind, part, text, places, rejection))

    def _own_fault(self, kind: str, part: Part, text: str, *places: int, may: bool = False) -> None:
        rejection = f"{self._provider.name} {'may answer' if may else 'answers'} {REJECTION}"
        self.faults.append(Fault(kind, part, text, places, rejection))


def paired(messages: Iterable[Outline], provider: Provider = ANY) -> Pairing:
    pairing = Pairing(provider)
    for at, message in enumerate(messages):
        pairing.add(at, message)
    pairing.end()
    return pairing
