"""The `autogen-lamport` command. Exit 0: fine. 1: an error or a divergence. 2: bad input or usage."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from ..protocol.errors import LamportError
from ..version import __version__
from .convert import export, import_
from .demo import demo
from .explain import relation, view, why
from .scripts import PASS_THROUGH, diff, record, replay
from .show import show
from .terminal import CANNOT_RUN, complain, say
from .verify import check, keygen

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (check, show, view, why, relation, export):
    app.command()(command)
app.command("import")(import_)
for runs_a_script in (record, replay):
    app.command(context_settings=PASS_THROUGH)(runs_a_script)
for other in (diff, demo, keygen):
    app.command()(other)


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
