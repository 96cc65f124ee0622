"""Counts a served call as the host's clients count a real one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autogen_core.models import RequestUsage

from ...protocol.records.base import Record


def book_usage(clients: Sequence[Any], usage: Record, content: Any = None) -> None:
    """`clients` are the one that was called, and those that it wraps."""
    if len(clients) > 1 and usage.get("cached"):
        return
    attributes = getattr(clients[-1], "__dict__", {})
    prompt, completion = usage["prompt_tokens"], usage["completion_tokens"]
    for name in ("_total_usage", "_actual_usage"):
        if isinstance(total := attributes.get(name), RequestUsage):
            attributes[name] = RequestUsage(
                total.prompt_tokens + prompt, total.completion_tokens + completion
            )
    if "_cur_usage" in attributes and "chat_completions" in attributes:  # the host's scripted client
        attributes["_cur_usage"] = RequestUsage(prompt, completion)
        upcoming = attributes["chat_completions"][attributes["_current_index"] :][:1]
        if upcoming and content in (None, getattr(upcoming[0], "content", upcoming[0])):
            attributes["_current_index"] += 1
