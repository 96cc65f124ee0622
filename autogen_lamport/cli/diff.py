"""The command `diff`."""

from typing import Annotated

import typer

from ..log.two_runs import first_difference
from .arguments import Ignore, ignoring
from .terminal import FAILED, progress, say


def diff(
    first: Annotated[str, typer.Argument(metavar="A")],
    second: Annotated[str, typer.Argument(metavar="B")],
    ignore: Ignore = None,
) -> None:
    """Show where two runs first part. Exits 1 if they do."""
    with progress():
        lines = first_difference(first, second, ignoring(ignore))
    for line in lines or ["the runs are the same"]:
        say(line)
    if lines:
        raise typer.Exit(FAILED)
