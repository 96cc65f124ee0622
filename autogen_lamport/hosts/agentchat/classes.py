"""Puts wrappers on a base class and on all its subclasses, which may be defined at any time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..port import subclasses
from .internals import client_of, clients_of, everyone_in
from .member import PATCHES

Wrappers = dict[str, Callable[..., Any]]
WRAPPERS: dict[type, Wrappers] = {}
CLIENT_WRAPPERS: Wrappers = {}


def wrap_subclasses(runner: Any = None) -> None:
    """Safe to repeat, and repeated for each chat: a class may be given a method after its definition."""
    for base, wrappers in WRAPPERS.items():
        if not PATCHES.has(base, "__init_subclass__"):
            PATCHES.on_subclass(base, partial(_wrap, wrappers))
        for kind in subclasses(base):
            _wrap(wrappers, kind)
    for each, _ in everyone_in(runner):
        wrap_clients(each)


def wrap_clients(runner: Any) -> None:
    """A client need not derive from the host's class."""
    for client in clients_of(client_of(runner)):
        _wrap(CLIENT_WRAPPERS, type(client))


def _wrap(wrappers: Wrappers, kind: type) -> None:
    """A client may have a method from a mixin, which is no subclass of the host's."""
    for name, around in wrappers.items():
        if wrappers is CLIENT_WRAPPERS or name in kind.__dict__:
            PATCHES.add_where_defined(kind, name, around)
