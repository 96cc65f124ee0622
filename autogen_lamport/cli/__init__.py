"""The `autogen-lamport` command. Exit 0: fine. 1: an error or a divergence. 2: bad input or usage."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from ..protocol.errors import LamportError
from ..version import __version__
from .terminal import CANNOT_RUN, FAILED, complain, say

# Each command's module and function. Only the one that is run is imported.
_COMMANDS = {
    "check": ("verify", "check"),
    "repair": ("repairing", "repair"),
    "show": ("show", "show"),
    "ls": ("folders", "ls"),
    "stats": ("folders", "stats"),
    "stop": ("control", "stop"),
    "approve": ("control", "approve"),
    "deny": ("control", "deny"),
    "view": ("explain", "view"),
    "why": ("explain", "why"),
    "relation": ("explain", "relation"),
    "export": ("convert", "export"),
    "import": ("convert", "import_"),
    "record": ("scripts", "record"),
    "replay": ("scripts", "replay"),
    "diff": ("diff", "diff"),
    "erase": ("erasing", "erase"),
    "memory": ("memory", "commands"),
    "demo": ("demo", "demo"),
    "keygen": ("verify", "keygen"),
}
_RUN_A_SCRIPT = ("record", "replay")  # everything after the script's name is the script's


def _application(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_options)
    for name in names:
        module, function = _COMMANDS[name]
        settings = {"allow_interspersed_args": name not in _RUN_A_SCRIPT}
        command = getattr(import_module(f".{module}", __name__), function)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=settings)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"autogen-lamport {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tamper-evident logs of AutoGen and Agent Framework chats."""


def main() -> None:
    app = _application([name for name in sys.argv[1:2] if name in _COMMANDS] or _COMMANDS)
    gc.freeze()  # what is imported stays, and need not be searched for cycles again
    try:
        try:
            app(prog_name="autogen-lamport")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as under `head`. Python would try to flush once more, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(FAILED)
    except LamportError as error:
        complain(str(error))
        sys.exit(CANNOT_RUN)
