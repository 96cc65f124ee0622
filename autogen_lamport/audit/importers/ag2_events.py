"""The event log of ag2 1.x. Each line names a class, which is read as a word and never imported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...protocol.messages import Message, as_text
from ...protocol.rules.saved_histories import UNJUDGED
from ...protocol.shapes.base import Block, blocks_in, chat_call, spelt_out
from .found import Found, Said, Unreadable
from .unread import spells_a_call
from .values import Value

FORMAT = "ag2 event log"
_ASIDES = {"HumanInputRequest": "assistant", "ToolApprovalRequest": "assistant", "HumanMessage": "user"}
_RESULTS = ("ToolResultEvent", "ToolErrorEvent", "ToolNotFoundEvent")
_LAST_TIME = 1e11
_OF_A_SENT_EVENT = {"parts", "results", "message", "summary", "parent_id"}
# Their clients send a result that no batch follows, and leave out whatever has no other half.
_MENDING_PROVIDERS = ("anthropic", "bedrock")


def from_records(values: Sequence[Value]) -> Found | None:
    if len(values) == 1 and isinstance(values[0].value, list):  # the lines, gathered in one list
        values = [Value(each, 0) for each in values[0].value]
    records = [_as_logged(each.value) for each in values]
    events = list(filter(_is_an_event, records))
    if not any(event["type"].startswith("ag2.") for event in events):
        return None
    providers = (event["data"].get("provider") for event in reversed(events))
    reading = _Reading(is_mended=next(filter(None, providers), None) in _MENDING_PROVIDERS)
    for number, (record, each) in enumerate(zip(records, values, strict=True), 1):
        reading.add(record, number, each.line or None)
    return reading.end()


def _as_logged(record: Any) -> Any:
    """ag2's Redis stream keeps an event's class among its fields."""
    is_flat = isinstance(record, dict) and "__event__" in record
    return {"type": record["__event__"], "data": record} if is_flat else record


def _is_an_event(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("type"), str)
        and isinstance(record.get("data"), dict)
    )


class _Reading:
    """The model is sent requests, responses, batches of results and summaries. Only those are judged.

    A call is logged in its response, in a batch and alone, and a result alone and then in a batch.
    """

    def __init__(self, is_mended: bool) -> None:
        self._is_mended = is_mended
        self._found = Found(f"{FORMAT}, whose client leaves out unpaired calls" if is_mended else FORMAT)
        self._called: set[str] = set()
        self._lone_results: dict[str, Said] = {}
        self._repeated: set[int] = set()

    def add(self, record: Any, number: int, line: int | None) -> None:
        found = self._found
        sayings = self._said_in(record["type"], record["data"]) if _is_an_event(record) else None
        if sayings is None:
            found.unread_entries += 1
            if not found.unread and _may_hide_a_call(record):
                found.unread = f"entry {number} holds a tool call or a result in an event that is not read"
        found.skipped += not sayings
        for said in sayings or ():
            time = record["data"].get("created_at")
            said.time = time if isinstance(time, (int, float)) and 0 <= time < _LAST_TIME else 0
            said.number, said.line = number, line
            found.said.append(said)

    def end(self) -> Found:
        found = self._found
        found.said = [said for said in found.said if id(said) not in self._repeated]
        found.skipped += len(self._repeated)
        if not found.said:
            raise Unreadable("it is an event log of ag2, and holds no request, response or result")
        if found.unread or self._is_mended:
            for said in found.said:
                said.thread = UNJUDGED
        return found

    def _said_in(self, name: str, data: Block) -> list[Said] | None:
        """None if the event is not understood."""
        kind = name.rpartition(".")[2]
        if kind.endswith("ModelRequest") and _holds_objects(data, "parts"):
            return [Said({"role": "user", "content": _content(data)})]
        if kind == "ModelResponse":
            return self._response(data)
        if kind == "ToolResultsEvent" and _holds_objects(data, "results"):
            return list(map(self._result, data["results"]))
        if kind == "CompactionSummary":
            return [Said({"role": "user", "content": spelt_out(data.get("summary"))})]
        if kind in _ASIDES:
            return [_aside(_ASIDES[kind], spelt_out(data.get("content")))]
        if kind.endswith(("Reasoning", "ReasoningEvent")) and isinstance(data.get("content"), str):
            return [_aside("assistant", [{"type": "thinking", "thinking": data["content"]}])]
        if kind == "ToolCallsEvent":
            return []
        if kind.endswith("ToolCallEvent"):
            return self._lone_call(data, _is_hosted(kind))
        if kind.endswith(_RESULTS):
            return [self._lone_result(data, _is_hosted(kind))]
        if not name.startswith("ag2."):  # the program's own, which may derive from one that is sent
            return None if _OF_A_SENT_EVENT & data.keys() or _may_hide_a_call((name, data)) else []
        # A task names the call that began it.
        is_bookkeeping = not kind.endswith(("ModelRequest", "ToolResultsEvent"))
        return [] if is_bookkeeping and (kind.startswith("Task") or not spells_a_call(str(data))) else None

    def _response(self, data: Block) -> list[Said] | None:
        batch, text = data.get("tool_calls") or {"calls": []}, data.get("message")
        if not _holds_objects(batch, "calls"):
            return None
        # A forced one hands the model's calls on to a client, which is to run them.
        known = self._called if data.get("response_force") else ()
        calls = [call for call in batch["calls"] if str(call.get("id")) not in known]
        self._called.update(str(call.get("id")) for call in calls)
        message: Message = {
            "role": "assistant",
            "content": text.get("content") if isinstance(text, dict) else text,
        }
        if calls:
            message["tool_calls"] = [
                chat_call(call.get("id"), call.get("name"), call.get("arguments")) for call in calls
            ]
        return [Said(message)] if calls or text or not batch["calls"] else []

    def _result(self, data: Block) -> Said:
        if lone := self._lone_results.pop(str(data.get("parent_id")), None):
            self._repeated.add(id(lone))
        return Said({"role": "tool", "tool_call_id": data.get("parent_id"), "content": _outcome(data)})

    def _lone_call(self, data: Block, is_hosted: bool) -> list[Said]:
        if str(data.get("id")) in self._called:
            return []
        self._called.add(str(data.get("id")))
        kind = "hosted_call" if is_hosted else "unsent_call"
        return [
            _aside("assistant", [{"type": kind, "name": data.get("name"), "input": data.get("arguments")}])
        ]

    def _lone_result(self, data: Block, is_hosted: bool) -> Said:
        """No batch follows a final result, so most clients' next request has the call alone."""
        call_id, text = str(data.get("parent_id")), as_text(_outcome(data))
        if is_hosted:
            return _aside("assistant", [{"type": "hosted_result", "text": text}])
        remark = f'ag2 does not send the model this result of call "{call_id}":\n{text}'
        said = self._result(data) if self._is_mended else _aside("system", remark)
        self._lone_results[call_id] = said
        return said


def _aside(role: str, content: Any) -> Said:
    return Said({"role": role, "content": content}, thread=UNJUDGED, aside=True)


def _is_hosted(kind: str) -> bool:
    return "BuiltinTool" in kind or "ServerTool" in kind


def _may_hide_a_call(record: Any) -> bool:
    """A result has no key that spells it."""
    return spells_a_call(text := str(record)) or "ToolResult" in text or "ToolCall" in text


def _holds_objects(holder: Any, key: str) -> bool:
    items = holder.get(key) if isinstance(holder, dict) else None
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)


def _outcome(event: Block) -> Any:
    result = event.get("result")
    inner = result.get("data") if isinstance(result, dict) else None
    return _content(inner) if isinstance(inner, dict) and "parts" in inner else spelt_out(result)


def _content(holder: Block) -> Any:
    parts = list(map(_as_part, blocks_in(holder, "parts")))
    return parts[0]["text"] if len(parts) == 1 and "text" in parts[0] else parts or ""


def _as_part(part: Block) -> Block:
    """A file is only named."""
    kind = str(part.get("__event__")).rpartition(".")[2]
    if kind in ("TextInput", "DataInput"):
        value = part.get("content", part.get("data"))
        if isinstance(value, dict) and value.keys() & {"__pydantic__", "__dataclass__"}:
            value = value.get("data")
        return {"type": "text", "text": spelt_out(value)}
    return {"type": kind, **{key: part[key] for key in ("url", "media_type", "file_id") if key in part}}
