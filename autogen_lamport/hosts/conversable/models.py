"""Model calls. Most pass through one method of the agent; the rest are caught at the host's client."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any, ClassVar

from pydantic import BaseModel

from ...protocol.lists import same
from ...protocol.messages import Message, as_text
from ...protocol.records.base import Record
from ...protocol.shapes.chat import Chat
from ...protocol.usage import as_its_host_counted
from ..port import (
    SEATS,
    Exchange,
    Halted,
    ModelCall,
    Outcome,
    Scope,
    Seat,
    caller,
    innermost,
    provider_named,
    rules_of,
    unattached,
    with_notes,
)
from ..shared.parameters import parameters_in
from ..shared.patching import with_argument
from ..shared.secrets import secrets_in
from . import display
from .internals import book_usage, clients_of, group_of, history_of
from .member import ConversableHost, member_of

_RETRIEVAL = "message_retrieval_function"
_CURE = "return a pydantic model, a dataclass or a SimpleNamespace"


class ReplyCall(ModelCall):
    seat: Any
    cures: ClassVar = {
        "tokens": "have the server and the client's `get_usage` report it, if need be without `stream`, "
        "or limit `messages`",
        "cost": "give `price` in llm_config, or give attach `prices`",
    }
    shape = Chat

    def __init__(
        self, seat: Seat, client: Any, messages: Any, extras: Mapping[str, Any], purpose: str
    ) -> None:
        super().__init__(seat, client, messages if isinstance(messages, (list, tuple)) else [messages])
        self._extras = extras
        self._purpose = purpose

    def clients(self) -> list[Any]:
        return clients_of(self.client)

    def _configs(self) -> list[Any]:
        configs = getattr(self.client, "_config_list", None)
        return [{**self._extras, **config} for config in configs] if isinstance(configs, list) else []

    def configured_models(self) -> list[Any]:
        return [config.get("model") for config in self._configs()]

    def _entries_for(self, exchange: Exchange) -> list[tuple[Any, Any]]:
        """Each client that may have made it, with its entry of `config_list`."""
        entries = list(zip(self.clients()[1:], self._configs(), strict=False))
        if self.tells_its_model(exchange):
            entries = [
                (client, config) for client, config in entries if exchange.asks_for(config.get("model"))
            ]
        sdks = [(getattr(one[0], "_oai_client", one), one) for one in entries]
        failed = [one.sdk for one in self.tried_in_vain(exchange)]
        its_own = [one for sdk, one in sdks if sdk is exchange.sdk]
        return its_own or [one for sdk, one in sdks if sdk not in failed]

    def price_in_the_host(self, model: str, exchange: Exchange) -> tuple[float, float] | None:
        configs = [config for _, config in self._entries_for(exchange)]
        configs = [config for config in configs if config.get("model") == model] or configs
        prices = [config.get("price") for config in configs]
        if not prices or any(one is None or one != prices[0] for one in prices):
            return None
        price: Any = prices[0]
        return (price[0], price[1]) if isinstance(price, (list, tuple)) else (price, price)

    def rules(self) -> str:
        """These are about what the host's client makes of the messages."""
        first, provider = _first_of(self.client), _provider_of(self.client)
        if "Responses" in type(first).__name__:
            states = (self._extras, *self._configs()[:1], vars(first))
            keys = ("previous_response_id", "_previous_response_id", "conversation")
            goes_on = any(any(map(state.get, keys)) for state in states)
            return "responses-client-continued" if goes_on else "responses-client"
        if provider in ("anthropic", "aws.bedrock") and not any("tools" in each for each in self._configs()):
            return "none"
        return rules_of(provider, getattr(first, "_oai_client", None) or getattr(first, "client", None))

    def stored_histories(self) -> Any:
        agent, turn = self.seat.agent, self.scope.turn
        if self.is_a_tools_own():
            return []
        if group := group_of(agent):
            return [group.messages]
        if turn and turn.agent is agent:
            return [history_of(agent, turn.sender) if turn.messages is None else turn.messages]
        return self.seat.host.own_histories(agent) if self._purpose == "reply" else []

    def request(self) -> Record:
        # One agent may be in several chats at once, each with a history of its own.
        series = self._purpose, id(self.scope.turn and self.scope.turn.sender)
        parameters = list(map(parameters_in, self._configs()))
        fields = self.request_of(series, self.messages, parameters, _provider_of(self.client))
        return fields if self._purpose == "reply" else fields | {"purpose": self._purpose}

    def effects(self, value: Any) -> Message:
        """Some clients edit the request's messages, which are the very ones in the history."""
        effects, before = super().effects(value), self.logged_messages
        if len(before) == len(self.messages) and not same(self.messages, before):
            # Another conversation may have given a shared agent its own instructions meanwhile.
            edits = [
                _edit(at, old, new)
                for at, (old, new) in enumerate(zip(before, self.messages, strict=True))
                if not (self.seat.is_shared and isinstance(old, dict) and old.get("role") == "system")
            ]
            if edits := list(filter(None, edits)):
                effects["edits"] = edits
        return effects | (self.as_chunks(self.chunks, "") if sum(map(bool, self.chunks)) > 1 else {})

    def repeat_effects(self, effects: Message) -> None:
        super().repeat_effects(effects)
        for edit in effects.get("edits", ()):
            message = self.messages[edit["at"]]
            message.update(edit["set"])
            for key in edit["unset"]:
                message.pop(key, None)

    def show_start(self, outcome: Outcome) -> None:
        configs, was_cached = self._configs(), any(usage.get("cached") for usage in self.usage)
        if configs and configs[0].get("stream") and ("edited" in outcome.fields or not was_cached):
            first = next(iter(outcome.body.get("choices", ())), outcome.body)
            text = first.get("content") if isinstance(first, dict) else first
            answer = text if isinstance(text, str) and "error" not in outcome.fields else ""
            display.chunks(self.chunks_of(outcome, answer))

    def dump(self, value: Any) -> Outcome:
        return Outcome(value, {"whole": True}) if isinstance(value, dict) else Outcome({"content": value}, {})

    def hosts_cost_of(self, usage: Record, exchange: Exchange) -> float:
        if price := self.price_in_the_host(usage["model"], exchange):
            return float(usage["prompt_tokens"] * price[0] + usage["completion_tokens"] * price[1]) / 1000
        client: Any = next((client for client, _ in self._entries_for(exchange)), None)
        has_said_so = "host_tokens" in usage and not usage["cost"]  # that it lacks the price, and would again
        response = SimpleNamespace(model=usage["model"], usage=SimpleNamespace(**usage))
        return (
            float(client.cost(response)) if type(client).__name__ == "OpenAIClient" and not has_said_so else 0
        )

    def as_answer(self, text: str) -> Outcome:
        return self.dump(text)

    def takes_half_an_answer(self) -> bool:
        return self._purpose == "reply" and not any(each.get("response_format") for each in self._configs())

    def cut_short(self) -> None:
        """An async turn need not wait for the host's thread. A stream ends at its next chunk."""
        super().cut_short()
        turn = self.scope.turn
        is_awaited = turn and turn.interrupter and turn.asked and turn.asked.name == "a_generate_oai_reply"
        if self.is_cut and is_awaited and not (self.outer or any(self.chunks)):
            self.abandon()
            turn.interrupter.interrupt()

    def load(self, outcome: Outcome) -> Any:
        book_usage(self.client, self.usage)
        if self.messages and isinstance(self.messages[-1], dict):
            self.messages[-1].pop("context", None)  # as the host does
        return outcome.body if outcome.fields.get("whole") else outcome.body.get("content")

    def refused(self) -> Any:
        self.unwind_turn()

    def note_in_turn(self, value: Any) -> None:
        if self._purpose != "speaker":
            super().note_in_turn(value)


class DirectModelCall(ReplyCall):
    """Multimodal agents, SocietyOfMind, guardrails and users' own code call the client themselves."""

    def dump(self, value: Any) -> Outcome:
        choices = self.client.extract_text_or_completion_object(value)
        reasons = [getattr(choice, "finish_reason", None) for choice in getattr(value, "choices", None) or ()]
        return Outcome(
            {"choices": [_as_message(choice) for choice in choices], "finish_reasons": reasons}, {}
        )

    def as_answer(self, text: str) -> Outcome:
        return Outcome({"choices": [text], "finish_reasons": ["stop"]}, {})

    def new_secrets(self) -> Iterable[str]:
        sdks = [getattr(client, "_oai_client", client) for client in self.clients()]
        return secrets_in([*self._configs(), *({"api_key": getattr(sdk, "api_key", None)} for sdk in sdks)])

    def effects(self, value: Any) -> Message:
        if value is None:
            return super().effects(value)
        response = copy.copy(value) if hasattr(value, _RETRIEVAL) else value
        if response is not value:
            setattr(response, _RETRIEVAL, None)
        lost: list[str] = []
        effects = super().effects(value) | self.with_types(response, lost)
        if lost:
            what = f"the type of a model client's response, which is or holds a {lost[0]},"
            self.warn_once(f"{what} cannot be stored, so a replay gives a stand-in: {_CURE}")
        return effects

    def load(self, outcome: Outcome) -> Any:
        book_usage(self.client, self.usage)
        stand_in = self._stand_in(outcome)
        response = self.exactly(outcome, stand_in)
        if response is not stand_in:  # as the host does
            index, clients = getattr(response, "config_id", None) or 0, self.clients()[1:]
            client = clients[index] if index < len(clients) else None
            if hasattr(response, _RETRIEVAL):
                setattr(
                    response, _RETRIEVAL, getattr(client, "message_retrieval", getattr(stand_in, _RETRIEVAL))
                )
            if hasattr(response, "id") and hasattr(self.client, "_store_response_metadata"):
                self.client._store_response_metadata(response.id, client, index, True)
        return response

    def _stand_in(self, outcome: Outcome) -> Any:
        from openai.types.chat import ChatCompletionMessage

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
        usage = as_its_host_counted(self.usage[-1]) if self.usage else {}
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

    def refused(self) -> Any:
        raise Halted

    def note_in_turn(self, value: Any) -> None:
        first = next(iter(getattr(value, "choices", None) or ()), None)
        super().note_in_turn(getattr(getattr(first, "message", None), "content", None))


def _first_of(wrapper: Any) -> Any:
    return next(iter(clients_of(wrapper)[1:]), wrapper)


def _provider_of(wrapper: Any) -> str:
    first = _first_of(wrapper)
    return provider_named(type(getattr(first, "_oai_client", first)).__name__)


def _edit(at: int, before: Message, after: Any) -> Message | None:
    if not isinstance(after, dict) or same(before, after):
        return None
    changed = {
        key: value for key, value in after.items() if key not in before or not same(before[key], value)
    }
    return {"at": at, "set": changed, "unset": [key for key in before if key not in after]}


def _as_message(choice: Any) -> Message | Any:
    return choice.model_dump() if isinstance(choice, BaseModel) else choice


def reply_from_client(seat: Seat, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if seat.notes:
        asked = _call(seat, "reply", *args, **kwargs)
        args, kwargs = with_argument(args, kwargs, 1, "messages", _noted(seat, asked.client, asked.messages))
    return _perform(_call(seat, "reply", *args, **kwargs), original, args, kwargs)


def _perform(call: ReplyCall, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if call.is_repaired():
        args, kwargs = with_argument(args, kwargs, 1, "messages", call.messages)
    return call.perform(lambda: original(*args, **kwargs))


def _noted(seat: Seat, client: Any, messages: Any, extras: Mapping[str, Any] = {}) -> Any:
    def read(message: Any) -> tuple[object, str]:
        if not isinstance(message, Mapping):
            return None, ""
        # A person's interruption has the role "user", and begins with results.
        return "tool" if message.get("tool_responses") else message.get("role"), as_text(
            message.get("content")
        )

    def write(text: str) -> Message:
        """The host may be about to take each message for a template."""
        configs = [extras, *getattr(client, "_config_list", ())]
        has_context = any(each.get("context") for each in (*configs, *messages[-1:]))
        if has_context and any(config.get("allow_format_str_template") for config in configs):
            text = text.replace("{", "{{").replace("}", "}}")
        return {"role": "user", "content": text}

    return with_notes(seat, messages, read, write)


def speaker_from_client(
    seat: Seat, scope: Scope, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """The call of a throwaway selection agent is its manager's, in whatever thread it is made."""
    with scope.inner():
        return _perform(_call(seat, "speaker", *args, **kwargs), original, args, kwargs)


def _call(
    seat: Seat, purpose: str, /, llm_client: Any, messages: Any, cache: Any = None, **extras: Any
) -> ReplyCall:
    return ReplyCall(seat, llm_client, messages, extras, purpose)


def unattached_reply(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    if member_of(agent):
        return original(*args, **kwargs)
    # Classic's async chats get here in a thread without their scope. A run that is closing notes its
    # members before it takes their seats away, so in this order one of the two lists has it.
    seated = list(vars(agent).get(SEATS, {}).values())
    hosts: list[Any] = ConversableHost.outlived()
    for member in (*seated, *(each for host in hosts for each in host.closed_in_mid_turn)):
        if member.agent is agent and member.async_turns:
            member.host.is_in_force()
    with unattached():
        return original(*args, **kwargs)


def create(original: Callable[..., Any], client: Any, /, **config: Any) -> Any:
    seat = caller(ConversableHost, client)
    if seat is None:
        return original(**config)
    is_its_own = getattr(seat.agent, "client", None) in (None, client)  # and not a hook's, as for a summary
    if seat.notes and is_its_own and config.get("messages"):
        config["messages"] = _noted(seat, client, config["messages"], config)
    messages = config.get("messages") or config.get("prompt") or []
    return _perform(DirectModelCall(seat, client, messages, config, "direct"), original, (), config)


def update_usage(original: Callable[..., Any], client: Any, /, actual_usage: Any, total_usage: Any) -> Any:
    """Every kind of client reports here, cached replies included."""
    scope = innermost()
    if scope and scope.call and scope.call.kind == "model" and isinstance(total_usage, dict) and total_usage:
        scope.call.add_usage(total_usage, cached=actual_usage is None)
    return original(actual_usage=actual_usage, total_usage=total_usage)
