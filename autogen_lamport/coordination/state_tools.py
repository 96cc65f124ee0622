"""Shared state as tools. The hosts read these functions' annotations, which therefore are not postponed."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from ..protocol.errors import LamportError, LogError, ProtocolViolation, ReplayDivergence
from ..protocol.messages import CallKey
from ..protocol.values import encode
from ..run.recorder import Recorder

Key = Annotated[str, "The key, such as 'draft' or 'auth/config'."]
Base = Annotated[int, "The version that you last read, or 0 for a new key."]


def answered(recorder: Recorder, act: Callable[[str], Any]) -> str:
    """What a tool tells the model, having acted as its caller."""
    caller = _caller(recorder)
    try:
        result = act(caller)
    except ProtocolViolation as refusal:
        result = {"refused": refusal.finding.code, "reason": refusal.finding.message}
    except (LogError, ReplayDivergence):
        raise
    except LamportError as mistake:
        result = {"error": str(mistake)}
    return result if isinstance(result, str) else json.dumps(encode(result), ensure_ascii=False)


def tools_for(state: Any) -> list[Callable[..., str]]:
    answer = partial(answered, state._steps.recorder)

    def read(key: Key) -> str:
        """Read a shared value, with its version and who wrote it. Version 0 means that it is new."""

        def act(caller: str) -> Any:
            found = state.read(key, by=caller)
            return {"key": found.key, "value": found.value, "version": found.version, "by": found.by}

        return answer(act)

    def write(key: Key, value: Annotated[str, "The whole new value."], base: Base) -> str:
        """Write a shared value. It is refused if somebody has changed it since the version that you read."""
        return answer(
            lambda caller: {"key": key, "version": state.write(key, value, by=caller, base=base).version}
        )

    def list_keys(pattern: Annotated[str, "Such as 'auth/*'."] = "*") -> str:
        """List the keys of the shared values that you may read."""
        return answer(lambda caller: {"keys": state.keys(pattern, by=caller)})

    def delete(key: Key, base: Base) -> str:
        """Delete a shared value. It is refused if somebody has changed it since the version that you read."""
        return answer(lambda caller: {"key": key, "version": state.delete(key, by=caller, base=base).version})

    tools: dict[str, Callable[..., str]] = {"read": read, "write": write, "list": list_keys, "delete": delete}
    suffix = re.sub(r"[^A-Za-z0-9_-]", "_", state._steps.piece)[:50]  # what providers allow in a tool's name
    for verb, tool in tools.items():
        tool.__name__ = tool.__qualname__ = f"{verb}_{suffix}"
    return list(tools.values())


def _caller(recorder: Recorder) -> str:
    """The author of the tool call that is running, who need not be the agent that runs it."""
    with recorder.journal as journal, journal.lock:
        tool = recorder.calls.under_way(journal.place().within)
        if tool is None or tool["kind"] != "tool":
            raise LamportError(
                "these tools work only when an agent attached to their run calls them: "
                "in your own code, use the methods of SharedState or Memory"
            )
        keys = [CallKey(tool.get("call_id", "")), CallKey(tool["tool"], legacy=True)]
        call = journal.rules.tool_calls.given_to(tool["agent"], keys, tool["tool"], tool.get("chat_id"))
        if call is None or call.made.sender is None:
            raise LamportError("the run cannot tell who made this tool call: give `sender` to generate_reply")
        return call.made.sender
