"""The arguments that several commands share."""

import re
from collections.abc import Callable
from typing import Annotated

import typer

from ..protocol.errors import LamportError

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
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="REGEX", help="Text to leave out of the comparison, such as a date."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")]
AllowErased = Annotated[
    bool, typer.Option("--allow-erased", help="Accept a checkpoint from before an erasure.")
]


def ignoring(expressions: list[str] | None) -> Callable[[str], str] | None:
    try:
        patterns = [re.compile(expression) for expression in expressions or ()]
    except re.error as error:
        raise LamportError(f"--ignore takes a regular expression: {error}") from None

    def normalize(text: str) -> str:
        for pattern in patterns:
            text = pattern.sub("<ignored>", text)
        return text

    return normalize if patterns else None
