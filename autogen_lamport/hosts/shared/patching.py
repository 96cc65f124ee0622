"""Wrapping methods, on one object or on a class, so that they can be restored.

A wrapper is called as `around(original, *args, **kwargs)`, where `original` is bound. It is looked
up at each call, so that users' own patches of the class keep working.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from ...run.locks import Lock

Around = Callable[..., Any]
_ABSENT: Any = object()


# Class wrappers that only matter for objects without taps, and what each of them wraps.
_IDLE_UNDER_A_TAP: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Tap:
    def __init__(self, target: Any, name: str, around: Around) -> None:
        self.active = True
        self.around = around
        self.prior = prior = vars(target).get(name, _ABSENT)
        last: tuple[Any, Any] = (_ABSENT, None)  # what the class had at the last call, and that bound

        def call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal last
            if prior is not _ABSENT:
                original = prior
            elif this is not target or not self.active:
                original = _from_class(this, name, False)
            else:
                seen, original = last
                if (found := getattr(type(this), name)) is not seen:
                    last = found, (original := _from_class(this, name, True))
            return around(original, *args, **kwargs) if self.active else original(*args, **kwargs)

        async def a_call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(this, *args, **kwargs)

        wrapper = a_call if inspect.iscoroutinefunction(getattr(target, name)) else call
        functools.update_wrapper(wrapper, getattr(type(target), name, prior), updated=())
        self.method = MethodType(wrapper, target)


def _from_class(this: Any, name: str, tapped: bool) -> Any:
    for kind in type(this).__mro__:
        if name in vars(kind):
            found = vars(kind)[name]
            if tapped and isinstance(found, FunctionType):
                found = _IDLE_UNDER_A_TAP.get(found, found)
            return found.__get__(this, type(this)) if hasattr(found, "__get__") else found
    raise AttributeError(name)


class Taps:
    """The wrapped methods of one object. Its copies and pickles come out without them."""

    def __init__(self, target: Any, clean_state: Callable[[dict[str, Any]], None] | None = None) -> None:
        self._target = target
        self._clean_state = clean_state
        self._current: dict[str, _Tap] = {}
        self._methods: dict[str, Any] = {}  # of the current ones, to compare all at once
        self._made: list[tuple[str, _Tap]] = []
        self.add("__reduce_ex__", self._reduce)

    def add(self, name: str, around: Around) -> None:
        """Does nothing if this host has no such method."""
        if hasattr(self._target, name):
            tap = self._current[name] = _Tap(self._target, name, around)
            self._made.append((name, tap))
            vars(self._target)[name] = self._methods[name] = tap.method

    def renew(self, only: str | None = None) -> None:
        """Gets back on top of any method that the user has replaced since. It may look at `only` one."""
        attributes = self._target.__dict__
        if (
            attributes.get(only) is self._methods[only]
            if only
            else self._methods.items() <= attributes.items()
        ):
            return
        for name, tap in self._current.items():
            if attributes.get(name) is not tap.method:
                tap.active = False  # the replacement may call it
                if earlier := self._made_as(name, attributes.get(name)):  # as `mock.patch` puts back
                    earlier.active, self._current[name], self._methods[name] = True, earlier, earlier.method
                else:
                    self.add(name, tap.around)

    def remove(self) -> None:
        for _, tap in self._made:
            tap.active = False
        self._strip(vars(self._target))

    def _made_as(self, name: str, value: object) -> _Tap | None:
        return next((tap for made, tap in self._made if made == name and tap.method is value), None)

    def _strip(self, attributes: dict[str, Any]) -> None:
        for name in self._current:
            while tap := self._made_as(name, attributes.get(name)):
                attributes[name] = tap.prior
                if tap.prior is _ABSENT:
                    del attributes[name]

    def _reduce(self, original: Callable[[int], Any], protocol: int) -> Any:
        reduced = original(protocol)
        if not (isinstance(reduced, tuple) and len(reduced) > 2 and isinstance(reduced[2], dict)):
            return reduced
        state = dict(reduced[2])
        self._strip(state)
        if self._clean_state:
            self._clean_state(state)
        return (*reduced[:2], state, *reduced[3:])


class ClassPatches:
    """Wrapped methods of the host's classes. Here `around` also gets the object, after `original`."""

    def __init__(self) -> None:
        self._installed: dict[tuple[type, str], tuple[Any, Any]] = {}
        self._lock = Lock()

    def add(self, kind: type, name: str, around: Around, idle_under_a_tap: bool = False) -> None:
        if name in vars(kind) and (kind, name) not in self._installed:
            with self._lock:
                self._add(kind, name, around)
                if idle_under_a_tap and (entry := self._installed.get((kind, name))):
                    _IDLE_UNDER_A_TAP[entry[1]] = entry[0]

    def _add(self, kind: type, name: str, around: Around) -> None:
        original = vars(kind).get(name)
        if original is None or (kind, name) in self._installed:
            return

        def call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            bound = original.__get__(this, kind)
            current = self._installed.get((kind, name)) is entry
            return around(bound, this, *args, **kwargs) if current else bound(*args, **kwargs)

        async def a_call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(this, *args, **kwargs)

        if not hasattr(original, "__get__"):  # the user's mock
            return
        wrapper = functools.wraps(original)(a_call if inspect.iscoroutinefunction(original) else call)
        entry = self._installed[kind, name] = (original, wrapper)
        setattr(kind, name, wrapper)

    def remove(self) -> None:
        """A wrapper that somebody has since wrapped must stay, and from now on only passes calls on."""
        for (kind, name), (original, wrapper) in list(self._installed.items()):
            if vars(kind).get(name) is wrapper:
                setattr(kind, name, original)
            del self._installed[kind, name]


def copy_with(original: Any, **attributes: Any) -> Any:
    changed = object.__new__(type(original))
    vars(changed).update(vars(original), **attributes)
    return changed
