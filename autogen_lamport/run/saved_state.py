"""Keeps the whole state of a team or a lone agent in the log, for `resume=True`.

Each long list in it is stored by its changes, so the log stays linear.
"""

from __future__ import annotations

import copy
import marshal
import warnings
from collections.abc import Mapping
from typing import Any

import msgspec

from ..log.rebuilding import LIST, OUTLINE
from ..log.v1 import list_name
from ..protocol.errors import LogError
from ..protocol.lists import Growing, difference, of_its_type
from ..protocol.messages import Message
from ..protocol.records.base import Record
from ..protocol.values import SCALARS
from . import typed_values
from .host import Seat
from .journal import Journal

_DEEPEST_LIST = 40  # one below that is stored as part of what holds it
_DEPTH_OF_PARTS = 2  # such as the states of a team's members, most of which a turn leaves as they are
_RECENT_ENTRIES = 256
_REFUSE_CYCLES = msgspec.msgpack.Encoder().encode  # marshal would follow each path through them
Keys = tuple[Any, ...]


class Part(dict[str, Any]):
    """One that a later state may have as `Unchanged`."""


class Unchanged(Part):
    """A part of a state that is as it was when the state was last read."""


class _Cycle(Exception):
    """Leaves the mapping that holds itself in one piece."""


class _StateLists:
    def __init__(self, journal: Journal, owner: str) -> None:
        self._journal, self._owner = journal, owner
        self._interruptions = journal.interruptions
        self.logged: dict[str, list[object]] = {}  # each entry's fingerprint
        self.lost: list[str] = []
        self._dumps: dict[object, Message] = {}  # those that were made for a fingerprint
        self._stored: dict[object, Record] = {}  # messages pass from list to list, and small parts recur

    def take_as_logged(self, lists: dict[str, list[Message]]) -> None:
        self.logged |= {name: list(map(self._fingerprint, entries)) for name, entries in lists.items()}
        self._dumps.clear()

    def _fingerprint(self, entry: Any) -> object:
        """`==` would miss a new order of keys, True in the place of 1, and fields that a class leaves out."""
        try:
            _REFUSE_CYCLES(entry)
            return marshal.dumps(entry, 2)  # later versions depend on what is shared
        except Exception:  # it is not plain data
            dumped = typed_values.dump(entry, self.lost)
            self._dumps[fingerprint := typed_values.spelled_out(dumped)] = dumped
            return fingerprint

    def save(self, lists: dict[str, list[Message]], follows_on: bool, chat_id: str | None) -> None:
        """In one record, so that no crash can leave a part of it."""
        journal, changes = self._journal, {}
        if self._interruptions != journal.interruptions:  # the log may hold one save more than is known here
            self._interruptions, self.logged = journal.interruptions, {}
        record: dict[str, list[Any]] = {}
        for name, real in lists.items():
            logged = self.logged.get(name)
            known = (
                real.known if follows_on and type(real) is Growing and real.known == len(logged or ()) else 0
            )
            new = list(map(self._fingerprint, entries := real[known:]))
            if known and new:
                changes[name], record[name] = (known, new), [[0, known], *map(self._store, new, entries)]
            elif not known and new != logged:
                changes[name], record[name] = (0, new), self._pieces(logged or [], new, entries)
        self._dumps.clear()
        if record:
            journal.append(journal.draft_in(chat_id, "saved_state", {"owner": self._owner, "lists": record}))
        for name, (known, new) in changes.items():
            self.logged.setdefault(name, [])[known:] = new

    def _pieces(self, logged: list[object], new: list[object], entries: list[Message]) -> list[Any]:
        pieces: list[Any] = []
        at = 0
        for piece in difference(logged, new):
            pieces.append(
                [piece.start, piece.stop] if type(piece) is slice else self._store(piece, entries[at])
            )
            at += piece.stop - piece.start if type(piece) is slice else 1
        return pieces

    def _store(self, fingerprint: object, entry: Message) -> Record:
        if (stored := self._stored.pop(fingerprint, None)) is None:
            stored = self._journal.store(self._dumps.get(fingerprint) or typed_values.dump(entry, self.lost))
        self._stored[fingerprint] = stored
        if len(self._stored) > _RECENT_ENTRIES:
            del self._stored[next(iter(self._stored))]
        return stored


class SavedState:
    """The seat holds it, and so is given to each method that needs that."""

    def __init__(self, seat: Seat) -> None:
        self._name, self._recorder = seat.name, seat.host.recorder
        self._lists = _StateLists(seat.host.journal, seat.name)
        self._works = True
        self._has_warned = False
        # A list's name in the log is a number, since the keys that lead to it are the user's text.
        self._numbers: dict[Keys, int] = {}
        self._parts: dict[Keys, Record] = {}  # how the outline refers to each that the log holds
        self._first_state: Any = None
        self.start_over()

    def start_over(self) -> None:
        """The next use goes on from what the log holds."""
        resumption = self._recorder.resumption
        self.is_outdated = False  # by a replayed resume. Until it is used, a new object may take its state.
        self._follows_on = False  # whether the log holds the state as it was last read
        self._lists.take_as_logged(self._take_up(resumption.take_state(self._name) if resumption else {}))

    def go_back_to(self, stored: dict[str, list[Message]]) -> None:
        """An earlier state of the log takes the place of the one that is yet to be restored."""
        self._numbers.clear()
        self._take_up(stored)

    def mark_as_replaced(self) -> None:
        """The next save is logged even if it is equal to the last, since it ends a turn that was cut off."""
        self._lists.logged.pop(OUTLINE, None)

    def _take_up(self, stored: dict[str, list[Message]]) -> dict[str, list[Message]]:
        try:
            lists = {key: list(map(typed_values.load, history)) for key, history in stored.items()}
            outline = lists.get(OUTLINE)
            self.to_restore = self._joined(outline[0]["content"], (), lists) if outline else self._first_state
        except (LookupError, TypeError, ValueError) as error:
            is_unknown = isinstance(error, typed_values.NotLoaded)
            why = f"its class {error} is not imported" if is_unknown else repr(error)
            raise LogError(f"cannot restore the state of {self._name}: {why}") from error
        return lists

    async def restore(self, seat: Any) -> None:
        state, self.to_restore = self.to_restore, None
        if state is not None:
            try:
                await seat.host.load_state(seat, state)
            except (ValueError, LookupError) as error:
                self.to_restore = state  # or the next run would start afresh, and save that over it
                if not self._recorder.journal.masks.redacts:
                    raise LogError(
                        f"cannot restore the state of {self._name} ({type(error).__name__}: {error}): "
                        "give an agent of another kind another name, or call reset() to start afresh"
                    ) from error
                raise LogError(
                    f"cannot restore the state of {self._name}: redact changed a part that it needs, "
                    f"such as a date, a name or a type ({type(error).__name__})"
                ) from error
        elif self._first_state is None and self._recorder.outcomes.passes_resumes:
            self._first_state = {}  # for a crash before anything was saved
            self._first_state = copy.deepcopy(await self._state(seat))

    async def _state(self, seat: Any, in_mid_chat: bool = False) -> Any:
        self._follows_on = False
        try:
            return await seat.host.read_state(seat, in_mid_chat)
        except Exception as error:
            self._works = False
            text = f"{self._name}.save_state() raised {error!r}, so resume=True cannot restore it"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
            return None

    async def save(self, seat: Seat, in_mid_chat: bool, chat_id: str | None) -> None:
        recorder, follows_on = self._recorder, self._follows_on
        is_needed = recorder.can_be_resumed or (recorder.outcomes.is_live and not in_mid_chat)
        if not (self._works and is_needed and recorder.journal.usable):
            return
        state = await self._state(seat, in_mid_chat)
        if not self._works:
            return
        lists: dict[str, list[Message]] = {}
        self._parts = self._parts if follows_on else {}
        outline = self._parted(state, (), lists)
        with recorder.journal as journal, journal.lock:
            if journal.usable:
                self._lists.save(lists | {OUTLINE: [{"content": outline}]}, follows_on, chat_id)
                self._follows_on = True
        if self._lists.lost and not self._has_warned:
            self._has_warned = True
            text = (
                f"the state of {self._name} holds a {self._lists.lost[0]}, of which resume=True can "
                "restore only what `str` says: save JSON values, pydantic models or dataclasses instead"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        self._lists.lost.clear()

    def _parted(self, state: Any, keys: Keys, lists: dict[str, list[Message]], around: Keys = ()) -> Any:
        if (kind := type(state)) is Unchanged and keys in self._parts:
            return self._parts[keys]
        if isinstance(state, list):
            is_apart = kind is Growing or (state and set(map(type, state)) == {dict})
            return self._apart(state, keys, lists) if is_apart else state
        if (depth := len(keys)) >= _DEEPEST_LIST or not isinstance(state, (dict, Mapping)):
            return state
        if id(state) in around:
            raise _Cycle(state)
        parted, around = {**state}, (*around, id(state))
        try:
            for key, part in parted.items():
                if type(part) not in SCALARS:
                    parted[key] = self._parted(part, (*keys, key), lists, around)
        except _Cycle as cycle:
            if cycle.args[0] is not state:
                raise
            return self._apart([{"content": state}], keys, lists) | {"cyclic": True}
        parted = parted if kind is dict else of_its_type(state, parted)
        if LIST in parted:
            parted = {LIST: None, "escaped": parted}
        if depth == _DEPTH_OF_PARTS:
            parted = self._apart([{"content": parted}], keys, lists) | {"whole": True}
        if isinstance(state, Part):
            self._parts[keys] = parted
        return parted

    def _apart(self, entries: list[Message], keys: Keys, lists: dict[str, list[Message]]) -> Record:
        if keys not in self._numbers:
            self._numbers[keys] = max(self._numbers.values(), default=0) + 1
        lists[str(self._numbers[keys])] = entries
        return {LIST: self._numbers[keys]}

    def _joined(self, outline: Any, keys: Keys, lists: dict[str, list[Message]]) -> Any:
        if not isinstance(outline, dict) or (len(keys) >= _DEEPEST_LIST and outline.keys() != {LIST}):
            return outline
        name = outline.get(LIST)
        if isinstance(name, int):
            self._numbers[keys] = name
        if name is not None and "cyclic" in outline:
            return lists[str(name)][0]["content"]
        if name is not None and "whole" in outline:
            return self._joined(lists[str(name)][0]["content"], keys, lists)
        if name is not None:  # format 1 may name a list by its keys
            return lists.get(list_name(str(name)), [])
        parts = outline["escaped"] if LIST in outline else outline
        joined = {key: self._joined(part, (*keys, key), lists) for key, part in parts.items()}
        return of_its_type(parts, joined)
