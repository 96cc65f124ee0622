"""The command `repair`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..audit.repairing import repair_file
from ..log.files import write_new
from ..protocol.errors import LamportError
from .arguments import Overwrite
from .terminal import say


def repair(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A saved history, request or state.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Pair the tool calls and results of a saved history, so that a provider takes it."""
    fixed, data = repair_file(file)
    if os.path.exists(output) and output.samefile(file):  # noqa: PTH110
        raise LamportError(f"{output} is the source itself: write to another file")
    write_new(output, [data], overwrite=overwrite)
    for change in fixed.changes:
        say(change)
    count = len(fixed.changes)
    say(
        f"wrote {output}: {count} change{'s' * (count > 1)}"
        if count
        else f"wrote {output}: nothing to repair"
    )
