"""The command `erase`."""

import os
from contextlib import ExitStack
from typing import Annotated

import typer

from ..log.erase import Eraser
from .arguments import Files
from .each_log import erase_in_each, erased_from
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
    """Remove every stored body that holds a text. Of several FILEs, one that refuses keeps all as is."""
    if any(map(os.path.isdir, files)):
        raise typer.Exit(erase_in_each(files, match, key, reason, dry_run))
    distinct = {os.path.realpath(file): file for file in files}.values()
    with ExitStack() as locks:
        erasers = {file: locks.enter_context(Eraser(file, match, key, reason)) for file in distinct}
        for file, eraser in erasers.items():
            say(erased_from(file, eraser, dry_run))
