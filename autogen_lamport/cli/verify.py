"""The commands `check` and `keygen`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from ..audit import sources
from ..log.signing import generate_keys
from ..protocol.errors import LamportError
from .arguments import AllowErased, Files
from .terminal import FAILED, progress, say, show_report


def check(
    files: Files,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    key: Annotated[
        str | None, typer.Option(metavar="FILE", help="Require a seal signed with this key.")
    ] = None,
    checkpoint: Annotated[
        list[str] | None, typer.Option(help="Require the log to match this checkpoint; one for each log.")
    ] = None,
    allow_unclosed: Annotated[
        bool, typer.Option("--allow-unclosed", help="Accept a log without a seal.")
    ] = False,
    allow_erased: AllowErased = False,
) -> None:
    """Verify a log's chain and rules, and print its checkpoint. In a folder, each log by itself."""
    if any(map(os.path.isdir, files)):
        from .each_log import check_each  # one log should not pay for starting workers

        if checkpoint:
            raise LamportError("a checkpoint is of one log: give that log, not a folder")
        raise typer.Exit(check_each(files, as_json, key=key, strict=strict, allow_unclosed=allow_unclosed))
    with progress():
        report = sources.check(
            *files,
            key=key,
            checkpoint=checkpoint or None,
            strict=strict,
            allow_unclosed=allow_unclosed,
            allow_erased=allow_erased,
        )
    if as_json:
        print(json.dumps(report.model_dump(), indent=2))
    else:
        show_report(report)
    if not report.ok:
        raise typer.Exit(FAILED)


def keygen(
    file: Annotated[Path, typer.Argument(help="The private key; the public one is FILE.pub.")] = Path(
        "lamport.key"
    ),
) -> None:
    """Write an Ed25519 key pair for signing logs."""
    public = generate_keys(file)
    say(f"private key: {file} (keep it secret, and sign with `attach(..., key=...)`)")
    say(f"public key: {public} (give it out, for `autogen-lamport check --key`)")
