"""What the model calls of all hosts have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...run import nearby
from ...run.work import Work
from . import client_state
from .jobs import Job
from .session import Actor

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


def provider_named(client: str) -> str:
    name = client.lower()
    known = (provider for word, provider in _PROVIDERS.items() if word in name)
    return next(known, None) or name.removesuffix("client").removesuffix("chatcompletion") or "unknown"


class ModelJob(Job):
    kind = "model"
    # How to get each limit counted on this host.
    cures: ClassVar[dict[str, str]]

    @abstractmethod
    def clients(self) -> Sequence[Any]:
        """The one that is called, and those that it may pass the call on to."""

    @abstractmethod
    def holder(self) -> Actor | None:
        """The attached agent whose client this is."""

    def request_of(self, series: Hashable, messages: Sequence[Any], parameters: Any, provider: str) -> Record:
        self._require_no_replay()
        self._series = self.actor.requests[series]
        return self._series.fields(self.session.journal, messages, parameters) | {"provider": provider}

    def _require_no_replay(self) -> None:
        """A run that a script or a test opens itself is outside the one that records the whole of it."""
        recorder = self.session.recorder
        for outer in nearby.taking_all():
            if outer is recorder or not recorder.director.is_live:
                continue
            what = f"a model call of another run ({recorder.journal.source})"
            if not outer.director.is_live:
                raise outer.director.refuse_request(f"the program makes {what}, which is not in this log")
            nearby.warn_unrecorded([outer], what, "That run has it; attach each agent to one run only")

    def begun(self) -> None:
        self.logged_messages = self._series.logged()
        if resumption := self.session.recorder.resumption:
            # Only now, since registering a tool gives an agent a new client.
            client_state.apply(self.clients(), resumption.client_states.pop(self.actor.name, {}))
        self._state_before = client_state.state_of(self.clients())

    def effects(self, value: Any) -> Message:
        changed = client_state.changes(self._state_before, client_state.state_of(self.clients()))
        effects: Message = {"client": changed} if changed else {}
        if self.scope.is_in_served_work:  # a replay will not get here, and so must be told whom to charge
            holder = self.holder()
            effects["holder"] = holder and holder.name
        return effects

    def repeat_effects(self, effects: Message, work: Work) -> None:
        client_state.apply(self.clients(), effects.get("client", {}))

    def succeeded(self, work: Work) -> None:
        latch = self.session.latch
        if not any(usage["total_tokens"] for usage in work.usage):
            latch.cannot_count("tokens", "a model call reported no usage", self.cures["tokens"])
        if not any(usage["cost"] for usage in work.usage):
            latch.cannot_count("cost", "a model call cost 0", self.cures["cost"])
