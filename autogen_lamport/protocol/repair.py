"""Makes one list of messages acceptable to a provider, changing as little as it can."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

from .messages import CallKey, Message, tool_parts
from .providers import Provider
from .rules.pairing import Fault, Pairing, Part, Turn, outline
from .shapes.base import Block, Shape, Unsupported
from .shapes.objects import like, outwardly

UNKNOWN = "The outcome of this call is unknown: no result was recorded. It may or may not have been run."
_OPENING = "(The conversation so far is not shown.)"
_ID_LENGTH = 9  # which every provider takes


class Repair(NamedTuple):
    """`replacements` has what stands in the place of each message that is not simply kept."""

    replacements: dict[int, list[Any]]
    changes: list[str]

    def applied_to(self, messages: Sequence[Any]) -> list[Any]:
        return [new for at, old in enumerate(messages) for new in self.replacements.get(at, [old])]


def faults_in(messages: Sequence[Any], shape: Shape, provider: Provider) -> list[Fault]:
    threads = _threads(messages, shape).values()
    return [fault for thread in threads for fault in _paired(thread.items(), shape, provider).faults]


def repair_of(messages: Sequence[Any], shape: Shape, provider: Provider, of_chat: str = "") -> Repair:
    """A message that needs no change stays the very object that it was."""
    repair = Repair({}, [])
    for thread in _threads(messages, shape).values():
        mending = _Mending(thread, shape, provider, of_chat)
        for at, new in mending.replacements().items():
            if len(new) != 1 or new[0] is not thread[at]:
                given = messages[at]
                repair.replacements[at] = [given if each is thread[at] else like(each, given) for each in new]
        repair.changes.extend(text for _, text in sorted(mending.changes))
    return repair


def _threads(messages: Sequence[Any], shape: Shape) -> dict[str, dict[int, Message]]:
    threads: defaultdict[str, dict[int, Message]] = defaultdict(dict)
    for at, message in enumerate(map(outwardly, messages)):
        if isinstance(message, dict):
            threads[shape.thread_of(message)][at] = message
    return threads


def _paired(messages: Iterable[tuple[int, Message]], shape: Shape, provider: Provider) -> Pairing:
    pairing = Pairing(provider)
    for at, message in messages:
        for said in shape.to_chat(message):
            pairing.add(at, outline(said.get("role"), tool_parts(said)))
    pairing.end()
    return pairing


class _Mending:
    """A turn that has any fault gets all its results anew, directly after its calls."""

    def __init__(self, messages: dict[int, Message], shape: Shape, provider: Provider, of_chat: str) -> None:
        self.changes: list[tuple[int, str]] = []
        self._messages, self._shape, self._provider, self._of_chat = messages, shape, provider, of_chat
        self._pairing = _paired(messages.items(), shape, provider)
        self._out: dict[int, list[Message]] = {}
        self._blocks: dict[Part, Block] = {}
        self._turns: dict[Turn, None] = {}  # those to mend

    def replacements(self) -> dict[int, list[Message]]:
        if not self._pairing.faults:
            return {}
        self._out = {at: [message] for at, message in self._messages.items()}
        self._find_blocks()
        strays = [result for result in self._pairing.results if result.partner is None]
        self._bring_back(strays)
        for fault in self._pairing.faults:
            self._heed(fault)
        self._rewrite([stray for stray in strays if stray.partner is None])
        self._let_a_user_begin()
        self._join_neighbours()
        return self._out

    def _name(self, at: int) -> str:
        return f"message {at + 1}{self._of_chat}"

    def _changed(self, at: int, text: str) -> None:
        self.changes.append((at, f"{self._name(at)}: {text}"))

    def _find_blocks(self) -> None:
        pairing, shape = self._pairing, self._shape
        for parts, find in ((pairing.calls, shape.calls_in), (pairing.results, shape.results_in)):
            blocks = [
                block for at in dict.fromkeys(part.at for part in parts) for block in find(self._messages[at])
            ]
            if len(blocks) != len(parts):
                raise Unsupported(f"its calls and results are not all in {shape.name}'s shape")
            self._blocks.update(zip(parts, blocks, strict=True))
        if both := {call.at for call in pairing.calls} & {result.at for result in pairing.results}:
            raise Unsupported(
                f"{self._name(min(both))} holds both a call and a result: make two messages of it"
            )

    def _bring_back(self, strays: list[Part]) -> None:
        """IDs get reused, so a result is only given to a call that it surely answers."""
        calls: defaultdict[CallKey, list[Part]] = defaultdict(list)
        for call in self._pairing.calls:
            calls[call.key].append(call)
        for result in strays:
            same = calls[result.key]
            earlier = [call for call in same if call.at < result.at]
            latest = [call for call in earlier if call.turn is earlier[-1].turn]
            found = next((call for call in latest if call.partner is None), None)
            if same and (result.key.legacy or result.key.id in ("", same[0].tool)):  # it has no ID of its own
                found = None if found and self._model_speaks_between(found, result) else found
            elif not earlier and len(same) == 1 and same[0].partner is None:
                found = same[0]
            if found:
                found.partner, result.partner = result, found
                self._changed(
                    result.at, f"moved the result of {found.key} to its call in {self._name(found.at)}"
                )

    def _model_speaks_between(self, call: Part, result: Part) -> bool:
        between = (self._messages.get(at) for at in range(call.at + 1, result.at))
        said = (each for message in between if message for each in self._shape.to_chat(message))
        return any(each.get("role") == "assistant" or tool_parts(each).calls for each in said)

    def _heed(self, fault: Fault) -> None:
        part = fault.part
        if fault.kind == "calls-first":
            return
        for turn in (part.turn, part.partner and part.partner.turn):
            if turn:
                self._turns[turn] = None
        if fault.kind == "split":
            self._changed(part.at, f"moved the result of {part.key} in with the others of its turn")
        elif fault.kind in ("ambiguous", "bad-id"):
            self._give_id(part, keeps_its_own=len(fault.places) > 1 and fault.kind == "ambiguous")

    def _give_id(self, call: Part, keeps_its_own: bool) -> None:
        """The same in each later request, so that a provider's cache still fits."""
        shape, old = self._shape, self._blocks[call]
        if keeps_its_own and call.partner:
            if shape.with_id(old, call.key.id) == old:
                self._blocks[call.partner] = shape.with_id(self._blocks[call.partner], call.key.id)
                self._changed(call.partner.at, f"gave a result the ID of {call.key}")
            return
        taken = {part.key.id for part in self._pairing.calls}
        new = f"{call.at}:{call.turn and call.turn.calls.index(call)}:{call.key.id}"
        while (new := sha256(new.encode()).hexdigest()[:_ID_LENGTH]) in taken:
            pass
        for part in filter(None, (call, call.partner)):
            self._blocks[part] = shape.with_id(self._blocks[part], new)
        self._out[call.at] = [_swapped(self._out[call.at][0], old, self._blocks[call])]
        self._changed(call.at, f'gave {call.key} and its result the ID "{new}"')

    def _rewrite(self, strays: list[Part]) -> None:
        shape, messages = self._shape, self._messages
        holders: defaultdict[int, list[Part]] = defaultdict(list)
        for result in self._pairing.results:
            holders[result.at].append(result)
        # A message gives up all its results or none.
        for at in self._emptied(strays):
            self._turns |= {
                each.partner.turn: None for each in holders[at] if each.partner and each.partner.turn
            }
        for at in self._emptied(strays):
            self._out[at] = shape.with_results(messages[at], [], {})
        following = dict(pairwise(messages))
        for turn in self._turns:
            home = self._home_of(turn, following.get(turn.end), holders)
            if home is not None:
                self._out[home] = []
            answers = shape.with_results(
                None if home is None else messages[home], self._results_of(turn), messages[turn.end]
            )
            self._out[turn.end] += answers
        self._keep_as_text(strays)

    def _emptied(self, strays: list[Part]) -> set[int]:
        leaving = (call.partner for turn in self._turns for call in turn.calls if call.partner)
        return {result.at for result in (*leaving, *strays)}

    def _home_of(self, turn: Turn, following: int | None, holders: dict[int, list[Part]]) -> int | None:
        """The message that is to hold the turn's results, with its name and whatever else it has."""
        homes = sorted({call.partner.at for call in turn.calls if call.partner})
        if following in homes:
            return following
        whole = (at for at in homes if all(each.partner in turn.calls for each in holders[at]))
        return next((at for at in whole if not self._out[at]), None)

    def _results_of(self, turn: Turn) -> list[Block]:
        """In their calls' order, which a provider that has no IDs goes by."""
        results = []
        for call in turn.calls:
            if call.partner:
                results.append(self._blocks[call.partner])
            else:
                results.append(self._shape.result_for(self._blocks[call], UNKNOWN))
                self._changed(call.at, f"gave {call.key} a result which says that its outcome is unknown")
        return results

    def _keep_as_text(self, strays: list[Part]) -> None:
        """A second result that says something else is no mere duplicate."""
        said: defaultdict[CallKey, list[Message]] = defaultdict(list)
        for result in self._pairing.results:
            if result.partner:
                said[result.key].append(self._shape.as_text(self._blocks[result], "", {}))
        texts: defaultdict[int, list[Message]] = defaultdict(list)
        for stray in strays:
            block, holder = self._blocks[stray], self._messages[stray.at]
            if (text := self._shape.as_text(block, "", {})) in said[stray.key]:
                self._changed(stray.at, f"removed a duplicate result of {stray.key}")
                continue
            why = "is a second one" if said[stray.key] else "has no call"
            said[stray.key].append(text)
            texts[stray.at].append(
                self._shape.as_text(block, f"A tool gave this result, to {stray.key}:", holder)
            )
            self._changed(stray.at, f"made plain text of the result of {stray.key}, which {why}")
        for at, plain in texts.items():
            self._out[at] = [*plain, *self._out[at]]

    def _listed(self) -> list[tuple[int, Message]]:
        return [(at, message) for at, messages in self._out.items() for message in messages]

    def _let_a_user_begin(self) -> None:
        listed = self._listed()
        for fault in _paired(enumerate(each for _, each in listed), self._shape, self._provider).faults:
            if fault.kind == "calls-first":
                at = listed[fault.part.at][0]
                self._out[at].insert(0, self._shape.from_a_user(_OPENING))
                self._changed(
                    at, f"put a short user message before it, which {self._provider.name} insists on"
                )

    def _join_neighbours(self) -> None:
        were_neighbours = set(pairwise(map(id, self._messages.values())))
        listed, self._out = self._listed(), {at: [] for at in self._out}
        home, previous = -1, None
        for at, message in listed:
            is_new_pair = previous is not None and (id(previous), id(message)) not in were_neighbours
            if is_new_pair and (both := self._shape.joined(self._out[home][-1], message)):
                self._out[home][-1] = both
            else:
                self._out[home := at].append(message)
            previous = message


def _swapped(message: Message, old: Block, new: Block) -> Message:
    if message is old:
        return new
    for key, value in message.items():
        if value is old:
            return message | {key: new}
        if isinstance(value, (list, tuple)) and any(item is old for item in value):
            index = next(index for index, item in enumerate(value) if item is old)
            return message | {key: [*value[:index], new, *value[index + 1 :]]}
    return message
