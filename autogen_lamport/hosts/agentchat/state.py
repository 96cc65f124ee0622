"""Keeps a team's or a lone agent's `save_state()` in the log, for `resume=True`.

Each long list in it is stored as a history, that is by its changes, so the log stays linear.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

from ...protocol.messages import Message
from ...protocol.records import STATE
from ..shared.histories import Histories
from .session import Member, member_of

_LIST = "$list"
SAVING_FOR_THE_LOG = ContextVar("autogen_lamport_saving", default=False)


class StateKeeper:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._histories = Histories(member.session.journal, member.name)
        self._works = True
        resumption = member.session.recorder.resumption
        self.to_restore = resumption.take_state(member.name) if resumption else {}
        for key, history in self.to_restore.items():
            self._histories.assume(key, copy.deepcopy(history))

    async def restore(self) -> None:
        """`attach` cannot await, so this waits for the first use."""
        lists, self.to_restore = self.to_restore, {}
        if lists.get(STATE):
            await self._member.runner.load_state(_joined(lists[STATE][0]["content"], lists))

    async def save(self, undelivered: Sequence[Any] = ()) -> None:
        session = self._member.session
        if not (self._works and session.is_open) or not (
            session.director.is_live or session.recorder.options.log
        ):
            return
        saving = SAVING_FOR_THE_LOG.set(True)
        try:
            state = await self._member.runner.save_state()
        except Exception as error:
            self._works = False
            text = f"{self._member.name}.save_state() raised {error!r}, so resume=True cannot restore it"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
            return
        finally:
            SAVING_FOR_THE_LOG.reset(saving)
        for participant in state.get("agent_states", {}).values() if undelivered else ():
            if (buffer := participant.get("message_buffer")) is not None:
                held = {message.get("id") for message in buffer}
                buffer += [message.dump() for message in undelivered if message.id not in held]
        lists: dict[str, list[Message]] = {}
        outline = _parted(state, STATE, lists)
        with session.journal as journal:
            # The outline comes last: a crash in between leaves lists that are newer, never missing.
            for key, messages in (lists | {STATE: [{"content": outline}]}).items() if journal.usable else ():
                self._histories.compare(key, messages)


def keeper_of(member: Member) -> StateKeeper:
    if member.keeper is None:
        member.keeper = StateKeeper(member)
    return member.keeper  # type: ignore[no-any-return]


def _parted(state: Any, path: str, lists: dict[str, list[Message]]) -> Any:
    if isinstance(state, Mapping):
        return {
            key: _parted(part, f"{path}/{quote(str(key), safe='')}", lists) for key, part in state.items()
        }
    if isinstance(state, list) and state and all(isinstance(item, dict) for item in state):
        lists[path] = state
        return {_LIST: path}
    return state


def _joined(outline: Any, lists: dict[str, list[Message]]) -> Any:
    if not isinstance(outline, dict):
        return outline
    if _LIST in outline:
        return lists.get(outline[_LIST], [])
    return {key: _joined(part, lists) for key, part in outline.items()}


async def save_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (member := member_of(runner)) and member.keeps_own_state:
        await keeper_of(member).restore()
    return await original(*args, **kwargs)


async def replace_state(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What the program resets or loads itself replaces what the log holds."""
    member = member_of(runner)
    if not (member and member.keeps_own_state):
        return await original(*args, **kwargs)
    keeper_of(member).to_restore = {}
    result = await original(*args, **kwargs)
    await keeper_of(member).save()
    return result
