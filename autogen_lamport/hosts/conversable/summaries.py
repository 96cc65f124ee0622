"""A chat's summary, which is the last thing that a chat does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import Call, Halted, Outcome, is_json, scope_in
from . import closing
from .internals import Agent
from .member import Member


class _OwnSummary(Call):
    """The user's own method may do anything. The host's are a rule and a model call."""

    kind = "summary"

    def request(self) -> Record:
        return {}

    def effects(self, value: Any) -> Message:
        return {} if is_json(value) else self.with_types(value)

    def load(self, outcome: Outcome) -> Any:
        return self.exactly(outcome, outcome.body["content"])

    def refused(self) -> Any:
        return ""


def summarize_chat(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    method, recipient = _arguments(*args, **kwargs)
    if _stopped(member, recipient):
        return ""
    try:
        if callable(method):
            summary = _OwnSummary(member).perform(lambda: original(*args, **kwargs))
        else:
            summary = original(*args, **kwargs)
    except Halted:
        summary = ""
    return "" if method not in (None, "last_msg") and _stopped(member, recipient) else summary


def _arguments(
    summary_method: Any, summary_args: Any, recipient: Agent = None, *_: Any, **__: Any
) -> tuple[Any, Agent]:
    return summary_method, recipient


def _stopped(member: Member, recipient: Agent) -> bool:
    if not scope_in(member.host).cancel_if_stopped("summary", member):
        return False
    closing.close_pair(member.agent, recipient)
    return True
