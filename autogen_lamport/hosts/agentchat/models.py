"""Model calls, on whichever `ChatCompletionClient` they are made."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from typing import Any, ClassVar

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, RequestUsage

from ...protocol.agentchat_shapes import as_chat_message
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...run.stopping import Halted
from ...run.work import Outcome, Work
from ..shared.models import ModelJob, provider_named
from ..shared.parameters import parameters_in
from ..shared.scope import innermost
from ..shared.session import Actor
from .dumps import Dumps
from .session import SESSIONS, Session, client_of, clients_of, member_of, secrets_of_client
from .usage import book_usage


class ModelCall(ModelJob):
    cures: ClassVar = {
        "tokens": 'for a stream, give the client stream_options={"include_usage": True}; or limit `messages`',
        "cost": "AgentChat's clients know no prices, so limit `tokens`",
    }

    def __init__(self, actor: Actor, client: Any, /, messages: Any, **options: Any) -> None:
        super().__init__(actor)
        self._client, self._messages, self._options = client, messages, options

    def clients(self) -> list[Any]:
        return clients_of(self._client)

    def holder(self) -> Actor | None:
        runners = self.session.runners() if isinstance(self.session, Session) else []
        return member_of(next((one for one in runners if client_of(one) is self._client), None))

    def request(self) -> Record:
        for client in self.clients():
            self.session.journal.hide(secrets_of_client(client))
        options, configured = self._options, getattr(self._client, "_create_args", None)
        given = {
            **(configured if isinstance(configured, Mapping) else {}),
            **options.get("extra_create_args", {}),
            "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())] or None,
            "tool_choice": getattr(options.get("tool_choice"), "name", options.get("tool_choice")),
            "response_format": options.get("json_output"),
        }
        messages = self.actor.dumps.setdefault("request", Dumps(_as_message)).of(list(self._messages))
        provider = provider_named(type(self.clients()[-1]).__name__)
        return self.request_of("reply", messages, [parameters_in(given)], provider)

    def outcome(self, value: Any) -> Outcome:
        body = as_chat_message(value.model_dump() | {"type": "AssistantMessage"}) or {}
        body.pop("role", None)
        return Outcome(body | {"thought": value.thought, "finish_reasons": [value.finish_reason]}, {})

    def usage_of(self, value: Any, work: Work) -> None:
        tokens = value.usage.prompt_tokens, value.usage.completion_tokens
        usage = {
            "model": work.answered_by,
            "prompt_tokens": tokens[0],
            "completion_tokens": tokens[1],
            "total_tokens": sum(tokens),
        }
        work.add_usage(usage, cached=value.cached)

    def effects(self, value: Any) -> Message:
        is_told = value is None or (type(value) is CreateResult and value.logprobs is None)
        return super().effects(value) | ({} if is_told else self.with_types(value))

    def streamed(self, items: list[Any], value: Any) -> Message:
        text = "".join(item for item in items if isinstance(item, str))
        return {} if text == (_text_of(value.content, value.thought) if value else "") else {"streamed": text}

    def stream_again(self, outcome: Outcome) -> list[Any]:
        """In one chunk, since a redacted text could be pieced together from the real ones."""
        body = {} if "error" in outcome.fields else outcome.body
        text = outcome.effects.get("streamed", _text_of(body.get("content"), body.get("thought")))
        return [text] if text else []

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        body, usage = outcome.body, work.usage[-1]
        calls = [FunctionCall(id=call["id"], **call["function"]) for call in body.get("tool_calls", ())]
        result = CreateResult(
            finish_reason=body["finish_reasons"][0],
            content=body["content"] if "tool_calls" not in body else calls,
            usage=RequestUsage(usage["prompt_tokens"], usage["completion_tokens"]),
            cached=usage.get("cached", False),
            thought=body["thought"],
        )
        book_usage(self.clients(), usage, result.content)
        return self.exactly(outcome, result)

    def delivered(self, result: Any) -> Any:
        """A tool call that comes back after a stop is logged, and kept out of the agent's context."""
        if isinstance(result.content, list) and not self._is_part_of_another():
            with self.session.journal as journal, journal.lock:
                if self.session.forbids("tool", self.actor, self.scope):
                    raise Halted
        return result


def _as_message(message: Any) -> Record:
    dumped = message.model_dump()
    named = {"name": dumped["source"]} if "source" in dumped else {}
    return (as_chat_message(dumped) or {}) | named


def _text_of(content: Any, thought: str | None) -> str:
    """What a model says before its tool calls is kept as its thought."""
    return content if isinstance(content, str) else thought or ""


def current_actor(client: Any = None) -> Actor | None:
    scope = innermost()
    if scope is None:
        return SESSIONS.caller(lambda session: session.holder_of(client))
    speaking = scope.turn.agent if scope.turn else scope.chat and scope.chat.sender
    return (isinstance(scope.session, Session) and member_of(speaking)) or scope.session.program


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
            yield call.delivered(item) if isinstance(item, CreateResult) else item
