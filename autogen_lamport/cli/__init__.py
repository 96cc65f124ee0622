"""The `autogen-lamport` command. Exit 0: fine. 1: an error finding. 2: cannot read, or wrong usage."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from ..protocol.errors import LamportError
from ..version import __version__
from .demo import demo
from .terminal import CANNOT_RUN, complain, say
from .verify import check, keygen

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (check, demo, keygen):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"autogen-lamport {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tamper-evident logs of AutoGen chats."""


def main() -> None:
    try:
        app(prog_name="autogen-lamport")
    except LamportError as error:
        complain(str(error))
        sys.exit(CANNOT_RUN)
