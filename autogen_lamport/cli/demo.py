"""The command `demo`."""

import logging
import os
import tempfile
import warnings
from pathlib import Path

import typer

from ..audit.sources import check
from ..hosts.attach import attach
from ..hosts.detect import conversable_host
from ..protocol.errors import LogError
from .terminal import FAILED, say, show_report

_LOG = Path("lamport-demo.jsonl")
_MARK = "autogen-lamport demo"
_SAID, _FORGED = "I approve", "I reject"


def demo() -> None:
    """Record and check a group chat, with no API key or network."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "flaml.automl is not available")
        host = conversable_host()
    from ..hosts.conversable.demo import TASK, build_group

    _require_own_file()
    logging.getLogger("autogen.oai.client").setLevel(logging.WARNING)
    say(
        f"1. A real GroupChat on {host.name} {host.version}. The model is scripted: its replies are fixed.",
        "bold",
    )
    executor, manager = build_group()
    metadata = {"made_by": _MARK, "model": "scripted"}
    with attach(executor, manager, log=_LOG, overwrite=True, metadata=metadata) as run:
        executor.initiate_chat(manager, message=TASK)
    clocks = ", ".join(f"{agent.name} {run.clock(agent)}" for agent in (*manager.groupchat.agents, manager))
    say(f"Lamport clocks: {clocks}")
    say(f"Usage: {run.usage.tokens} tokens, which here are words at a made-up price")

    say("")
    say(f"2. autogen-lamport check {_LOG}", "bold")
    genuine = check(_LOG)
    show_report(genuine)

    say("")
    say(f'3. The same check on a temporary copy, with "{_SAID}" changed to "{_FORGED}"', "bold")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "edited.jsonl")
        copy.write_bytes(_LOG.read_bytes().replace(_SAID.encode(), _FORGED.encode(), 1))
        forged = check(copy)
    for found in forged.findings:
        say(str(found.model_copy(update={"source": copy.name})), "red")
    if forged.ok or not genuine.ok:
        raise typer.Exit(FAILED)
    say(f"The edit was caught. {_LOG} is untouched.", "bold green")


def _require_own_file() -> None:
    try:
        if not os.path.isfile(_LOG):  # noqa: PTH113
            return
        with _LOG.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise LogError(f"cannot read {_LOG}: {error.strerror}") from error
    if start and _MARK.encode() not in start:
        raise LogError(
            f"{_LOG} exists and is not an earlier demo's: move it, or run the demo in another folder"
        )
