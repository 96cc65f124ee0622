"""The commands `why`, `relation` and `view`."""

from pathlib import Path
from typing import Annotated

import typer

from ..audit import sources
from ..audit.export import save
from ..audit.transcript import one_line
from ..protocol.records.base import Event
from .arguments import AllowErased, File, Files, OtherLogs
from .terminal import progress, say, warnings_shown

_VERDICTS = {
    "concurrent": "no recorded path leads from either to the other, whatever their clocks say",
    "unknown": "no recorded path joins them, but this log lacks some of the evidence",
}


@warnings_shown()
def why(
    file: File,
    event: Annotated[int, typer.Argument(metavar="EVENT", help="Its number in `show`.")],
    others: OtherLogs = None,
) -> None:
    """Print the chain of messages that led to an event."""
    with progress():
        log = sources.read(file, *others or ())
    chosen, chain = log.event(event), log.why(event)
    if not chain:
        say("no recorded message led to it")
    for receive in chain:
        if send := log.send_of(receive):
            say(_describe(send))
        else:
            say(f"{_describe(receive)} (its send is not in this log)")
    say(_describe(chosen), "bold")


@warnings_shown()
def relation(
    file: File,
    first: Annotated[int, typer.Argument(metavar="A")],
    second: Annotated[int, typer.Argument(metavar="B")],
    others: OtherLogs = None,
) -> None:
    """Say whether event A is before or after B, with the path that proves it."""
    with progress():
        log = sources.read(file, *others or ())
    verdict = log.relation(first, second)
    if verdict in _VERDICTS:
        say(f"{verdict}: {'they are the same event' if first == second else _VERDICTS[verdict]}", "bold")
        path = [log.event(first), log.event(second)]
    else:
        say(f"{verdict}: #{first} happened {verdict} #{second}, by this path", "bold")
        path = log.path(first, second)
    for step in path:
        say(_describe(step))


def _describe(event: Event) -> str:
    peer = f" {'from' if event.kind == 'receive' else 'to'} {event.peer}" if event.peer else ""
    clock, text = f" @{event.clock}" if event.clock else "", one_line(event, 80)
    agent = f" {event.agent}" if event.agent else ""
    return f"#{event.seq}{clock}{agent} {event.kind}{peer}{': ' if text else ''}{text}"


def view(
    files: Files,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page; by default FILE with .html.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that is not such a page.")
    ] = False,
    key: Annotated[str | None, typer.Option(metavar="FILE", help="As for `check`.")] = None,
    checkpoint: Annotated[list[str] | None, typer.Option(help="As for `check`.")] = None,
    allow_erased: AllowErased = False,
) -> None:
    """Write a space-time diagram and transcript as one HTML file."""
    from ..audit.viewer import is_a_page, page, read_for_a_page

    with progress():
        log = read_for_a_page(files)
        report = sources.check(log, key=key, checkpoint=checkpoint or None, allow_erased=allow_erased)
        html = page(log, report, has_an_anchor=bool(key or checkpoint))
    target = output or Path(files[0]).with_suffix(".html")
    save(log, target, html.encode(), overwrite or is_a_page(target))
    say(f"wrote {target}")
