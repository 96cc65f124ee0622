"""The commands `ls` and `stats`."""

import dataclasses
import enum
import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ..audit import listing
from ..audit.listing import LogSummary, Wanted
from ..audit.stats import stats as add_up
from ..protocol.errors import LamportError
from ..protocol.values import describe
from .terminal import as_cost, as_length, print_table
from .workers import on_all_cores, show_notes

Folders = Annotated[
    list[str], typer.Argument(metavar="FOLDER...", help="Searched at any depth. A log will do too.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print an object a line.")]
_MOST_AGENTS = 4


class By(str, enum.Enum):
    agent = "agent"
    model = "model"
    tool = "tool"
    day = "day"


def ls(
    folders: Folders,
    failed: Annotated[
        bool, typer.Option("--failed", help="With an exception or an error, or crashed. Verifies each log.")
    ] = False,
    stopped: Annotated[bool, typer.Option("--stopped", help="Those that were stopped.")] = False,
    is_open: Annotated[bool, typer.Option("--open", help="Those that a process is writing.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Written since: 30m, 1d, or a date.")
    ] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Those that called this tool.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Those with this agent.")] = None,
    meta: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="With this metadata; may be repeated.")
    ] = None,
    grep: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Those that hold this text, in any case.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the logs in a folder, oldest first."""
    if bad := [pair for pair in meta or () if "=" not in pair]:
        raise LamportError(f"--meta takes KEY=VALUE, not {bad[0]}")
    values = dict(pair.split("=", 1) for pair in meta or ())
    wanted = Wanted(failed, stopped, is_open, listing.moment(since), tool, agent, values, grep)
    rows, notes = listing.listing(folders, wanted, on_all_cores)
    if as_json:
        names = [field.name for field in dataclasses.fields(LogSummary)]
        for row in rows:
            _print_json(
                {name: getattr(row, name) for name in names} | {"start": row.start and row.start.isoformat()}
            )
    else:
        head = ["START", "LENGTH", "OUTCOME", "MESSAGES", "TOKENS", "COST", "AGENTS", "PATH"]
        print_table(head, list(map(_cells, rows)), "<><>>><<")
    show_notes(notes)


def _cells(row: LogSummary) -> Sequence[str]:
    agents = [name.rpartition("/")[2] for name in row.agents[:_MOST_AGENTS]]
    more = [f"+{len(row.agents) - _MOST_AGENTS}"] if len(row.agents) > _MOST_AGENTS else []
    return [
        row.start.astimezone().isoformat(" ", "seconds")[:19] if row.start else "?",
        as_length(row.seconds),
        row.outcome,
        *("?" if count is None else str(count) for count in (row.messages, row.tokens)),
        as_cost(row.cost),
        ",".join(agents + more) or "-",
        row.path,
    ]


def stats(
    folders: Folders,
    by: Annotated[By, typer.Option(help="What a row stands for.")] = By.agent,
    as_json: AsJson = False,
) -> None:
    """Add up the calls of the logs in a folder: errors, tokens, cost and latency."""
    rows, notes = add_up(list(folders), by.value, on_all_cores)
    if as_json:
        for row in rows:
            _print_json(row)
    else:
        cells = [
            [
                *(str(row[key]) for key in (by.value, "calls", "errors", "tokens")),
                f">{as_cost(row['known_cost'])}"
                if row["cost"] is None and row["known_cost"]
                else as_cost(row["cost"]),
                as_length(row["median_seconds"]),
                as_length(row["p95_seconds"]),
            ]
            for row in rows
        ]
        print_table(
            [by.value.upper(), "CALLS", "ERRORS", "TOKENS", "COST", "MEDIAN", "P95"], cells, "<>>>>>>"
        )
    show_notes(notes)


def _print_json(row: dict[str, Any]) -> None:
    try:
        print(json.dumps(row, default=describe, allow_nan=False))
    except (TypeError, ValueError):  # metadata may have keys and numbers that JSON lacks
        print(json.dumps(row | {"metadata": describe(row.get("metadata"))}))
