"""Model calls. Most pass through one method of the agent; the rest are caught at the host's client."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from ...protocol.messages import Message
from ...protocol.records import Record
from ...run.stopping import Halted
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.parameters import parameters_in
from ..shared.scope import Scope, innermost
from ..shared.session import Actor
from .host import book_usage
from .member import member_of


class ModelCall(Job):
    kind = "model"

    def __init__(
        self, actor: Actor, client: Any, messages: Any, extras: Mapping[str, Any], purpose: str
    ) -> None:
        super().__init__(actor)
        self.client = client
        self._messages = messages if isinstance(messages, (list, tuple)) else [messages]
        self._extras = extras
        self._purpose = purpose

    def request(self) -> Record:
        configs = getattr(self.client, "_config_list", None)
        parameters = (
            [parameters_in({**self._extras, **config}) for config in configs]
            if isinstance(configs, list)
            else []
        )
        # One agent may be in several chats at once, each with a history of its own.
        series = self.actor.requests[self._purpose, id(self.scope.turn and self.scope.turn.sender)]
        fields = series.fields(self.session.journal, self._messages, parameters)
        return fields if self._purpose == "reply" else fields | {"purpose": self._purpose}

    def outcome(self, value: Any) -> Outcome:
        return Outcome(value, {"whole": True}) if isinstance(value, dict) else Outcome({"content": value}, {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        book_usage(self.client, work.usage)
        if self._messages and isinstance(self._messages[-1], dict):
            self._messages[-1].pop("context", None)  # as the host does
        return outcome.body if outcome.fields.get("whole") else outcome.body.get("content")

    def cancelled(self) -> Any:
        self.unwind_turn()

    def note_in_turn(self, value: Any) -> None:
        if self._purpose != "speaker":
            super().note_in_turn(value)


class DirectModelCall(ModelCall):
    """Multimodal agents, SocietyOfMind, guardrails and users' own code call the client themselves."""

    def outcome(self, value: Any) -> Outcome:
        choices = self.client.extract_text_or_completion_object(value)
        reasons = [getattr(choice, "finish_reason", None) for choice in getattr(value, "choices", None) or ()]
        return Outcome(
            {"choices": [_as_message(choice) for choice in choices], "finish_reasons": reasons}, {}
        )

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        from openai.types.chat import ChatCompletionMessage

        book_usage(self.client, work.usage)
        stored = outcome.body["choices"]
        messages = [
            ChatCompletionMessage.construct(
                **(one if isinstance(one, dict) else {"role": "assistant", "content": one})
            )
            for one in stored
        ]
        extracted = [
            message if isinstance(one, dict) else one for one, message in zip(stored, messages, strict=True)
        ]
        usage = work.usage[-1] if work.usage else {}
        return SimpleNamespace(
            choices=[
                SimpleNamespace(index=index, message=message, finish_reason=reason)
                for index, (message, reason) in enumerate(
                    zip_longest(messages, outcome.body["finish_reasons"])
                )
            ],
            model=usage.get("model"),
            cost=usage.get("cost", 0),
            usage=SimpleNamespace(**usage) if usage else None,
            message_retrieval_function=lambda response: extracted,
        )

    def cancelled(self) -> Any:
        raise Halted

    def note_in_turn(self, value: Any) -> None:
        first = next(iter(getattr(value, "choices", None) or ()), None)
        super().note_in_turn(getattr(getattr(first, "message", None), "content", None))


def _as_message(choice: Any) -> Message | Any:
    return choice.model_dump() if isinstance(choice, BaseModel) else choice


def reply_from_client(actor: Actor, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _call(actor, "reply", *args, **kwargs).perform(lambda: original(*args, **kwargs))


def speaker_from_client(
    actor: Actor, scope: Scope, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """The call of a throwaway selection agent is its manager's, in whatever thread it is made."""
    with scope.inner():
        return _call(actor, "speaker", *args, **kwargs).perform(lambda: original(*args, **kwargs))


def _call(
    actor: Actor, purpose: str, /, llm_client: Any, messages: Any, cache: Any = None, **extras: Any
) -> ModelCall:
    return ModelCall(actor, llm_client, messages, extras, purpose)


def create(
    owner_of: Callable[[Any], Actor | None], original: Callable[..., Any], client: Any, /, **config: Any
) -> Any:
    scope = innermost()
    if scope is None:
        actor = owner_of(client)
    else:
        speaking = scope.turn.agent if scope.turn else scope.chat and scope.chat.sender
        actor = member_of(speaking) or scope.session.program
    if actor is None:
        return original(**config)
    messages = config.get("messages") or config.get("prompt") or []
    return DirectModelCall(actor, client, messages, config, "direct").perform(lambda: original(**config))


def update_usage(original: Callable[..., Any], client: Any, /, actual_usage: Any, total_usage: Any) -> Any:
    """Every kind of client reports here, cached replies included."""
    scope = innermost()
    if scope and scope.work and scope.work.kind == "model" and isinstance(total_usage, dict) and total_usage:
        scope.work.add_usage(total_usage, cached=actual_usage is None)
    return original(actual_usage=actual_usage, total_usage=total_usage)
