"""Where two records part, in the user's terms."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from ..protocol.messages import as_text, tool_parts
from ..protocol.records.base import Record
from ..protocol.records.chat import ENDINGS

_ABSENT: Any = object()
_EXCERPT = 160
_KINDS = {
    "model": "model call",
    "human": "prompt",
    "code": "code run",
    "send": "message",
    "receive": "incoming message",
    "chat_end": "chat's end",
    "speaker": "choice of a speaker",
    "cancelled": "stopped step",
    "approval_request": "request for approval",
}
_ORIGINS = {
    "model": "its model",
    "tool": "a tool",
    "code": "code",
    "human": "a person",
    "rule": "a reply function",
    "default": "its default reply",
}
_ROLES = {"system": "system message", "tool": "tool result"}


def name_of(record: Record) -> str:
    agent, kind = record.get("agent") or record.get("sender"), record["kind"]
    if kind == "tool":
        what = f"run of {record.get('tool')}"
    elif kind == "local":
        what = "turn" if record.get("label") == "reply" else "note"
    else:
        what = _KINDS.get(kind, kind.replace("_", " "))
    return f"{agent}'s {what}" if agent else f"the {what}"


def contrast(first: Record | None, second: Record | None, labels: tuple[str, str]) -> list[str]:
    """Lines that show the first difference between two views. None stands for no event."""
    width = max(map(len, labels)) + 1

    def labelled(*texts: str) -> list[str]:
        return [f"  {label + ':':<{width}} {text}" for label, text in zip(labels, texts, strict=True)]

    if not (first and second and first["kind"] == second["kind"]) or _ends(first) != _ends(second):
        return [*labelled(_in_a_line(first), _in_a_line(second)), *filter(None, [_question(first, second)])]
    path, ours, theirs = _first_difference(first, second, "")
    path = path.lstrip(".")
    if all(worded := [_field_in_words(view, path) for view in (first, second)]):
        advice = ["Was the tool renamed, or is it no longer registered?"] if path == "unregistered" else []
        return [*labelled(*worded), *advice]
    texts = isinstance(ours, str) and isinstance(theirs, str)
    common = len(os.path.commonprefix([ours, theirs])) if texts else 0  # noqa: RUF071
    start = max(0, common - _EXCERPT // 4)
    meaning = _change_of_request(first, second, path) if first["kind"] == "model" else ""
    return [
        f"  in {path}",
        *labelled(_excerpt(ours, start), _excerpt(theirs, start)),
        *filter(None, [meaning]),
    ]


def _ends(view: Record | None) -> bool:
    return view is not None and (view["kind"] == "chat_end" or "ends_the_chat" in view)


def _question(first: Record | None, second: Record | None) -> str:
    if _ends(first) != _ends(second):
        return "Has a termination condition, a limit on turns or the way of summing up changed?"
    kinds = {view and view["kind"] for view in (first, second)}
    return "Have the group's members changed?" if kinds == {"send", "speaker"} else ""


def is_about_the_set_up(first: Record | None, second: Record | None) -> bool:
    """As against the data, which a tool might have changed."""
    if not (first and second):
        return False
    kinds = {first["kind"], second["kind"]}
    differs = any(first.get(key) != second.get(key) for key in ("parameters", "unregistered"))
    return (differs and len(kinds) == 1) or kinds == {"send", "speaker"}


def _in_a_line(view: Record | None) -> str:
    if view is None:
        return "nothing"
    if _ends(view):
        return _field_in_words(view, "cause") or f"{view['agent']} gives no reply, which ends the chat"
    whom = view.get("peer") or view.get("recipient")
    link = {"receive": "from", "chat_start": "with"}.get(view["kind"], "to")
    said = ", ".join(f"{tool}()" for _, tool in tool_parts(view).calls) or as_text(view.get("content"))
    if view["kind"] == "model" and view["messages"]:
        said = as_text(view["messages"][-1].get("content"))
    worded = view["kind"] == "speaker" and _field_in_words(view, "peer")
    head = worded or name_of(view) + (f" {link} {whom}" if whom else "")
    return f"{head}: {_excerpt(said, 0)}" if said else head


def _field_in_words(view: Record, field: str) -> str:
    """For those of the log's own fields that no user has ever set."""
    who, value, kind = view.get("agent", view.get("sender")), view.get(field), view["kind"]
    match field:
        case "unregistered":
            return f"{who} has {'no' if value else 'a'} tool named {view['tool']}"
        case "failed":
            return f"the tool {'fails' if value else 'succeeds'}: {_excerpt(view.get('content'), 0)}"
        case "error":
            return f"it raises {value}" if value else "it raises nothing"
        case "exit_code":
            return f"the code exits with status {value}"
        case "origin":
            return f"{who}'s reply comes from {_ORIGINS.get(str(value), value)}"
        case "cause" if value:
            return f"the chat ends: {ENDINGS.get(value, value)}"
        case "withheld":
            return f"{who}'s reply is {'held back by a stop' if value else 'given'}"
        case "peer" if kind == "speaker":
            return f"{who} picks {value or 'nobody'} to speak"
        case "handoff":
            return f"{who} hands over to {value or 'nobody'}"
        case "purpose":
            return f"{who} asks its model{' who should speak' if value == 'speaker' else ''}" + (
                " by its own code" if value == "direct" else ""
            )
        case "agent" | "peer" | "sender" | "recipient" | "tool":
            return _in_a_line(view)
    return ""


def _change_of_request(first: Record, second: Record, path: str) -> str:
    whose = f"{second['agent']}'s"
    if found := re.match(r"messages\[(\d+)\]", path):
        index, counts = int(found[1]), (len(first["messages"]), len(second["messages"]))
        if index >= min(counts):
            return f"{whose} model is sent {counts[1]} messages instead of {counts[0]}."
        role = _ROLES.get(first["messages"][index].get("role"), f"message {index + 1} of {counts[0]}")
        return f"In {whose} prompt, {'the ' if not role.startswith('message') else ''}{role} has changed."
    before, after = _tools_of(first), _tools_of(second)
    gone, new = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    if len(gone) == len(new) == 1:
        return f"{whose} model is offered the tool {new[0]} in the place of {gone[0]}."
    if gone or new:
        changes = [
            f"{word} offered {', '.join(names)}"
            for word, names in (("no longer", gone), ("now", new))
            if names
        ]
        return f"{whose} model is {', and '.join(changes)}."
    if changed := [name for name in before if before[name] != after[name]]:
        return f"The description or the parameters of the tool {changed[0]} have changed."
    setting = re.match(r"parameters\[\d+\]\.(\w+)", path)
    return f"{whose} setting `{setting[1]}` has changed." if setting else ""


def _tools_of(view: Record) -> dict[str, Any]:
    return {str(tool.get("name")): tool for tool in tools_in(view.get("parameters"))}


def tools_in(parameters: Any) -> list[Record]:
    """The schemas that a model call's parameters offer, however the provider wraps them."""
    first = parameters[0] if isinstance(parameters, list) and parameters else None
    offered = first.get("tools") or first.get("functions") if isinstance(first, dict) else None
    tools = [tool for tool in offered if isinstance(tool, dict)] if isinstance(offered, list) else []
    return [tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools]


def _first_difference(first: Any, second: Any, path: str) -> tuple[str, Any, Any]:
    if isinstance(first, dict) and isinstance(second, dict):
        parts = [(f".{key}", first.get(key, _ABSENT), second.get(key, _ABSENT)) for key in first | second]
    elif isinstance(first, list) and isinstance(second, list):
        length = max(len(first), len(second))
        padded = [items + [_ABSENT] * (length - len(items)) for items in (first, second)]
        parts = [(f"[{index}]", padded[0][index], padded[1][index]) for index in range(length)]
    else:
        return path, first, second
    return next(
        (_first_difference(a, b, path + step) for step, a, b in parts if a != b), (path, first, second)
    )


def _excerpt(value: Any, start: int) -> str:
    if value is _ABSENT:
        return "nothing"
    text = json.dumps(value[start:] if start else value, ensure_ascii=False)
    return ("..." if start else "") + text[:_EXCERPT] + ("..." if len(text) > _EXCERPT else "")
