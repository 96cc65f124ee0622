"""Tells what a file is by its content, and reads it with the importer for that."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from pathlib import Path

from ...log.lines import holds_chain_record
from ...protocol.messages import ToolParts, tool_parts
from . import agentchat_console, console, databases, event_table, notebooks, prefixes, runtime_log
from .found import Found, NoChat, Unreadable, count_lines, require_within_limit
from .histories import found_in
from .separators import SEPARATOR
from .unread import spells_a_call
from .values import values_in

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LIKE_A_CHAT = re.compile(r"content['\"]?[:=]| \(to ")
_LINE_LENGTH = 80  # a value on one long line counts as if it were wrapped


def read_file(path: Path) -> Found:
    return databases.read(path) if is_a_database(path) else read_lines(lines_of(path))


def is_a_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(databases.SQLITE)) == databases.SQLITE


def lines_of(path: Path) -> list[str]:
    with path.open("rb") as file:
        require_within_limit(file.seek(0, 2), "it is")
        file.seek(0)
        try:
            lines = _split(_decoded(file.read()))
        except Unreadable:
            if path.suffix != ".msgpack":
                raise
            raise Unreadable('MessagePack is not read: save it with serialization_format="json"') from None
    if any(holds_chain_record(line.encode()) for line in lines if '"hash"' in line):
        raise Unreadable("it holds chained records of a log among other text: check the log itself")
    return lines


def _split(text: str) -> list[str]:
    return re.split(r"\n|(?<!\r)\r+\n|\r", _COLOUR.sub("", text))


def read_lines(lines: list[str]) -> Found:
    if (outputs := prefixes.outputs_in(lines)) and (found := _from_programs(outputs)):
        return found
    if found := _from_a_console(lines) or event_table.read(lines):
        return found
    return _from_values(lines)


def _from_values(lines: list[str]) -> Found:
    values, skipped = values_in(text := "\n".join(lines))
    if len(values) == 1 and notebooks.is_a_notebook(values[0].value):
        return _from_a_notebook(values[0].value)
    found = runtime_log.from_records(values) or found_in(values)
    spans = (text[value.span] for value in values)
    found.read_lines = sum(1 + max(span.count("\n"), len(span) // _LINE_LENGTH) for span in spans)
    if found.format == "runtime log":  # where each line stands for an event, however long
        found.read_lines = len(values)
    found.skip_lines(skipped)
    found.logger_errors = sum(line.startswith(runtime_log.LOGGERS_OWN_ERROR) for line in lines)
    return found


def _from_a_console(lines: list[str]) -> Found | None:
    """Each kind of console may quote the other. A separator outweighs a header that has none."""
    readers = [console.read, agentchat_console.read]
    if not any(line.strip() == SEPARATOR for line in lines):
        readers.reverse()
    found = next(filter(None, (read(lines) for read in readers)), None)
    if found and found.unread:
        with suppress(Unreadable):  # then it stays unread
            result = _from_values(found.other_lines)  # which is often printed after its chat
            if not result.unread and _tool_use_in(result) == _tool_use_in(found):
                found.unread = ""
    return found


def _from_programs(outputs: dict[str, dict[int, str]]) -> Found | None:
    chats = {name: found for name, lines in outputs.items() if (found := _from_a_console([*lines.values()]))}
    if not chats:
        return None
    whole = Found(next(iter(chats.values())).format)
    for name, lines in outputs.items():
        if name not in chats:
            whole.skip_lines(lines.values())
            continue
        indexes = list(lines)
        for said in chats[name].said:
            said.line = said.line and indexes[said.line - 1] + 1
        whole.include(chats[name], name if len(chats) > 1 else None)
    return whole


def _from_a_notebook(notebook: dict[str, object]) -> Found:
    whole, errors = Found("notebook"), []
    chats: dict[str, Found] = {}
    for cell, outputs in notebooks.outputs_of(notebook):
        for number, text in enumerate(outputs, 1):
            try:
                found = read_lines(lines := _split(text))
            except Unreadable as error:
                if cell not in chats and (_LIKE_A_CHAT.search(text) or spells_a_call(text)):
                    whole.count_unread_lines(max(count_lines(lines), len(text) // _LINE_LENGTH))
                    errors.append(Unreadable(f"in {cell}, {error}"))
                    if spells_a_call(text) or not isinstance(error, NoChat):
                        whole.unread = whole.unread or str(errors[-1])
                continue
            # A cell that prints a chat often gives its result too, which is the same chat.
            if cell not in chats:
                chats[cell] = found
            elif found.unread or _tool_use_in(found) not in ([], _tool_use_in(chats[cell])):
                chats[f"{cell}-output-{number}"] = found
    for cell, found in chats.items():
        for said in found.said:
            said.line = None
        whole.include(found, cell if len(chats) > 1 else None)
    if not whole.said:
        raise next(iter(errors), Unreadable("it is a notebook, and no cell's saved output holds a chat"))
    return whole


def _tool_use_in(found: Found) -> list[ToolParts]:
    return [parts for said in found.said if any(parts := tool_parts(said.message))]


def _decoded(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable("it is not text in UTF-8 or UTF-16: save it as UTF-8", line) from None
    if "\0" in text[:1000]:
        raise Unreadable("it is binary, or UTF-16 without a byte order mark: save it as UTF-8")
    return text
