"""Lamport clocks, message validation and a tamper-evident, replayable log for AutoGen chats."""

from importlib import import_module
from typing import TYPE_CHECKING

from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:
    # pytest imports this package at every start, for its plugin, so nothing is loaded until it is used.
    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name == "__all__":
            api = import_module(".api", __name__)
            globals().update({public: getattr(api, public) for public in api.__all__}, __all__=api.__all__)
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
