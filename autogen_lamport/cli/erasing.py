"""The command `erase`."""

import os
from contextlib import ExitStack
from typing import Annotated

import typer

from ..log.erase import Eraser
from .arguments import Files
from .terminal import say, warnings_shown


@warnings_shown()
def erase(
    files: Files,
    match: Annotated[str, typer.Option(metavar="TEXT", help="The text to erase; its case counts.")],
    key: Annotated[
        str | None, typer.Option(metavar="FILE", help="Sign the erasure with this private key.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the log.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be erased.")] = False,
) -> None:
    """Remove every stored body that holds a text. One log that refuses keeps all as they are."""
    distinct = {os.path.realpath(file): file for file in files}.values()
    with ExitStack() as locks:
        erasers = {file: locks.enter_context(Eraser(file, match, key, reason)) for file in distinct}
        for file, eraser in erasers.items():
            if not eraser.bodies:
                say(f"{file}: it does not hold the text")
            elif dry_run:
                say(f"{file}: {len(eraser.bodies)} stored text(s) would be erased")
            else:
                say(f"{file}: erased {len(eraser.bodies)} stored text(s); new checkpoint: {eraser.apply()}")
