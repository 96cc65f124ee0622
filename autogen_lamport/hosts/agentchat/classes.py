"""Puts wrappers on a base class and on all its subclasses, which may be defined at any time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .session import SESSIONS, everyone_in

WRAPPERS: dict[type, dict[str, Callable[..., Any]]] = {}
CLIENT_WRAPPERS: dict[str, Callable[..., Any]] = {}


def wrap_subclasses(runner: Any = None) -> None:
    for base, wrappers in WRAPPERS.items():
        kinds = [base]
        for kind in kinds:
            kinds += type.__subclasses__(kind)
            _wrap(kind, wrappers)
    for each in everyone_in(runner):  # a client need not derive from the host's class
        for kind in type(getattr(each, "_model_client", None)).__mro__:
            _wrap(kind, CLIENT_WRAPPERS)


def _wrap(kind: type, wrappers: dict[str, Callable[..., Any]]) -> None:
    for name, around in wrappers.items():
        if not getattr(vars(kind).get(name), "__isabstractmethod__", False):
            SESSIONS.patches.add(kind, name, around)
