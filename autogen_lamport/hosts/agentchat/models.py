"""Model calls, on whichever `ChatCompletionClient` they are made."""

from __future__ import annotations

import re
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, ClassVar

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent
from autogen_core import FunctionCall
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage, UserMessage

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.shapes.agentchat import MODEL_ROLES, AgentChat, as_chat_message
from ...protocol.usage import as_its_host_counted
from ..port import (
    Halted,
    ModelCall,
    Outcome,
    Scope,
    Seat,
    a_with_notes,
    caller,
    provider_named,
    rules_of,
    scope_in,
)
from ..shared.dumps import Dumps
from ..shared.parameters import parameters_in
from ..shared.patching import with_argument
from .dumps import follower
from .internals import client_of, clients_of, note_tools, secrets_of_client
from .member import AgentChatHost
from .usage import book_usage

_THINKING = re.compile(r"\A\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)
_REQUESTS: weakref.WeakKeyDictionary[Seat, Dumps] = weakref.WeakKeyDictionary()


class ClientCall(ModelCall):
    cures: ClassVar = {
        "tokens": 'for a stream, give the client stream_options={"include_usage": True}; or limit `messages`',
        "cost": "give attach `prices`, and a client of your own a `model` name; or limit `tokens`",
    }
    shape = AgentChat

    def __init__(self, seat: Seat, client: Any, /, messages: Any, **options: Any) -> None:
        options.pop("cancellation_token", None)  # it holds the task, whose scope holds this call
        super().__init__(seat, client, messages)
        self._options, self._clients = options, clients_of(client)

    def clients(self) -> list[Any]:
        return self._clients

    def new_secrets(self) -> Iterable[str]:
        return (secret for client in self.clients() for secret in secrets_of_client(client))

    def configured_models(self) -> list[Any]:
        asked_for = _model_in(self._options.get("extra_create_args"))
        return asked_for or [name for client in self.clients() for name in _model_of(client)]

    def _provider(self) -> str:
        return provider_named(type(self.clients()[-1]).__name__)

    def rules(self) -> str:
        return rules_of(self._provider(), getattr(self.clients()[-1], "_client", None))

    def stored_histories(self) -> list[Any]:
        """`get_messages` gives only what the context lets through. One may have a store of its own."""
        held = [] if self.is_a_tools_own() else list(getattr(self.seat.agent, "__dict__", {}).values())
        return [each._messages for each in held if isinstance(each, ChatCompletionContext) and each._messages]

    def request(self) -> Record:
        options, configured = self._options, getattr(self.client, "_create_args", None)
        given = {
            **(configured if isinstance(configured, Mapping) else {}),
            **options.get("extra_create_args", {}),
            "tools": [getattr(tool, "schema", tool) for tool in options.get("tools", ())] or None,
            "tool_choice": getattr(options.get("tool_choice"), "name", options.get("tool_choice")),
            "response_format": options.get("json_output"),
        }
        messages = _REQUESTS.setdefault(self.seat, follower(_as_message)).of(list(self.messages), {})
        return self.request_of("reply", messages, [parameters_in(given)], self._provider())

    def dump(self, value: Any) -> Outcome:
        body = as_chat_message(value.model_dump() | {"type": "AssistantMessage"}) or {}
        body.pop("role", None)
        return Outcome(body | {"thought": value.thought, "finish_reasons": [value.finish_reason]}, {})

    def as_answer(self, text: str) -> Outcome:
        reason = "unknown" if self.is_cut else "stop"
        return Outcome({"content": text, "thought": None, "finish_reasons": [reason]}, {})

    def takes_half_an_answer(self) -> bool:
        return not self._options.get("json_output")

    def without_thinking(self, text: str) -> str:
        return _THINKING.sub("", text)

    def add_usage_of(self, value: Any) -> None:
        tokens = value.usage.prompt_tokens, value.usage.completion_tokens
        usage = {
            "model": self.answered_by,
            "prompt_tokens": tokens[0],
            "completion_tokens": tokens[1],
            "total_tokens": sum(tokens),
        }
        self.add_usage(usage, cached=value.cached)

    def effects(self, value: Any) -> Message:
        is_told = value is None or (type(value) is CreateResult and value.logprobs is None)
        return super().effects(value) | ({} if is_told else self.with_types(value))

    def repeat_effects(self, effects: Message) -> None:
        super().repeat_effects(effects)
        note_tools(self.clients(), self._options.get("tools"))

    def streamed(self, items: list[Any], value: Any) -> Message:
        return self.as_chunks(items, _text_of(value.content, value.thought) if value else "")

    def stream_again(self, outcome: Outcome) -> list[Any]:
        body = {} if "error" in outcome.fields else outcome.body
        return self.chunks_of(outcome, _text_of(body.get("content"), body.get("thought")))

    def load(self, outcome: Outcome) -> Any:
        body, usage = outcome.body, as_its_host_counted(self.usage[-1])
        calls = [FunctionCall(id=call["id"], **call["function"]) for call in body.get("tool_calls", ())]
        result = CreateResult(
            finish_reason=body["finish_reasons"][0],
            content=body["content"] if "tool_calls" not in body else calls,
            usage=RequestUsage(usage["prompt_tokens"], usage["completion_tokens"]),
            cached=usage.get("cached", False),
            thought=body["thought"],
        )
        book_usage(self.clients(), usage, None if "edited" in outcome.fields else result.content)
        return self.exactly(outcome, result)

    def delivered(self, result: Any) -> Any:
        """A tool call that comes back after a stop is logged, and kept out of the agent's context."""
        makes_calls = isinstance(result.content, list) and not self.is_passed_over()
        if makes_calls and self.scope.cancel_if_stopped("tool", self.seat):
            raise Halted
        return result


def _model_in(arguments: Any) -> list[Any]:
    return [arguments["model"]] if isinstance(arguments, Mapping) and "model" in arguments else []


def _model_of(client: Any) -> list[Any]:
    """One that wraps others has none of its own."""
    if (configured := _model_in(getattr(client, "_create_args", None))) or clients_of(client)[1:]:
        return configured
    return [name if isinstance(name := getattr(client, "model", None), str) else None]


def _as_message(message: Any) -> Record:
    dumped = message.model_dump()
    named = {"name": dumped["source"]} if "source" in dumped else {}
    return (as_chat_message(dumped) or {}) | named


def _text_of(content: Any, thought: str | None) -> str:
    """What a model says before its tool calls is kept as its thought."""
    return content if isinstance(content, str) else thought or ""


async def create(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    seat = caller(AgentChatHost, client)
    if seat is None:
        return await original(*args, **kwargs)
    call, args, kwargs = await _prepared(seat, client, args, kwargs)
    return call.delivered(await call.a_perform(lambda: original(*args, **kwargs)))


def create_stream(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    seat = caller(AgentChatHost, client)
    if seat is None:
        return original(*args, **kwargs)
    return _streamed(scope_in(seat.host), seat, original, client, args, kwargs)


async def _streamed(
    scope: Scope, seat: Seat, original: Callable[..., Any], client: Any, args: Any, kwargs: Any
) -> AsyncIterator[Any]:
    with scope.inner():  # it may be consumed somewhere else
        call, args, kwargs = await _prepared(seat, client, args, kwargs)
    async with aclosing(call.a_stream(lambda: original(*args, **kwargs), CreateResult)) as items:
        async for item in items:
            yield call.delivered(item) if isinstance(item, CreateResult) else item


async def _prepared(seat: Seat, client: Any, args: Any, kwargs: Any) -> tuple[ClientCall, Any, Any]:
    args, kwargs = await _noted(seat, client, args, kwargs)
    call = ClientCall(seat, client, *args[:1], **kwargs)
    if call.is_repaired():
        args, kwargs = with_argument(args, kwargs, 0, "messages", call.messages)
    return call, args, kwargs


def _is_anothers(agent: Any, client: Any) -> bool:
    """Such as a model context's, for a summary. A wrapper of the program's own may pass a call on to any."""
    own = client_of(agent)
    return (
        isinstance(agent, (AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent))
        and isinstance(own, ChatCompletionClient)
        and client not in clients_of(own)
    )


async def _noted(seat: Seat, client: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    def read(message: Any) -> tuple[object, str]:
        parts = message.content if isinstance(message.content, list) else [message.content]
        texts = (getattr(part, "content", part) for part in parts)
        return MODEL_ROLES.get(message.type), "\n".join(text for text in texts if isinstance(text, str))

    if not seat.notes or _is_anothers(seat.agent, client):
        return args, kwargs
    given = args[0] if args else kwargs["messages"]
    noted = await a_with_notes(seat, given, read, lambda text: UserMessage(content=text, source="memory"))
    return with_argument(args, kwargs, 0, "messages", noted)
