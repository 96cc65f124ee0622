"""Model calls, on whichever `ChatCompletionClient` they are made."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage

from ...protocol.agentchat_shapes import as_chat_message
from ...protocol.records import Record
from ...run.stopping import Halted
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.parameters import parameters_in
from ..shared.scope import innermost
from ..shared.secrets import secrets_in
from ..shared.session import Actor
from .session import SESSIONS, Session, member_of


class ModelCall(Job):
    kind = "model"

    def __init__(self, actor: Actor, client: Any, /, messages: Any, **options: Any) -> None:
        super().__init__(actor)
        self._client, self._messages, self._options = client, messages, options

    def request(self) -> Record:
        self.session.journal.masks.hide(secrets_in(getattr(self._client, "_raw_config", None)))
        options, configured = self._options, getattr(self._client, "_create_args", None)
        given = {
            **(configured if isinstance(configured, Mapping) else {}),
            **options.get("extra_create_args", {}),
            "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())] or None,
            "tool_choice": getattr(options.get("tool_choice"), "name", options.get("tool_choice")),
            "response_format": options.get("json_output"),
        }
        messages = [_as_message(message) for message in self._messages]
        return self.actor.requests["reply"].fields(self.session.journal, messages, [parameters_in(given)])

    def outcome(self, value: Any) -> Outcome:
        body = as_chat_message(value.model_dump() | {"type": "AssistantMessage"}) or {}
        body.pop("role", None)
        return Outcome(body | {"thought": value.thought, "finish_reasons": [value.finish_reason]}, {})

    def usage_of(self, value: Any, work: Work) -> None:
        tokens = value.usage.prompt_tokens, value.usage.completion_tokens
        model = getattr(self._client, "_create_args", {}).get("model", "")
        usage = {
            "model": model,
            "prompt_tokens": tokens[0],
            "completion_tokens": tokens[1],
            "total_tokens": sum(tokens),
        }
        work.add_usage(usage, cached=value.cached)

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        body, usage = outcome.body, work.usage[-1]
        calls = [FunctionCall(id=call["id"], **call["function"]) for call in body.get("tool_calls", ())]
        return CreateResult(
            finish_reason=body["finish_reasons"][0],
            content=body["content"] if "tool_calls" not in body else calls,
            usage=RequestUsage(usage["prompt_tokens"], usage["completion_tokens"]),
            cached=usage.get("cached", False),
            thought=body["thought"],
        )

    def delivered(self, result: Any) -> Any:
        """A tool call that comes back after a stop is logged, and kept out of the agent's context."""
        if isinstance(result.content, list) and not self._is_part_of_another():
            with self.session.journal:
                if self.session.forbids("tool", self.actor, self.scope):
                    raise Halted
        return result


def _as_message(message: Any) -> Record:
    dumped = message.model_dump()
    named = {"name": dumped["source"]} if "source" in dumped else {}
    return (as_chat_message(dumped) or {}) | named


def current_actor(client: Any = None) -> Actor | None:
    scope = innermost()
    if scope is None:
        for each in SESSIONS.all():  # the program is calling an attached agent's client itself
            if any(getattr(runner, "_model_client", None) is client for runner in each.runners()):
                return each.program
        session = next(iter(SESSIONS.collectors), None) or SESSIONS.replaying()
        return session.program if session else None
    if not isinstance(scope.session, Session):
        return None
    return (
        member_of(scope.turn.agent if scope.turn else scope.chat and scope.chat.sender)
        or scope.session.program
    )


async def create(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    actor = current_actor(client)
    if actor is None:
        return await original(*args, **kwargs)
    call = ModelCall(actor, client, *args[:1], **kwargs)
    return call.delivered(await call.a_perform(lambda: original(*args, **kwargs)))


def create_stream(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    actor = current_actor(client)
    if actor is None:
        return original(*args, **kwargs)
    return _streamed(ModelCall(actor, client, *args[:1], **kwargs), lambda: original(*args, **kwargs))


async def _streamed(call: ModelCall, start: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
    async with aclosing(call.a_stream(start, CreateResult)) as items:
        async for item in items:
            if isinstance(item, CreateResult) and call.served and isinstance(item.content, str):
                yield item.content  # the chunks are not logged, so a replay gives one
            yield call.delivered(item) if isinstance(item, CreateResult) else item
