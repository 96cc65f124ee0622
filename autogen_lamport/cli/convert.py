"""The commands `export` and `import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..audit import sources
from ..audit.export import FORMATS, rendered, save
from ..log.verify import describe_import
from ..protocol.errors import LamportError
from .arguments import File, Overwrite
from .terminal import progress, say, warnings_shown


@warnings_shown()
def export(
    file: File,
    format: Annotated[str, typer.Option("--format", "-f", metavar="|".join(FORMATS))],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, standard output.")
    ] = None,
    chat: Annotated[str | None, typer.Option(metavar="ID", help="For messages: only this chat.")] = None,
    overwrite: Overwrite = False,
    part: Annotated[
        int | None, typer.Option(metavar="N", help="For mermaid: the Nth of the parts that fit its limit.")
    ] = None,
) -> None:
    """Write a run in another tool's format."""
    with progress():
        log = sources.read(file)
        data = rendered(log, format, chat, part)
    if output:
        save(log, output, data, overwrite)
    elif sys.stdout.isatty():
        for line in data.decode(errors="replace").removesuffix("\n").split("\n"):
            say(line)
    else:
        sys.stdout.buffer.write(data)
    if log.reconstructed:
        say(f"autogen-lamport: {describe_import(file, log.header)}", stderr=True)


def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A history that was saved without this plugin.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="LOG", help="The log to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Turn a saved history into a log that is marked as reconstructed."""
    with progress():
        log = sources.read(file)
    if log.imported_lines is None:
        raise LamportError(f"{file} is a log already")
    save(log, output, rendered(log, "log"), overwrite)
    count = len(log.messages())
    say(f"wrote {output}: {count} messages" if count else f"wrote {output}: {len(log.events)} events")
    say(describe_import(str(output), log.header))
