"""`check` and `erase` for folders. Each log stands by itself, and none ends the command."""

import json
import warnings
from functools import partial
from typing import Any, NamedTuple

from ..audit import sources
from ..audit.folders import Note, files_in, foreign
from ..log.erase import Eraser
from ..log.report import Report
from ..log.signing import Verifier
from ..protocol.errors import LamportError, LogError
from .terminal import FAILED, say, show_findings
from .workers import on_all_cores, show_notes


def check_each(places: list[str], as_json: bool, **options: Any) -> int:
    if options["key"] is not None:
        Verifier(options["key"])  # a bad key is no fault of each log
    files, notes = files_in(places)
    passed = failed = 0
    for path, found in zip(files, on_all_cores(partial(_checked, options), files), strict=True):
        if isinstance(found, Note):
            notes.append(found)
            continue
        is_ok = isinstance(found, Report) and found.ok
        passed, failed = passed + is_ok, failed + (not is_ok)
        if as_json:
            fields = found.model_dump() if isinstance(found, Report) else {"ok": False, "error": found}
            print(json.dumps({"path": path, **fields}))
        elif isinstance(found, Report):
            show_findings(found.findings)
            say(f"{path}: {found.summary()}", "" if is_ok else "red")
        else:
            say(f"{path}: FAILED: {found}", "red")
    show_notes(notes)
    _require_logs(passed + failed, places)
    unread = sum(not note.is_foreign for note in notes)
    if not as_json:
        counts = f"{passed} log(s) pass, {failed} fail{_others(notes)}"
        say(
            f"FAILED: {counts}" if failed or unread else f"ok: {counts}",
            "bold red" if failed or unread else "bold green",
        )
    return FAILED if failed or unread else 0


def _checked(options: dict[str, Any], path: str) -> Report | Note | str:
    try:
        return foreign(path) or sources.check(path, **options)
    except LogError as error:
        return str(error)


def _others(notes: list[Note]) -> str:
    return f"; {len(notes)} other file(s) or folder(s) were not read" if notes else ""


def _require_logs(count: int, places: list[str]) -> None:
    if not count:
        raise LamportError(f"{', '.join(places)}: Is a directory with no log in it")


class _Erased(NamedTuple):
    lines: list[str]
    holds_it: bool | None  # None if it refused


def erase_in_each(places: list[str], match: str, key: str | None, reason: str, dry_run: bool) -> int:
    Eraser(places[0], match, key, reason)  # bad arguments are no fault of each log
    files, notes = files_in(places)
    outcomes = []
    for found in on_all_cores(partial(_erased, match, key, reason, dry_run), files):
        if isinstance(found, Note):
            notes.append(found)
            continue
        outcomes.append(found.holds_it)
        for line in found.lines:
            say(line, "red" if found.holds_it is None else "")
    show_notes(notes)
    _require_logs(len(outcomes), places)
    left = outcomes.count(None) + sum(not note.is_foreign for note in notes)
    done = f"{outcomes.count(True)} of {len(outcomes)} log(s) {'would be' if dry_run else 'were'} erased from"
    say(f"{done}; {left} could not be, and may still hold the text" if left else done + _others(notes))
    return FAILED if left else 0


def _erased(match: str, key: str | None, reason: str, dry_run: bool, path: str) -> _Erased | Note:
    if note := foreign(path):
        return note
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            with Eraser(path, match, key, reason) as eraser:
                lines = [erased_from(path, eraser, dry_run)] if eraser.bodies else []
                if not lines:
                    eraser.apply()  # which changes nothing, and warns of a side file
        except LogError as error:
            return _Erased([str(error)], None)
    return _Erased([*lines, *(f"warning: {one.message}" for one in caught)], bool(lines))


def erased_from(file: str, eraser: Eraser, dry_run: bool) -> str:
    if not eraser.bodies:
        return f"{file}: it does not hold the text"
    if dry_run:
        return f"{file}: {len(eraser.bodies)} stored text(s) would be erased"
    return f"{file}: erased {len(eraser.bodies)} stored text(s); new checkpoint: {eraser.apply()}"
