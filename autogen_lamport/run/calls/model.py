"""A call to a model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar

from ...protocol.messages import Message
from ...protocol.providers import provider_for, rules_of_server
from ...protocol.records.base import Record
from ...protocol.repair import faults_in, repair_of
from ...protocol.shapes.base import Shape, Unsupported
from ...run import nearby
from .. import client_state
from ..earlier_answers import is_a_note
from ..finished_calls import take_earlier
from ..host import UNATTACHED, Host, Seat, seat_of
from ..outcomes import Outcome
from ..scope import innermost
from .billing import BilledCall
from .call import Call

# From a host's name for a client to OpenTelemetry's for its provider. The first that fits counts.
_PROVIDERS = {
    "azureai": "azure.ai.inference",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "anthropic": "anthropic",
    "google": "gcp.gemini",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "responses": "openai",
    "openai": "openai",
}
_RULES = {
    "anthropic": "anthropic",
    "aws.bedrock": "bedrock",
    "mistral_ai": "mistral",
    "azure.ai.openai": "openai",
}


def provider_named(client: str) -> str:
    name = client.lower()
    known = (provider for word, provider in _PROVIDERS.items() if word in name)
    return next(known, None) or name.removesuffix("client").removesuffix("chatcompletion") or "unknown"


def rules_of(provider: str, sdk: Any) -> str:
    """OpenAI's SDK is used for all kinds of server, and so only its address tells."""
    return _RULES.get(provider) or rules_of_server(getattr(getattr(sdk, "base_url", None), "host", None))


class ModelCall(BilledCall):
    kind = "model"
    can_be_cut = True
    shape: ClassVar[type[Shape]]

    def __init__(self, seat: Seat, client: Any, messages: Sequence[Any]) -> None:
        super().__init__(seat)
        self.client = client
        self.messages = messages
        self.repairs: list[str] = []

    @abstractmethod
    def rules(self) -> str:
        """The name in `protocol/providers.py` of those that its provider is known to have, if any."""

    @abstractmethod
    def stored_histories(self) -> Sequence[Sequence[Any]]:
        """Those that the request may have been made from, as they are kept."""

    @abstractmethod
    def clients(self) -> Sequence[Any]:
        """The one that is called, and those that it may pass the call on to."""

    @abstractmethod
    def as_answer(self, text: str) -> Outcome:
        """For a reply of nothing but this text."""

    def takes_half_an_answer(self) -> bool:
        """Of a stream that was cut short."""
        return False

    def without_thinking(self, text: str) -> str:
        """For a client that streams it as text."""
        return text

    def new_secrets(self) -> Iterable[str]:
        """Those of an agent's own client have been known since it was attached."""
        return ()

    def is_repaired(self) -> bool:
        """Call it first. If it says so, `messages` is a new list, which is the one to send."""
        if not self._recorder.options.repair or self.is_passed_over():
            return False
        # The key marks the list as a request's, which may reach the provider with no bundle unrolled.
        provider, shape = provider_for(self.rules()), self.shape(list(self.messages), {"model": None})
        if provider.is_judged and any(fault.rejection for fault in faults_in(self.messages, shape, provider)):
            try:
                repair = repair_of(self.messages, shape, provider)
            except Unsupported as error:
                self.warn_once(f"a request of {self.seat.name} is sent unrepaired: {error}")
            else:
                self.messages, self.repairs = repair.applied_to(self.messages), repair.changes
        return bool(self.repairs)

    @property
    def goes_on_to_a_model(self) -> bool:
        """Whether what `load` gives will be part of a real request."""
        return self._recorder.outcomes.is_live

    def is_a_tools_own(self) -> bool:
        """Whether a tool asks, with messages of its own, rather than an agent within that tool."""
        outer = self.scope.call
        return isinstance(outer, Call) and outer.kind == "tool" and outer.seat is self.seat

    def evidence(self) -> Record:
        provider = provider_for(self.rules())._replace(sends_no_calls=False)  # that is no history's fault
        shape, histories = self.shape([], {}), self.stored_histories()
        due = {
            fault.part.key
            for fault in faults_in(self.messages, shape, provider)
            if fault.kind == "unanswered"
        }
        faulty = {
            fault.part.key.id
            for history in histories
            for fault in faults_in(history, shape, provider)
            if fault.part.key in due or not fault.is_pending_in(history)
        }
        return {"faulty_in_history": sorted(faulty)} if histories else {}

    def request_of(self, series: Hashable, messages: Sequence[Any], parameters: Any, provider: str) -> Record:
        """For `request`. It is stored as its difference from an earlier one of the same `series`."""
        ask, journal = self.scope.ask, self._recorder.journal
        self._series = ask.requests[self.seat.name, series] if ask else self.seat.requests[series]
        journal.hide(self.new_secrets())
        answer = take_earlier(self, lambda: [journal.store(one) for one in messages if not is_a_note(one)])
        if answer and not (self._is_known or self._in_its_place):
            self._in_its_place = answer.outcome
            self.add_usage({}, cached=True)  # the earlier process has paid for it
        known = {"provider": provider, "rules": self.rules(), "repairs": self.repairs}
        earlier = self._recorder.resumption if self._series.is_new and not ask else None
        if earlier and (
            last := earlier.last_requests.take(self.seat.name, self.rules() or None, list(messages))
        ):
            self._series.go_on_from(last.seq, last.messages)
        return self._series.fields(journal, messages, parameters) | {k: v for k, v in known.items() if v}

    def _begin(self, **fields: int) -> None:
        super()._begin(**fields)
        self.logged_messages = self._series.logged()
        if resumption := self._recorder.resumption:
            # Only now, since registering a tool gives an agent a new client.
            client_state.apply(self.clients(), resumption.client_states.pop(self.seat.name, {}))
        self._state_before = client_state.state_of(self.clients())

    @property
    def chunks(self) -> list[str]:
        """Of the text, as the provider's SDK has read them."""
        return [chunk for exchange in self.exchanges for chunk in exchange.chunks]

    def _answer_read(self) -> str:
        """Without a stream that broke off, if a later one has taken its place."""
        streams = [exchange for exchange in self.exchanges if any(exchange.chunks)]
        kept = [exchange for exchange in streams[:-1] if not exchange.is_in_mid_stream] + streams[-1:]
        return "".join(chunk for exchange in kept for chunk in exchange.chunks)

    async def hang_up(self) -> None:
        for exchange in self.exchanges:
            await exchange.hang_up()

    def so_far(self, items: list[Any]) -> Outcome:
        text = "".join(item for item in items or self.chunks if isinstance(item, str))
        self.count_unfinished(text)
        if self.chunks and text.endswith(said := self._answer_read()):  # a client may stream thinking first
            text = said
        text = self.without_thinking(text)
        if text.strip() and self.takes_half_an_answer():  # some providers refuse a blank one
            return self.as_answer(text)._replace(effects=self.as_chunks(items or self.chunks, text))
        return super().so_far(items)._replace(effects=self.as_chunks(items or self.chunks, ""))

    def as_chunks(self, items: Sequence[Any], answer: str) -> Message:
        """Effects for what was streamed. The lengths stay with their text, and so are erased with it."""
        texts = [item for item in items if isinstance(item, str) and item]
        if len(texts) > 1 and not self.redacts:
            return {"streamed": "".join(texts), "chunks": list(map(len, texts))}
        return {} if "".join(texts) == answer else {"streamed": "".join(texts)}

    def chunks_of(self, outcome: Outcome, answer: str) -> list[str]:
        text, lengths = outcome.effects.get("streamed", answer), outcome.effects.get("chunks", ())
        if not all(type(length) is int for length in lengths) or sum(lengths) != len(text):  # it was masked
            return [text] if text else []
        return [text[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        if not self.usage:  # it had failed
            self.add_usage({}, cached=True)
        kept = {key: outcome.effects[key] for key in outcome.effects.keys() & {"client", "edits", "holder"}}
        return self.as_answer(text)._replace(effects=kept)

    def effects(self, value: Any) -> Message:
        changed = client_state.changes(self._state_before, client_state.state_of(self.clients()))
        effects: Message = {"client": changed} if changed else {}
        if self.scope.is_in_served_call:  # a replay will not get here, and so must be told whom to charge
            holder = self.seat.host.holder_of(self.client)
            effects["holder"] = holder and holder.name
        return effects

    def repeat_effects(self, effects: Message) -> None:
        client_state.apply(self.clients(), effects.get("client", {}))


def heed_outer_runs(call: Call) -> None:
    """A policy. A run that a script or a test opens is outside the one that records the whole of it."""
    recorder = call.seat.host.recorder
    for outer in nearby.taking_all() if call.kind == "model" and recorder.outcomes.is_live else ():
        if outer is not recorder:
            what = f"a model call of another run ({recorder.journal.source})"
            if not outer.outcomes.is_live:
                raise outer.outcomes.refuse_request(f"the program makes {what}, which is not in this log")
            nearby.warn_unrecorded([outer], what, "That run has it; attach each agent to one run only")


def caller(kind: type[Host], client: Any = None) -> Seat | None:
    """Whose call of this client it is. None if it is no run's."""
    if scope := innermost():
        if kind.joins_other_hosts and scope.host.name != kind.name:
            return own.program if (own := scope.host.beside(kind)) else None
        seat: Seat = (scope.host.name == kind.name and seat_of(scope.speaker)) or scope.host.program
        return seat
    in_sight = nearby.in_sight()
    holders = (
        [] if UNATTACHED.get() else list(filter(None, (host.caller_of(client) for host in kind.open_ones())))
    )
    seen = [seat for seat in holders if seat.host.recorder in in_sight]
    if len(seen) == 1:
        return seen[0]
    for replay in kind.among([nearby.replay_in_force()]):  # it takes even a stranger's, which then fails
        return next((seat for seat in holders if seat.host is replay), None) or replay.program
    collector = next((host for host in kind.collectors() if host.recorder in in_sight), None)
    if collector and not seen:
        return collector.program
    if seen:
        what = "a call, outside any chat, of a model client that several open runs share"
        cure = "Make it within the `with` block of its own run, and of no other that has this client"
    else:
        what = "a model call that no attached agent makes"
        cure = "Attach that agent, pass all_agents=True, or call the client within its run's `with` block"
    concerned = in_sight or [seat.host.recorder for seat in holders]
    nearby.warn_unrecorded([run for run in concerned if not run.calls.has_opaque_calls], what, cure)
    return None
