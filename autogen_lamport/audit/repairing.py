"""`repair`: a saved history, request or state, with its tool calls and results paired."""

from __future__ import annotations

import copy
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..log.lines import NotALog, holds_chain_record, open_lines
from ..log.reader import Log
from ..protocol.errors import LogError
from ..protocol.lists import snapshot
from ..protocol.providers import provider_for
from ..protocol.repair import Repair, repair_of
from ..protocol.shapes.base import Unsupported
from ..protocol.shapes.objects import is_agent_frameworks
from .importers import ag2_events, detect, histories
from .importers.found import Found, Unreadable
from .importers.sessions import is_a_checkpoint, is_an_empty_session
from .importers.values import Value, values_in
from .importers.wrappers import LISTS, History, fields_of, histories_in, may_hold_messages

_EXPORT = (
    "save its messages with `autogen-lamport export FILE --format messages -o HISTORY`, and repair those"
)
_DEEPEST_STATE = 4
_JSON_START = re.compile(r"""\s*(\[\s*[\[{\]]|\{\s*["'])""")
_IS_A_LOG = f"it is a log, which must stay as it was written: attach with repair=True, or {_EXPORT}"


@dataclass(frozen=True)
class Repaired:
    """`history` has the input's whole shape. `messages` is its first list, or its team's thread.

    `changes` says in a line each what was done. Messages are numbered from 1, as they were before.
    """

    history: Any
    messages: list[Any]
    changes: list[str]


def repair(history: Any) -> Repaired:
    """Pairs the tool calls and results of a history, so that a provider takes it. The input stays as it is.

    A displaced result moves back to its call. An unanswered call gets a result which says that its outcome is
    unknown. An orphaned result becomes plain text, and a duplicate goes.

    Args:
        history: A list of messages, a request, a saved state, a `ChatResult`, `GroupChat` or `TaskResult`,
            the JSON text of one, or the path of a file that holds one.
    """
    is_text = isinstance(history, str) and bool(_JSON_START.match(history))
    if isinstance(history, (str, os.PathLike)) and not is_text:
        return repair_file(Path(history))[0]
    try:
        if is_text:
            fixed, text = _from_text(history.split("\n"))
            return Repaired(text or history, fixed.messages, fixed.changes)
        return _from_a_value(history)
    except (Unreadable, Unsupported) as error:
        raise LogError(f"cannot repair this {type(history).__name__}: {error}") from None


def repair_file(path: Path) -> tuple[Repaired, bytes]:
    """Also the file's new content. All that is not a changed value keeps its text."""
    try:
        _require_a_history(path)
        fixed, text = _from_text(detect.lines_of(path))
        return fixed, path.read_bytes() if text is None else text.encode(errors="backslashreplace")
    except (Unreadable, Unsupported) as error:
        line = getattr(error, "line", None)
        raise LogError(f"cannot repair {path}{f':{line}' if line else ''}: {error}") from None
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}") from error


def _require_a_history(path: Path) -> None:
    if detect.is_a_database(path):
        raise Unreadable(f"it is a database: {_EXPORT}")
    with suppress(NotALog), open_lines(path) as lines:
        if any(holds_chain_record(line) for _, line in lines):
            raise Unreadable(_IS_A_LOG)


def _require_repairable(found: Found) -> None:
    if found.format == ag2_events.FORMAT:
        raise Unreadable(f"it is an event log of ag2, which is read but never rewritten: {_EXPORT}")
    if not found.format.endswith("messages"):
        raise Unreadable(f"no provider is sent its form ({found.format}): {_EXPORT}")
    if found.is_mostly_skipped:
        raise Unreadable("most of it was not understood: cut it down to the history")
    if found.unread:
        raise Unreadable(found.unread)


def _from_a_value(value: Any) -> Repaired:
    if isinstance(value, Log):
        raise Unreadable(_IS_A_LOG)
    if hasattr(value, "groupchat"):
        raise Unreadable("a manager is not copied: give its `groupchat.messages`")
    if _is_yet_to_begin(value):
        return Repaired(snapshot(value), [], [])
    if not may_hold_messages(value):
        raise Unreadable("it is not a list of messages, a request, a saved state, a finished chat or a path")
    _require_repairable(histories.found_in_memory(value))
    (history,), messages, repairs = _repaired([value])
    return Repaired(history, messages, [change for _, each in repairs for change in each.changes])


def _is_yet_to_begin(value: Any) -> bool:
    """An empty list, or a request or a state that has only such, or a session that has none."""

    def has_an_empty_list(part: Any, depth: int) -> bool:
        fields = fields_of(part) if depth else {}
        is_here = any(isinstance(fields.get(key), list) and not fields[key] for key in LISTS)
        return is_here or any(has_an_empty_list(inner, depth - 1) for inner in fields.values())

    if isinstance(value, (list, tuple)):
        return not value
    may_be = is_an_empty_session(fields_of(value)) or has_an_empty_list(value, _DEEPEST_STATE)
    return may_be and not is_a_checkpoint(value) and not histories_in([value])


def _repaired(values: list[Any]) -> tuple[list[Any], list[Any], list[tuple[History, Repair]]]:
    values, repairs = snapshot(values), {}
    found = [history for history in histories_in(values) if not history.is_a_response()]
    if not found:
        raise Unreadable("it is a response: give the request that follows it")
    # A list within a message comes first, while that message is still in its place.
    for history in sorted(found, key=lambda each: -len(each.path)):
        history = history._replace(entries=reduce(_part, history.path, values))
        shape, of_chat = history.shape(), history.of_chat
        done = repair_of(history.messages(), shape, provider_for(shape.rules), of_chat)
        repairs[history.path], messages = (history, done), done.applied_to(history.entries)
        for fault in history._replace(entries=messages).faults():
            if fault.rejection:
                raise Unreadable(f"{fault.part.key}{of_chat} or its result is not in {shape.name}'s shape")
        values = _with(values, history.path, messages)
    return values, list(reduce(_part, found[0].path, values)), [repairs[each.path] for each in found]


def _part(value: Any, key: Any) -> Any:
    return value[key] if isinstance(value, (list, tuple)) else fields_of(value)[key]


def _with(value: Any, path: tuple[Any, ...], messages: list[Any]) -> Any:
    """A copy that has the messages at that path."""
    if not path:
        return tuple(messages) if isinstance(value, tuple) else messages
    key = path[0]
    part = _with(_part(value, key), path[1:], messages)
    if isinstance(value, tuple):
        return (*value[:key], part, *value[key + 1 :])
    if isinstance(value, BaseModel):
        return value.model_copy(update={key: part})
    if is_agent_frameworks(value, "AgentSession"):
        return type(value).from_dict(fields_of(value) | {key: part})
    made = copy.copy(value)
    if isinstance(value, (list, dict)):
        made[key] = part
    else:
        vars(made)[key] = part
    return made


def _from_text(lines: list[str]) -> tuple[Repaired, str | None]:
    """The new text is None if nothing has changed."""
    text = "\n".join(lines)
    try:
        found = detect.read_lines(lines)
    except Unreadable:
        values = values_in(text)[0]
        if len(values) == 1 and _is_yet_to_begin(values[0].value):
            return Repaired(values[0].value, [], []), None
        raise
    _require_repairable(found)
    values = values_in(text)[0]
    if not found.said:  # a server keeps them
        return Repaired(
            values[0].value if len(values) == 1 else [each.value for each in values], [], []
        ), None
    fixed, messages, repairs = _repaired([each.value for each in values])
    changes = [change for _, each in repairs for change in each.changes]
    is_json_lines = repairs[0][0].path == ()
    if is_json_lines:
        (outer, done), *inner = repairs
        handoffs = {each.path[0]: [outer.entries[each.path[0]]] for each, its in inner if its.changes}
        replacements = handoffs | done.replacements
    else:
        replacements = {
            history.path[0]: [fixed[history.path[0]]] for history, each in repairs if each.changes
        }
    whole = fixed if is_json_lines or len(fixed) > 1 else fixed[0]
    return Repaired(whole, messages, changes), _spliced(text, values, replacements) if changes else None


def _spliced(text: str, values: list[Value], replacements: dict[int, list[Any]]) -> str:
    pieces, copied = [], 0
    for index, new in sorted(replacements.items()):
        span = values[index].span
        pieces += [text[copied : span.start], "\n".join(_written_like(text[span], each) for each in new)]
        copied = span.stop + (not new and text.startswith("\n", span.stop))
    return "".join([*pieces, text[copied:]])


def _written_like(old: str, value: Any) -> str:
    try:
        is_encoded_twice = isinstance(json.loads(old, strict=False), str)
    except ValueError:
        return repr(value)
    indent = re.search(r"\n([ \t]+)", old)
    text = json.dumps(value, ensure_ascii=old.isascii(), indent=indent[1] if indent else None)
    return json.dumps(text) if is_encoded_twice else text
