"""The command `memory`, for people. It sees every item of a namespace, and is no use of any."""

import getpass
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any

import typer

from ..memory import arguments
from ..memory.items import Entry, Item
from ..memory.namespace import Caller, Namespace, open_store
from ..memory.search import Search
from ..memory.writes import Writer
from ..protocol.errors import LamportError
from ..protocol.records.base import listed
from .terminal import say

commands = typer.Typer(
    help="Look into a memory, and confirm, revoke or forget its items.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_Store = Annotated[str, typer.Argument(metavar="STORE", help="A SQLite file, or a postgresql:// URL.")]
_Id = Annotated[str, typer.Argument(metavar="ID", help="The item, as `list` shows it.")]
_Name = Annotated[str, typer.Option("--namespace", metavar="NAME", help="The namespace of the items.")]
_By = Annotated[str | None, typer.Option(metavar="NAME", help="Who you are; by default your login name.")]


@contextmanager
def _opened(store: str, namespace: str) -> Iterator[Namespace]:
    arguments.checked(namespace=namespace)
    with closing(open_store(store, may_create=False)) as opened, opened.reading():
        names = [
            name for (name,) in opened.execute("SELECT DISTINCT namespace FROM lamport_items ORDER BY 1")
        ]
        if names and namespace not in names:
            some = listed(names[:20]) + ", ..." * (len(names) > 20)
            raise LamportError(
                f"{opened.name} has no namespace {namespace!r}: give --namespace, one of {some}"
            )
        yield Namespace(opened, namespace)


def _line(item: Item) -> str:
    traits: list[Any] = [
        item.tier or item.kind,
        item.status,
        f"by {item.by}",
        f"{item.when:%Y-%m-%d}",
        item.key and f"key {item.key}",
        item.confidence < 1 and f"confidence {item.confidence:.2g}",
        item.readers and f"only for {listed(item.readers)}",
    ]
    return f"{item.id}  {item.text}  ({listed(filter(None, traits))})"


def _entry_line(entry: Entry) -> str:
    place = f"run {entry.run} #{entry.event}" if entry.run else "the command line"
    where = f"{place} in {entry.log}" if entry.log else place
    detail = f": {entry.detail}" if entry.detail else ""
    return f"  {entry.when:%Y-%m-%d %H:%M} UTC  {entry.action} {entry.item} by {entry.by} ({where}){detail}"


@commands.command("list")
def list_(
    store: _Store,
    namespace: _Name = "default",
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that are archived, superseded or forgotten.")
    ] = False,
) -> None:
    """List the items, oldest first."""
    with _opened(store, namespace) as space:
        rows = space.rows("n > 0 ORDER BY n" if everything else "state = 'active' ORDER BY n")
    for line in [_line(row.item(time.time())) for row in rows] or ["There are no items."]:
        say(line)


@commands.command()
def search(
    store: _Store,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    namespace: _Name = "default",
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="The most items.")] = 10,
) -> None:
    """Find items by their words, best first."""
    with _opened(store, namespace) as space:
        rows = Search(space, Caller("", time.time(), sees_all=True), k).ranked(arguments.query(query), None)
    for line in [_line(row.item(time.time())) for row in rows] or ["Nothing was found."]:
        say(line)


@commands.command()
def explain(store: _Store, item: _Id, namespace: _Name = "default") -> None:
    """Show where an item came from, what has happened to it, and who has recalled it."""
    with _opened(store, namespace) as space:
        row = space.find(arguments.id_of(item), Caller("", time.time(), sees_all=True), even_forgotten=True)
        history, uses = space.history(row), space.uses(row)
        others = space.rows("slot = ? AND n <> ? ORDER BY n", row.slot, row.n)
    say(_line(row.item(time.time())))
    for other in others:
        say(f"Another value of its key: {_line(other.item(time.time()))}")
    for line in (
        "History:",
        *map(_entry_line, history),
        f"Recalled {len(uses)} time(s){':' if uses else '.'}",
        *map(_entry_line, uses),
    ):
        say(line)


def _write(action: str, store: str, namespace: str, item: str, by: str | None) -> None:
    person = Caller(
        arguments.checked(by=getpass.getuser() if by is None else by).by, time.time(), sees_all=True
    )
    with _opened(store, namespace) as space:
        with space.store.writing(namespace):
            answer = getattr(Writer(space, person), action)(arguments.id_of(item))
            space.store.commit()
        if action == "forget":
            space.scrub()
    say(_line(answer.items[0]))
    for log in answer.facts.get("logs", ()):
        say(f"It was in this log, which needs `autogen-lamport erase` too: {log}")


@commands.command()
def confirm(store: _Store, item: _Id, namespace: _Name = "default", by: _By = None) -> None:
    """Make an item permanent."""
    _write("confirm", store, namespace, item, by)


@commands.command()
def revoke(store: _Store, item: _Id, namespace: _Name = "default", by: _By = None) -> None:
    """Take back an item's latest promotion."""
    _write("revoke", store, namespace, item, by)


@commands.command()
def forget(store: _Store, item: _Id, namespace: _Name = "default", by: _By = None) -> None:
    """Erase an item's text from the store, and name the logs that it was in."""
    _write("forget", store, namespace, item, by)
