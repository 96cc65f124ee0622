"""Raising a recorded exception again, without importing or calling anything that a log names."""

from __future__ import annotations

import sys
from typing import Any

from ..outcomes import Outcome


def recorded_error(outcome: Outcome) -> BaseException:
    """A stand-in with the recorded name and text. `except` catches it as the real type, if that is loaded."""
    full_name, text = outcome.fields["error"], str(outcome.body.get("content"))
    module, _, name = full_name.rpartition(".")
    namespace = {
        "__module__": module or "builtins",
        "__str__": lambda self: text,
        "__repr__": lambda self: f"{name}({text!r})",
    }
    try:
        base = _loaded_type(full_name)
        built_in = next(kind for kind in base.__mro__ if kind.__module__ == "builtins")
        error: Any = built_in.__new__(type(name, (base,), namespace))  # type: ignore[call-overload]
    except TypeError:  # a type that cannot be subclassed, or made without arguments
        error = type(name, (Exception,), namespace)()
    error.args = (text,)
    vars(error).update(message=text, status_code=outcome.fields.get("status"))
    if isinstance(error, SystemExit):
        error.code = outcome.fields.get("status", text or None)
    return error  # type: ignore[no-any-return]


def _loaded_type(full_name: str) -> type[BaseException]:
    module, _, name = full_name.rpartition(".")
    found = getattr(sys.modules.get(module or "builtins"), "__dict__", {}).get(name)
    return found if isinstance(found, type) and issubclass(found, BaseException) else Exception
