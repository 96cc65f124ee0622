"""Which runs a call may belong to when it is made outside any chat.

First come the `with run:` blocks around it, then the runs that were attached on the way to it, and last
those that the program as a whole has opened. Where that leaves a choice, the caller must not guess.
"""

from __future__ import annotations

import asyncio
import threading
import warnings
import weakref
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field

from .journal import CURRENT
from .locks import new_lock
from .recorder import Recorder

_Chain = ContextVar[tuple["weakref.ref[Recorder]", ...]]
_Chains = tuple[tuple["weakref.ref[Recorder]", ...], ...]
_ENTERED: _Chain = ContextVar("autogen_lamport_entered", default=())
_ATTACHED: _Chain = ContextVar("autogen_lamport_attached", default=())
_HAS_SERVED = ContextVar("autogen_lamport_has_served", default=False)  # a conversation with a run of its own


@dataclass
class _Origin:
    on_main_thread: bool
    in_a_task: bool
    within: weakref.ref[Recorder] | None  # the run in whose chat or call it was attached
    warned_of: set[str] = field(default_factory=set)


_OPEN: weakref.WeakKeyDictionary[Recorder, _Origin] = weakref.WeakKeyDictionary()
_TAKING_ALL: set[Recorder] = set()
OUTLIVED: set[Recorder] = set()  # closed, but the wrappers must stay until their chats have failed
_LOCK = new_lock()


def attached_here(recorder: Recorder) -> None:
    with _LOCK:
        on_main_thread, scope = threading.current_thread() is threading.main_thread(), CURRENT.get()
        _OPEN[recorder] = _Origin(on_main_thread, _in_a_task(), scope and weakref.ref(scope.recorder))
        if recorder.options.all_agents or recorder.options.all_chats:
            _TAKING_ALL.add(recorder)
    _extend(_ATTACHED, recorder)
    if _in_a_task():  # a pool's thread would keep it for its later jobs
        _HAS_SERVED.set(True)


def entered_here(recorder: Recorder) -> None:
    _extend(_ENTERED, recorder)


def runs_around() -> _Chains:
    return _ENTERED.get(), _ATTACHED.get()


def carry_runs_over(chains: _Chains | None) -> None:
    """Into a thread that a host has started without their context."""
    if chains and not any(runs_around()):
        _ENTERED.set(chains[0])
        _ATTACHED.set(chains[1])


def closed(recorder: Recorder) -> None:
    with _LOCK:
        _OPEN.pop(recorder, None)
        _TAKING_ALL.discard(recorder)


def _extend(chain: _Chain, recorder: Recorder) -> None:
    chain.set(tuple(map(weakref.ref, [recorder, *_open_in(chain)])))


def _open_in(chain: _Chain) -> list[Recorder]:
    return [recorder for link in chain.get() if (recorder := link()) is not None and recorder in _OPEN]


def _in_a_task() -> bool:
    return asyncio._get_running_loop() is not None  # the public way raises, which is slow


def open_runs() -> list[Recorder]:
    with _LOCK:
        return list(_OPEN)


def taking_all() -> list[Recorder]:
    """The runs that claim every agent of the process."""
    if not _TAKING_ALL:
        return []
    with _LOCK:
        return list(_TAKING_ALL)


def entered() -> list[Recorder]:
    """The runs whose `with` blocks are around the calling code, innermost first."""
    return _open_in(_ENTERED)


def began_within(recorder: Recorder, outer: Recorder) -> bool:
    origin = _OPEN.get(recorder)
    return bool(origin and origin.within and origin.within() is outer)


def is_near(recorder: Recorder) -> bool:
    """As against another conversation's, which a server's other task or thread has opened."""
    origin = _OPEN.get(recorder)
    is_the_programs = bool(origin and origin.on_main_thread and not origin.in_a_task)
    return is_the_programs or recorder in entered() or recorder in _open_in(_ATTACHED)


def around() -> list[Recorder]:
    """The runs that the calling code is plainly a part of, innermost first."""
    return entered() or _open_in(_ATTACHED)


def in_sight() -> list[Recorder]:
    """A run that a server's task or thread has opened is one conversation's, and hidden from the others.

    A worker thread that has lost its context sees the runs of the main thread's tasks.
    """
    if near := around():
        return near
    is_anothers = _in_a_task() or _HAS_SERVED.get()
    with _LOCK:
        return [
            recorder
            for recorder, origin in _OPEN.items()
            if recorder in _TAKING_ALL or (origin.on_main_thread and not (origin.in_a_task and is_anothers))
        ]


def replay_in_force() -> Recorder | None:
    """The replay that must not let a call go out, though no chat of its own has made it."""
    near = around()
    candidates = [*near, *taking_all()] if near else [*in_sight(), *open_runs()]
    return next((recorder for recorder in candidates if not recorder.outcomes.is_live), None)


def warn_once(recorder: Recorder, text: str) -> None:
    if _is_news([recorder], text):
        warnings.warn(text, RuntimeWarning, stacklevel=2)


def warn_unrecorded(recorders: Iterable[Recorder], what: str, cure: str) -> None:
    if _is_news(recorders, "unrecorded"):  # whatever the kind, since one call may pass a client and its SDK
        text = f"{what} is not recorded: no stop prevents it, no limit counts it, and a replay diverges at it"
        warnings.warn(f"{text}. {cure}", RuntimeWarning, stacklevel=2)


def _is_news(recorders: Iterable[Recorder], what: str) -> bool:
    """Each run is warned of a thing once."""
    origins = [origin for origin in map(_OPEN.get, recorders) if origin and what not in origin.warned_of]
    for origin in origins:
        origin.warned_of.add(what)
    return bool(origins)
