"""Microsoft Agent Framework's dumped messages, each a role and a list of typed `contents`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..messages import Message
from .base import Block, Shape, blocks_in, chat_call, spelt_out

CALL, RESULT = "function_call", "function_result"
HANDOFF_PREFIX = "handoff_to_"  # of a tool's name
# Set on the holder of a list to which a workflow has yet to add messages.
MORE_IS_PENDING = "more_is_pending"
_ASKED, _DECIDED = "function_approval_request", "function_approval_response"
# These steer the framework, and no provider is sent them.
_UNSAID = ("usage", _ASKED, _DECIDED)
_OF_COMPACTION = ("_excluded", "_exclude_reason")
RESPONSE = "agent_response"  # the `type` of one run's messages, which may answer the calls of the run before


class AgentFramework(Shape):
    """A call that the provider runs, or that the framework holds back, is only a part of the content."""

    name = "Agent Framework"

    def __init__(self, messages: list[Message], request: Message) -> None:
        is_continued = request.get("service_session_id") or request.get("type") == RESPONSE
        self.rules = "responses-continued" if is_continued else ""
        # By equality, since a live message is dumped anew each time.
        self._unpaired: defaultdict[tuple[str, str], list[Message]] = defaultdict(list)
        for message, block in _unpaired_in(messages, bool(request.get(MORE_IS_PENDING))):
            self._unpaired[block["type"], _id_of(block)].append(message)

    @staticmethod
    def claims(message: Message) -> bool:
        return "role" in message and isinstance(message.get("contents"), list)

    def to_chat(self, message: Message) -> list[Message]:
        if not self.claims(message):
            return [message]
        calls, results = self.calls_in(message), self.results_in(message)
        paired = {id(block) for block in (*calls, *results)}
        blocks = _said_in(message)
        parts = [_as_part(block) for block in blocks if id(block) not in paired]
        is_a_text = len(parts) == 1 and parts[0].get("type") == "text"
        role = message["role"]
        role = role.get("value") if isinstance(role, dict) else role  # as the previews saved it
        said: Message = {
            "role": "user" if role == "tool" else role,  # or it would pass for one more result
            "content": parts[0]["text"] if is_a_text else parts or None,
        }
        if author := message.get("author_name"):
            said["name"] = author
        if calls:
            said["tool_calls"] = [
                chat_call(one.get("call_id"), one.get("name"), one.get("arguments")) for one in calls
            ]
        answers = [
            {"role": "tool", "tool_call_id": one.get("call_id"), "content": _outcome(one)} for one in results
        ]
        rest = [said] if parts or calls else []
        return [*answers, *rest] if results and blocks[0] is results[0] else [*rest, *answers]

    def calls_in(self, message: Message) -> list[Block]:
        return [one for one in self._paired(message, CALL) if not one.get("hosted")]

    def results_in(self, message: Message) -> list[Block]:
        hosted = {_id_of(one) for one in _of_type(message, CALL) if one.get("hosted")}
        return [one for one in self._paired(message, RESULT) if _id_of(one) not in hosted]

    def _paired(self, message: Message, kind: str) -> list[Block]:
        blocks = _of_type(message, kind)
        return [one for one in blocks if message not in self._unpaired.get((kind, _id_of(one)), ())]

    def with_id(self, block: Block, call_id: str) -> Block:
        return block | {"call_id": call_id}

    def result_for(self, call: Block, text: str) -> Block:
        result = {"type": RESULT, "call_id": call.get("call_id"), "result": text}
        return result | {"items": [_text(text)]} | ({"id": call["id"]} if "id" in call else {})

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        message = message or {"type": "message", "role": "tool", "contents": []}
        own = {id(one) for one in self.results_in(message)}
        others = [one for one in message["contents"] if id(one) not in own]
        message = _compacted_like(calling, message | {"contents": [*results, *others]})
        return [message] if results or others else []

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        message = self.from_a_user(f"{heading}\n{_outcome(result)}")
        message["contents"] += [one for one in blocks_in(result, "items") if one.get("type") != "text"]
        return _compacted_like(holder, message)

    def from_a_user(self, text: str) -> Message:
        return {"type": "message", "role": "user", "contents": [_text(text)]}


def _compacted_like(model: Message, message: Message) -> Message:
    """A result that is sent without its call would be an orphan, and the other way round."""
    theirs, own = (each.get("additional_properties") for each in (model, message))
    if not (isinstance(theirs, dict) and "_excluded" in theirs):
        return message
    marks = {key: theirs[key] for key in _OF_COMPACTION if key in theirs}
    return message | {"additional_properties": (own if isinstance(own, dict) else {}) | marks}


def _unpaired_in(messages: list[Message], more_is_pending: bool) -> Iterator[tuple[Message, Block]]:
    """The results of hosted calls, and the calls that rightly have no result."""
    last = max((at for at, message in enumerate(messages) if _speaks(message)), default=-1)
    calls: list[tuple[int, Block]] = []
    latest: dict[str, tuple[int, Block]] = {}
    answered: set[int] = set()
    asked: dict[int, int] = {}  # a call that waits for a person, and its message
    for at, message in enumerate(messages):
        for block in blocks_in(message, "contents"):
            kind, subject = block.get("type"), block.get(CALL)
            if kind == CALL:
                calls.append((at, block))
                latest[_id_of(block)] = at, block
            elif found := latest.get(_id_of(subject if isinstance(subject, dict) else block)):
                place, call = found
                if kind == RESULT:
                    answered.add(id(call))
                    if call.get("hosted"):
                        yield message, block
                if kind == _ASKED and id(call) not in answered:
                    asked[id(call)] = place
                elif kind == RESULT or (kind == _DECIDED and at < last):  # a last one is yet to be acted on
                    asked.pop(id(call), None)
    # All the calls of a turn wait with any one of them.
    waiting = {*asked.values()}
    if more_is_pending or any(at == last and _is_answered_next_turn(call) for at, call in calls):
        waiting.add(last)
    for at, call in calls:
        if id(call) not in answered and (at in waiting or call.get("informational_only")):
            yield messages[at], call


def _is_answered_next_turn(call: Block) -> bool:
    """By the program, or by a handoff's executor, which keeps the result until its agent speaks again."""
    return bool(call.get("user_input_request")) or str(call.get("name")).startswith(HANDOFF_PREFIX)


def _speaks(message: Message) -> bool:
    return not AgentFramework.claims(message) or bool(_said_in(message))


def _said_in(message: Message) -> list[Block]:
    """The framework takes a bare string for a text."""
    blocks = (one if isinstance(one, dict) else _text(spelt_out(one)) for one in message["contents"])
    return [one for one in blocks if one.get("type") not in _UNSAID]


def _of_type(message: Message, kind: str) -> list[Block]:
    return [one for one in blocks_in(message, "contents") if one.get("type") == kind]


def _id_of(block: Block) -> str:
    return str(block.get("call_id"))


def _outcome(result: Block) -> str:
    texts = (spelt_out(one.get("text")) for one in blocks_in(result, "items") if one.get("type") == "text")
    return spelt_out(result.get("result")) or "\n".join(texts)


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _as_part(block: Block) -> dict[str, Any]:
    """Without its IDs, which are random."""
    kind = block.get("type")
    if kind == "text":
        return _text(spelt_out(block.get("text")))
    if kind == "text_reasoning":
        return {"type": "thinking", "thinking": spelt_out(block.get("text"))}
    if kind in ("data", "uri") and str(block.get("media_type")).startswith("image/"):
        return {"type": "image_url", "image_url": {"url": block.get("uri")}}
    if kind == CALL:
        kind = "hosted_call" if block.get("hosted") or block.get("informational_only") else "waiting_call"
        return {"type": kind, "name": block.get("name"), "input": block.get("arguments")}
    if kind == RESULT:
        return {"type": "hosted_result", "text": _outcome(block)}
    return {key: value for key, value in block.items() if key not in ("id", "additional_properties")}
