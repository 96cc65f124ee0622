"""Wrapping methods, on one object or on a class, so that they can be restored.

A wrapper is called as `around(original, *args, **kwargs)`, where `original` is bound. It is looked
up at each call, so that users' own patches of the class keep working.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

from ...run.locks import new_lock

Around = Callable[..., Any]
Find = Callable[[tuple[Any, ...], dict[str, Any]], Any]  # given a call's arguments
_ABSENT: Any = object()
_MOST_LAYERS = 100
TAPS = "_lamport_taps"  # where an agent keeps its own


# Class wrappers that only matter for objects without taps, and what each of them wraps.
_IDLE_UNDER_A_TAP: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class _Tap:
    def __init__(self, around: Around | None, find: Find | None, prior: Any) -> None:
        """Without `around`, it only sees to it that the class's wrappers are in place.

        With `find`, `around` is first given what that finds, and is left out if it finds nothing.
        """
        self.active = True
        self.around, self.find, self.prior = around, find, prior

    def as_method(self, target: Any, name: str) -> MethodType:
        find, prior = self.find, self.prior
        last: tuple[Any, Any] = (_ABSENT, None)  # what the class had at the last call, and that bound

        def call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal last
            around = self.around
            if around is None and self.active:
                renew_class_patches(type(this), name)
            seat = find(args, kwargs) if find else None
            is_idle = not self.active or (find is not None and seat is None)
            if prior is not _ABSENT:
                original = prior
            elif this is not target or is_idle:
                original = _from_class(this, name, False)
            else:
                seen, original = last
                if (found := getattr(type(this), name)) is not seen:
                    last = found, (original := _from_class(this, name, True))
            if around is None or is_idle:
                return original(*args, **kwargs)
            return around(seat, original, *args, **kwargs) if find else around(original, *args, **kwargs)

        async def a_call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(this, *args, **kwargs)

        wrapper = a_call if inspect.iscoroutinefunction(getattr(target, name)) else call
        functools.update_wrapper(wrapper, getattr(type(target), name, prior), updated=())
        return MethodType(wrapper, target)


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
        self._made: dict[int, tuple[str, MethodType, _Tap]] = {}  # by the identity of each method
        self.add("__reduce_ex__", self._reduce)

    def add(self, name: str, around: Around | None = None, find: Find | None = None) -> None:
        """Does nothing if this host has no such method."""
        if hasattr(self._target, name):
            tap = self._current[name] = _Tap(around, find, vars(self._target).get(name, _ABSENT))
            method = tap.as_method(self._target, name)
            self._made[id(method)] = name, method, tap
            vars(self._target)[name] = self._methods[name] = method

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
            if (found := attributes.get(name)) is not self._methods[name]:
                tap.active = False  # the replacement may call it
                if earlier := self._made_as(name, found):  # as `mock.patch` puts back
                    earlier.active, self._current[name], self._methods[name] = True, earlier, found
                else:
                    self.add(name, tap.around, tap.find)

    def remove(self) -> None:
        for _, _, tap in list(self._made.values()):
            tap.active, tap.around = False, None  # one of them holds all this
        self._strip(vars(self._target))

    def _made_as(self, name: str, value: object) -> _Tap | None:
        made = self._made.get(id(value))
        return made[2] if made and made[0] == name else None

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


@dataclass(eq=False, slots=True)
class _Patch:
    around: Around
    idle_under_a_tap: bool
    wrapper: Any = None  # the one that is in force
    on_top: Any = None  # what the class had when last seen: that wrapper, or another library's around it
    originals: list[tuple[Any, Any]] = field(default_factory=list)  # each wrapper so far, and what it wraps

    def original_of(self, wrapper: Any) -> Any:
        return next((original for made, original in self.originals if made is wrapper), None)


class ClassPatches:
    """Wrapped methods of the host's classes. Here `around` also gets the object, after `original`."""

    def __init__(self) -> None:
        self._installed: dict[tuple[type, str], _Patch] = {}
        self._watched: list[tuple[Any, str, type, _Patch]] = []  # the same, as each turn goes through them
        self._hooked: dict[tuple[type, str], Any] = {}  # with what the class itself had there
        self._lock = new_lock()
        _ALL_CLASS_PATCHES.append(self)

    def add(self, kind: type, name: str, around: Around, idle_under_a_tap: bool = False) -> None:
        if name in vars(kind) and (kind, name) not in self._installed:
            with self._lock:
                patch = self._installed.setdefault((kind, name), _Patch(around, idle_under_a_tap))
                self._watched.append((vars(kind), name, kind, patch))
                self._put_on_top(kind, name, patch)

    def add_where_defined(self, kind: type, name: str, around: Around) -> None:
        for owner in kind.__mro__:
            if name in owner.__dict__:
                if not (
                    self.has(owner, name) or getattr(owner.__dict__[name], "__isabstractmethod__", False)
                ):
                    self.add(owner, name, around)
                break

    def has(self, kind: type, name: str) -> bool:
        return (kind, name) in self._installed or (kind, name) in self._hooked

    def on_subclass(self, base: type, tell: Callable[[type], None]) -> None:
        """Calls `tell` with each class that is derived from `base` from now on."""

        def __init_subclass__(kind: type, /, **options: Any) -> None:
            inherited: Any = super(base, kind) if own is None else None
            (own.__get__(None, kind) if own else inherited.__init_subclass__)(**options)
            tell(kind)

        own = vars(base).get("__init_subclass__")
        self._hook(base, "__init_subclass__", classmethod(__init_subclass__))

    def renew_on_lookup(self, base: type, *names: str) -> None:
        """For objects without taps, whose method may be the first thing called after an unpatch."""

        def __getattribute__(this: Any, name: str) -> Any:
            if (look_up := inherited.get(kind := type(this))) is None:
                look_up = inherited[kind] = own or super(base, kind).__getattribute__  # type: ignore[arg-type]
            if name not in names:
                return look_up(this, name)
            renew_class_patches(kind, name)
            return self._covered(this, name, look_up(this, name))

        own = vars(base).get("__getattribute__")
        inherited: dict[type, Any] = {}  # every attribute of its objects comes this way, and `super` is slow
        self._hook(base, "__getattribute__", __getattribute__)

    def _covered(self, this: Any, name: str, found: Any) -> Any:
        """Undoing a patch of one object may leave it with the method as it was before our wrapper."""
        if (
            found is getattr(this, "__dict__", {}).get(name)
            and isinstance(found, MethodType)
            and found.__self__ is this
        ):
            for patch in filter(None, (self._installed.get((kind, name)) for kind in type(this).__mro__)):
                if patch.original_of(patch.wrapper) is found.__func__:
                    return MethodType(patch.wrapper, this)
        return found

    def _hook(self, base: type, name: str, hook: Any) -> None:
        with self._lock:
            if (base, name) not in self._hooked:
                self._hooked[base, name] = vars(base).get(name)
                setattr(base, name, hook)

    def renew(self) -> None:
        """A library that patched a method first takes our wrapper away when it puts its own original back."""
        for attributes, name, kind, patch in self._watched:
            if name not in attributes or attributes[name] is not patch.on_top:
                with self._lock:
                    if self._installed.get((kind, name)) is patch:
                        self._put_on_top(kind, name, patch)

    def cover_copies(self, kind: type, name: str) -> None:
        """A library may have put the method, as it was before our wrapper, on a subclass."""
        owners = (each for each in kind.__mro__ if name in each.__dict__)
        if (owner := next(owners, None)) is None or (owner, name) in self._installed:
            return
        if patch := next(filter(None, (self._installed.get((each, name)) for each in owners)), None):
            layers = _layers(owner.__dict__[name])
            if (
                not any(layer is patch.wrapper for layer in layers)
                and layers[-1] is _layers(patch.wrapper)[-1]
            ):
                self.add(owner, name, patch.around)

    def _put_on_top(self, kind: type, name: str, patch: _Patch) -> None:
        found = vars(kind).get(name)
        if patch.original_of(found) is not None:  # as `mock.patch` puts back
            patch.wrapper = found
        elif patch.wrapper and hasattr(found, "mock"):  # an autospec, whose counts a wrapper would hide
            pass
        elif hasattr(found, "__get__") and not any(layer is patch.wrapper for layer in _layers(found)):
            found = patch.wrapper = self._wrapper(kind, name, found, patch)
            setattr(kind, name, found)
        patch.on_top = found

    def _wrapper(self, kind: type, name: str, original: Any, patch: _Patch) -> Any:
        def call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            bound = original.__get__(this, kind)
            if patch.wrapper is wrapper:
                return patch.around(bound, this, *args, **kwargs)
            return bound(*args, **kwargs)

        async def a_call(this: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(this, *args, **kwargs)

        wrapper = functools.wraps(original)(a_call if inspect.iscoroutinefunction(original) else call)
        patch.originals.append((wrapper, original))
        if patch.idle_under_a_tap:
            _IDLE_UNDER_A_TAP[wrapper] = original
        return wrapper

    def remove(self) -> None:
        """A wrapper that somebody has since wrapped must stay, and from now on only passes calls on."""
        with self._lock:
            for (kind, name), patch in list(self._installed.items()):
                patch.wrapper = None
                if (original := patch.original_of(vars(kind).get(name))) is not None:
                    setattr(kind, name, original)
                del self._installed[kind, name]
            self._watched = []
            for (base, name), own in list(self._hooked.items()):
                if own is not None:
                    setattr(base, name, own)
                elif name in vars(base):
                    delattr(base, name)
                del self._hooked[base, name]


_ALL_CLASS_PATCHES: list[ClassPatches] = []


def renew_class_patches(kind: type | None = None, name: str = "") -> None:
    """With a `kind`, also for the method of this name that one of its objects is about to call."""
    for patches in _ALL_CLASS_PATCHES:
        patches.renew()
        if kind:
            patches.cover_copies(kind, name)


def _layers(function: Any) -> list[Any]:
    """It, and all that it says it wraps."""
    layers = [function]
    while len(layers) < _MOST_LAYERS and (inner := getattr(layers[-1], "__wrapped__", None)) is not None:
        layers.append(inner)
    return layers


def copy_with(original: Any, **attributes: Any) -> Any:
    changed = object.__new__(type(original))
    vars(changed).update(vars(original), **attributes)
    return changed


def with_argument(args: Any, kwargs: Any, position: int, name: str, value: Any) -> tuple[Any, Any]:
    """A tap passes each argument on in the way that it was given."""
    if len(args) > position:
        return (*args[:position], value, *args[position + 1 :]), kwargs
    return args, kwargs | {name: value}
