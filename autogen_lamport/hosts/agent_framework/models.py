"""Model calls, seen in `_inner_get_response`, which is what the host asks each client to implement.

Chat middleware would not do: it sees a request before its compaction, and a streaming agent that has any
loses its summaries.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from agent_framework import (
    AgentSession,
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionTool,
    Message,
)

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...protocol.shapes.chat import Chat
from ..port import (
    MOST_TOOL_ROUNDS,
    Growing,
    Halted,
    ModelCall,
    Outcome,
    Scope,
    Seat,
    StillCallingTools,
    a_with_notes,
    caller,
    innermost,
    provider_named,
    rules_of,
    scope_in,
    set_to,
)
from ..shared.parameters import parameters_in
from ..shared.patching import copy_with
from .internals import secrets_of_client
from .member import FrameworkHost
from .payloads import SHAPE, from_chat, is_a_conversation, to_chat
from .streams import Final, Source, as_given, take_back
from .turns import MembersTurn, Unwound, running_turn
from .unsent import is_for_responses, keep_unsent, unsent_in

_IS_SUMMARIZING = ContextVar("autogen_lamport_is_summarizing", default=False)
_USAGE_REPLACES = "usage_replaces"  # what the stream had counted so far, also in a middleware's earlier runs
_OF_EACH_UPDATE = ("response_id", "conversation_id", "model", "created_at")
_OF_A_HOSTED_TOOL = ("type", "name", "server_label", "function")  # the rest may be credentials


class ClientCall(ModelCall):
    cures: ClassVar = {
        "tokens": "have the client fill in `usage_details`, or limit `messages`",
        "cost": "Agent Framework's clients know none, so give attach `prices`, or limit `tokens`",
    }
    shape = Chat
    is_half_done = _is_pending = False
    _dumped: dict[str, Any]  # the response, which `dump` leaves for `effects`

    def __init__(self, seat: Any, client: Any, options: Any, session: Any, sent: list[Any]) -> None:
        self._options, self._session, self._sent = options, session, sent
        instructions = self._options.get("instructions")
        system = [Message("system", [str(instructions)])] if instructions else []
        if not getattr(seat, "prompts", None):
            seat.prompts = seat.host.followers.of_prompts(not is_for_responses(client))
        self._said = seat.prompts.of([*system, *sent], {})
        super().__init__(seat, client, Growing(chain.from_iterable(self._said)))

    def to_send(self) -> list[Any]:
        if not self.is_repaired():
            return self._sent
        pairs = zip(reversed(self._said), reversed(self._sent), strict=False)
        own = {id(said[0]): message for said, message in pairs if len(said) == 1}
        repaired = self.messages[len(self._said) - len(self._sent) :]
        return [own.get(id(said)) or from_chat(said) for said in repaired]

    def clients(self) -> list[Any]:
        return [self.client]

    def new_secrets(self) -> Iterable[str]:
        return secrets_of_client(self.client)

    def configured_models(self) -> list[Any]:
        return [self._options.get("model") or getattr(self.client, "model", None)]

    def _provider(self) -> str:
        named = getattr(self.client, "OTEL_PROVIDER_NAME", "unknown")
        return provider_named(type(self.client).__name__) if named == "unknown" else str(named)

    def rules(self) -> str:
        if any(map(self._options.get, ("conversation_id", "previous_response_id", "conversation"))):
            return "responses-continued"
        if is_for_responses(self.client):
            return "responses"
        return rules_of(self._provider(), getattr(self.client, "client", None))

    def stored_histories(self) -> list[Any]:
        parts = self._session.state.values() if self._session else ()
        lists: Any = (part.get("messages") for part in parts if isinstance(part, dict))
        return [[said for one in each for said in to_chat(one)] for each in lists if is_a_conversation(each)]

    def request(self) -> Record:
        tools = [_schema_of(tool) for tool in self._options.get("tools") or ()]
        given = {**self._options, "model": self.configured_models()[0], "tools": tools or None}
        return self.request_of("reply", self.messages, [parameters_in(given)], self._provider())

    def dump(self, value: Any) -> Outcome:
        self._dumped = value.to_dict()
        answers = (message for message in self._dumped["messages"] if message["role"] == "assistant")
        whole = {"role": "assistant", "contents": [one for message in answers for one in message["contents"]]}
        said = next(iter(SHAPE.to_chat(whole)), {"content": None})
        return Outcome({key: said[key] for key in ("content", "tool_calls") if key in said}, {})

    def effects(self, value: Any) -> dict[str, Any]:
        """The parts of a redacted one would get past `redact`."""
        if not value:
            return super().effects(value)
        kept: Record = {"response": _without_texts(value) if self.redacts else self._dumped}
        if self.redacts and len(value.messages) != 1:  # each is a text of its own in the next request too
            kept["said"] = [said for message in value.messages for said in to_chat(message)]
        if value.additional_properties:  # such as `logprobs`, which its `to_dict` leaves out
            kept |= self.with_types(value.additional_properties)
        return super().effects(value) | kept

    def add_usage_of(self, value: Any) -> None:
        counts = value.usage_details or {}
        usage = {
            "prompt_tokens": _prompt_tokens(counts),
            "completion_tokens": counts.get("output_token_count"),
            "total_tokens": counts.get("total_token_count"),
        }
        self.add_usage(usage | {"model": value.model or self.answered_by}, cached=False)
        self._is_pending = value.continuation_token is not None and not counts
        if self._is_pending:  # a background response is billed at the poll that finds it done
            self.usage[-1]["host_cost"] = 0

    def succeeded(self) -> None:
        if not self._is_pending:
            super().succeeded()

    def as_answer(self, text: str) -> Outcome:
        return Outcome({"content": text}, {})

    def takes_half_an_answer(self) -> bool:
        return not self._options.get("response_format")

    def so_far(self, items: list[Any]) -> Outcome:
        return super().so_far([update.text for update in items])

    def streamed(self, items: list[Any], value: Any) -> dict[str, Any]:
        effects = self.as_chunks([update.text for update in items], value.text if value else "")
        usages = (one for update in items for one in update.contents if one.type == "usage")
        return effects | (
            {_USAGE_REPLACES: True} if any(one.merge_mode == "replace" for one in usages) else {}
        )

    def load(self, outcome: Outcome) -> Any:
        self.is_half_done = "cancelled" in outcome.fields
        fields = dict(outcome.effects.get("response", {}))
        fields.pop("type", None)
        if "messages" not in fields:
            said = outcome.effects.get("said", [outcome.body])
            fields["messages"] = [from_chat(one, self.goes_on_to_a_model) for one in said]
            # The host would give a call one ID in the stream and another in the response, and so have two.
            for one in (one for message in fields["messages"] for one in message.contents if one.call_id):
                one.id = f"{one.call_id}-{self.record['seq']}"
        fields["additional_properties"] = self.exactly(outcome, None)
        return ChatResponse(**fields, response_format=self._options.get("response_format"))

    def stream_again(self, outcome: Outcome) -> list[Any]:
        if "error" in outcome.fields:
            return [_update([Content.from_text(text)]) for text in self.chunks_of(outcome, "")]
        response, updates = self.load(outcome), []
        chunks = self.chunks_of(outcome, response.text)
        for message in response.messages:
            for content in message.contents:
                is_chunked = (
                    content.type == "text" and not content.annotations and "".join(chunks) == content.text
                )
                parts = map(Content.from_text, chunks) if is_chunked else [content]
                updates += [_update([part], response, message) for part in parts]
        mode = "replace" if _USAGE_REPLACES in outcome.effects else None
        usage = (
            [Content.from_usage(response.usage_details, merge_mode=mode)] if response.usage_details else []
        )
        last = {name: getattr(response, name) for name in ("finish_reason", "additional_properties")}
        return [*updates, _update(usage, response, **last)]


def _without_texts(response: Any) -> Record:
    counts = {key: count for key, count in (response.usage_details or {}).items() if type(count) is int}
    return {"conversation_id": response.conversation_id, "usage_details": counts or None}


def _update(contents: list[Any], response: Any = None, message: Any = None, **fields: Any) -> Any:
    fields |= {name: getattr(response, name, None) for name in _OF_EACH_UPDATE}
    role, identity = (message.role, message.message_id) if message else ("assistant", None)
    return ChatResponseUpdate(contents=contents, role=role, message_id=identity, **fields)


def _schema_of(tool: Any) -> Any:
    if isinstance(tool, FunctionTool):
        spec = tool.to_json_schema_spec()
        # The Responses client writes this into the tool's own schema, at its first live call.
        parameters = dict(spec["function"]["parameters"], additionalProperties=False)
        return spec | {"function": spec["function"] | {"parameters": parameters}}
    is_a_dict = isinstance(tool, dict)
    return (
        {key: tool[key] for key in _OF_A_HOSTED_TOOL if key in tool}
        if is_a_dict
        else {"name": type(tool).__name__}
    )


def get_response(
    original: Callable[..., Any], client: Any, /, messages: Any, *args: Any, **kwargs: Any
) -> Any:
    """Compaction may yet take the results out."""
    if turn := running_turn(innermost()):
        turn.collect_results(messages)
    if own := vars(client).get("_inner_get_response"):  # such as a test's spy, which hides the class's
        seen = copy_with(client, _inner_get_response=partial(inner_get_response, own, client))
        original = partial(original.__func__, seen)  # type: ignore[attr-defined]
    return original(messages, *args, **kwargs)


def inner_get_response(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    scope = innermost()
    is_from_a_subclass = scope and isinstance(scope.call, ClientCall) and scope.call.client is client
    if args or is_from_a_subclass or (seat := caller(FrameworkHost, client)) is None:
        return original(*args, **kwargs)
    source = Source(ChatResponse.from_updates)
    items = _items(
        scope_in(seat.host), seat, client, lambda **given: source.items_of(original(**given)), kwargs
    )
    return as_given(items, kwargs.get("stream", False), source)


async def summarize(original: Callable[..., Any], strategy: Any, /, *args: Any, **kwargs: Any) -> Any:
    with set_to(_IS_SUMMARIZING, True):
        return await original(*args, **kwargs)


async def _noted(seat: Seat, turn: MembersTurn | None, client: Any, messages: list[Any]) -> Sequence[Any]:
    """A summary would take them into the history. Another client is the agent's only if it has its task."""
    if not seat.notes or _IS_SUMMARIZING.get():
        return messages
    if isinstance(own := getattr(seat.agent, "client", None), BaseChatClient) and own is not client:
        task = [one.text for one in turn.asked[-1:]] if turn else []
        if not any(one.text in task for one in messages):
            return messages
    return await a_with_notes(
        seat, messages, lambda one: (one.role, one.text), lambda text: Message("user", [text])
    )


async def _items(
    scope: Scope, seat: Seat, client: Any, ask: Callable[..., Any], arguments: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    turn, options = running_turn(scope), arguments.get("options") or {}
    session = turn.session if turn else None
    is_on_a_server = bool(turn and session and options.get("conversation_id") and not turn.is_a_tool)
    unsent = unsent_in(session) if is_on_a_server else []
    messages = [*unsent, *arguments["messages"]]
    earlier_undo = turn.undo_model_call if turn else None
    if turn and isinstance(session, AgentSession):  # the host takes a response's ID from its first update
        undo = partial(setattr, session, "service_session_id", session.service_session_id)
        turn.undo_model_call = turn.undo_model_call or undo
    with scope.inner():  # a stream may be consumed somewhere else
        if turn:
            await turn.log_results()
            turn.model_calls += 1
            if scope.ask and turn.model_calls > MOST_TOOL_ROUNDS + 1:
                raise StillCallingTools
        noted = await _noted(seat, turn, client, messages)
        call = ClientCall(seat, client, options, session, list(noted))
        sent = call.to_send()

    async def start() -> AsyncIterator[Any]:
        async with aclosing(ask(**arguments | {"messages": sent})) as items:
            async for item in items:
                yield item.value if isinstance(item, Final) else item

    response = nothing = ChatResponse(messages=[])  # it ends the turn, whose tools' results are then kept
    updates = []
    try:
        async with aclosing(call.a_stream(start, ChatResponse)) as items:
            async for item in items:
                if isinstance(item, ChatResponse):
                    response = item
                else:
                    updates.append(item)
                    yield item
    except Halted:
        if not turn:
            raise
        if turn.has_nothing_to_keep:  # its session would keep an input that it is to be given again
            raise Unwound from None
    except Exception as error:  # a client wraps whatever its SDK raises
        if isinstance(error.__cause__, LamportError):
            raise error.__cause__ from None
        raise
    if was_halted := call.is_half_done or response is nothing:
        take_back(updates, keeps_the_text=call.is_half_done)
    if turn:
        turn.was_halted = was_halted
        if not (was_halted and updates):
            turn.undo_model_call = earlier_undo if was_halted else None
        turn.expect_results_of(response.messages)
        if is_on_a_server and (call.is_half_done or (was_halted and not turn.has_nothing_to_keep)):
            keep_unsent(session, messages, response.text)
        elif is_on_a_server:
            results = [one for one in arguments["messages"] if one.role == "tool"]
            keep_unsent(session, [] if response.conversation_id else unsent + results)
    yield Final(response)


def _prompt_tokens(usage_details: Any) -> int:
    """With those of the provider's cache, if its total shows that they are counted apart."""
    counts = Counter({key: count for key, count in usage_details.items() if type(count) is int})
    cached = counts["cache_read_input_token_count"] + counts["cache_creation_input_token_count"]
    rest = counts["total_token_count"] - counts["input_token_count"] - counts["output_token_count"]
    return counts["input_token_count"] + (cached if cached <= rest else 0)
