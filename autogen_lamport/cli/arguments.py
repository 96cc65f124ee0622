"""The arguments that several commands share."""

from typing import Annotated

import typer

File = Annotated[str, typer.Argument(metavar="FILE", help="A log, or a saved history.")]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="A log, all those of one run, or a saved history.")
]
OtherLogs = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="FILE", help="Join another log of the run, as `show` does; may be repeated."
    ),
]
