"""Keeps a team's or a lone agent's `save_state()` in the log, for `resume=True`.

Each long list in it is stored as a history, that is by its changes, so the log stays linear.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from operator import methodcaller
from typing import Any

from ...log.v1 import list_name
from ...protocol.errors import LogError
from ...protocol.lists import of_its_type
from ...protocol.messages import Message
from ...run import typed_values
from ...run.journal import Journal
from ..shared.histories import Histories
from .dumps import Dumped, dumped
from .reading_state import StateReader
from .session import Member, member_of

_LIST = "$list"
_OUTLINE = ""  # the name of the list that holds all the rest
_DEEPEST_LIST = 40  # one below that is stored as part of what holds it
SAVING_FOR_THE_LOG = ContextVar("autogen_lamport_saving", default=False)
LOADING_FROM_THE_LOG = ContextVar("autogen_lamport_loading", default=False)
Keys = tuple[Any, ...]


class _Saved(dict[str, Any]):
    """A copy of an entry. `==` alone would miss a new order of keys, or True in the place of 1."""

    def __init__(self, copy: Message, real: Message) -> None:
        super().__init__(copy)
        self._text = _text_of(real)

    def __eq__(self, real: object) -> bool:
        return super().__eq__(real) is True and _text_of(real) == self._text

    __hash__ = None


def _text_of(entry: object) -> object:
    try:
        return repr(entry)
    except Exception:  # too deep, or a user's own `__repr__`: it counts as changed
        return object()


class _StateLists(Histories):
    def __init__(self, journal: Journal, owner: str) -> None:
        super().__init__(journal, owner)
        self.lost: list[str] = []

    def _forms_of(self, entry: Message) -> tuple[Any, Any]:
        stored = typed_values.dump(entry, self.lost)
        return stored, _Saved(typed_values.load(stored), entry)

    def _as_logged(self, entry: Message) -> Message:
        return _Saved(entry, entry)

    def save(self, lists: dict[str, list[Message]]) -> None:
        """In one record, so that no crash can leave a part of it."""
        found = {name: self._change(name, real, getattr(real, "known", 0)) for name, real in lists.items()}
        if changes := {name: change for name, change in found.items() if change}:
            journal = self._journal
            stored = {name: journal.store_pieces(pieces) for name, (pieces, _) in changes.items()}
            journal.append(journal.draft("saved_state", owner=self._owner, lists=stored))
            for name, (_, pieces) in changes.items():
                self._accept(name, pieces)


class StateKeeper:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._lists = _StateLists(member.session.journal, member.name)
        self._works = True
        self._has_warned = False
        # A list's name in the log is a number, since the keys that lead to it are the user's text.
        self._numbers: dict[Keys, int] = {}
        self._first_state: Any = None
        self.start_over()

    def start_over(self) -> None:
        """The next use goes on from what the log holds."""
        resumption = self._member.session.recorder.resumption
        self._reader = StateReader()
        stored = resumption.take_state(self._member.name) if resumption else {}
        try:
            lists = {key: list(map(typed_values.load, history)) for key, history in stored.items()}
            self.to_restore = (
                self._joined(lists[_OUTLINE][0]["content"], (), lists)
                if lists.get(_OUTLINE)
                else self._first_state
            )
        except (LookupError, TypeError, ValueError) as error:
            why = (
                f"its class {error} is not imported"
                if isinstance(error, typed_values.NotLoaded)
                else repr(error)
            )
            raise LogError(f"cannot restore the state of {self._member.name}: {why}") from error
        for key, history in stored.items():
            self._lists.assume(key, list(map(typed_values.load, history)))

    async def restore(self) -> None:
        """`attach` cannot await, so this waits for the first use."""
        state, self.to_restore = self.to_restore, None
        if state is not None:
            loading = LOADING_FROM_THE_LOG.set(True)
            try:
                await self._member.runner.load_state(state)
            except (ValueError, LookupError) as error:
                if not self._member.session.journal.masks.redacts:
                    raise
                raise LogError(
                    f"cannot restore the state of {self._member.name}: redact changed a part that it needs, "
                    f"such as a date, a name or a type ({type(error).__name__})"
                ) from error
            finally:
                LOADING_FROM_THE_LOG.reset(loading)
        elif self._first_state is None and self._member.session.director.passes_resumes:
            self._first_state = {}  # for a crash before anything was saved
            self._first_state = copy.deepcopy(await self._state())
            self._reader = StateReader()  # none of that is in the log

    async def _state(self) -> Any:
        saving = SAVING_FOR_THE_LOG.set(True)
        try:
            return await self._reader.read(self._member.runner)
        except Exception as error:
            self._works = False
            text = f"{self._member.name}.save_state() raised {error!r}, so resume=True cannot restore it"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
            return None
        finally:
            SAVING_FOR_THE_LOG.reset(saving)

    async def save(self, undelivered: Sequence[Any] = ()) -> None:
        session = self._member.session
        if not (
            self._works and session.is_open and (session.director.is_live or session.recorder.can_be_resumed)
        ):
            return
        state = await self._state()
        if not self._works:
            return
        for participant in state.get("agent_states", {}).values() if undelivered else ():
            if (buffer := participant.get("message_buffer")) is not None:
                held = {message.get("id") for message in buffer}
                buffer += [dumped(methodcaller("dump"), one) for one in undelivered if one.id not in held]
        lists: dict[str, list[Message]] = {}
        outline = self._parted(state, (), lists)
        with session.journal as journal, journal.lock:
            if journal.usable:
                self._lists.save(lists | {_OUTLINE: [{"content": outline}]})
        if self._lists.lost and not self._has_warned:
            self._has_warned = True
            text = (
                f"the state of {self._member.name} holds a {self._lists.lost[0]}, of which resume=True can "
                "restore only the text: have save_state() give JSON values, pydantic models or dataclasses"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        self._lists.lost.clear()

    def _parted(self, state: Any, keys: Keys, lists: dict[str, list[Message]]) -> Any:
        if isinstance(state, Mapping) and len(keys) < _DEEPEST_LIST:
            parted = {key: self._parted(part, (*keys, key), lists) for key, part in state.items()}
            parted = of_its_type(state, parted)
            return {_LIST: None, "escaped": parted} if _LIST in parted else parted
        if isinstance(state, list) and state and (type(state) is Dumped or set(map(type, state)) == {dict}):
            if keys not in self._numbers:
                self._numbers[keys] = max(self._numbers.values(), default=0) + 1
            lists[str(self._numbers[keys])] = state
            return {_LIST: self._numbers[keys]}
        return state

    def _joined(self, outline: Any, keys: Keys, lists: dict[str, list[Message]]) -> Any:
        if not isinstance(outline, dict) or (len(keys) >= _DEEPEST_LIST and outline.keys() != {_LIST}):
            return outline
        name = outline.get(_LIST)
        if isinstance(name, int):
            self._numbers[keys] = name
        if name is not None:  # format 1 may name a list by its keys
            return lists.get(list_name(str(name)), [])
        parts = outline["escaped"] if _LIST in outline else outline
        joined = {key: self._joined(part, (*keys, key), lists) for key, part in parts.items()}
        return of_its_type(parts, joined)


def keeper_of(member: Member) -> StateKeeper:
    if member.keeper is None:
        member.keeper = StateKeeper(member)
    return member.keeper  # type: ignore[no-any-return]


async def save_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (member := member_of(runner)) and member.keeps_own_state:
        await keeper_of(member).restore()
    return await original(*args, **kwargs)


async def replace_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What the program resets or loads itself replaces what the log holds."""
    member = member_of(runner)
    if not (member and member.keeps_own_state):
        return await original(*args, **kwargs)
    keeper_of(member).to_restore = None
    result = await original(*args, **kwargs)
    await keeper_of(member).save()
    return result
