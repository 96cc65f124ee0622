"""The `Host` for Agent Framework, and the wrappers that sit on its classes while a run is open."""

from __future__ import annotations

from typing import Any

from agent_framework import (
    BaseAgent,
    ChatMiddlewareLayer,
    Executor,
    FunctionInvocationLayer,
    InProcRunnerContext,
    Workflow,
    WorkflowContext,
)
from agent_framework._workflows._runner import RunnerImpl

from ..port import PublishingHost, Seat, subclasses
from . import agents, models, state, tools, workflows
from .internals import everyone_in, own_name, require_attachable, secrets_of
from .member import PATCHES, FrameworkHost, Member


def _wrap_run(kind: type) -> None:
    PATCHES.add_where_defined(kind, "run", agents.run)


class Adapter(FrameworkHost, PublishingHost):
    agents_in = staticmethod(everyone_in)
    own_name = staticmethod(own_name)
    require_attachable = staticmethod(require_attachable)
    secrets_of = staticmethod(secrets_of)
    ask = staticmethod(agents.ask)
    host_of_stand_in = staticmethod(agents.host_of_stand_in)
    profile_of = staticmethod(agents.profile_of)
    read_state = staticmethod(state.read_state)
    load_state = staticmethod(state.load_state)

    def __init__(self, *run: Any) -> None:
        super().__init__(*run)
        self.said: dict[int, str | None] = {}  # by `key_of`; one from a restored state has no send
        self.under_way: dict[int, tuple[Any, list[str]]] = {}  # the sends of each of a workflow's messages
        self.last_words: dict[str | None, dict[str, str]] = {}  # in each open chat, by their senders

    @classmethod
    def instrument_classes(cls) -> None:
        # A context provider could bring the middleware too, but would add itself to each session's state.
        PATCHES.add(ChatMiddlewareLayer, "get_response", models.get_response)
        PATCHES.add(FunctionInvocationLayer, "get_response", tools.get_response)
        PATCHES.add(Workflow, "run", workflows.run)
        PATCHES.add(Workflow, "_validate_responses_internal", workflows.validate_responses)
        PATCHES.add(Executor, "execute", workflows.execute)
        PATCHES.add(InProcRunnerContext, "send_message", workflows.send_message)
        PATCHES.add(WorkflowContext, "yield_output", workflows.yield_output)
        PATCHES.add(RunnerImpl, "create_checkpoint_if_enabled", workflows.end_superstep)
        PATCHES.on_subclass(BaseAgent, _wrap_run)
        for kind in subclasses(BaseAgent):
            _wrap_run(kind)
        for kind, name in ((BaseAgent, "run"), (Workflow, "run"), (ChatMiddlewareLayer, "get_response")):
            PATCHES.renew_on_lookup(kind, name)

    @classmethod
    def restore_classes(cls) -> None:
        PATCHES.remove()

    def instrument(self, seat: Member) -> None:
        if hasattr(seat.agent, "create_session"):  # an agent need not derive from the host's class
            _wrap_run(type(seat.agent))

    def clients_of(self, agent: Any) -> list[Any]:
        return [agent.client] if getattr(agent, "client", None) else []

    def has_a_model(self, agent: Any) -> bool:
        return bool(self.clients_of(agent)) if type(agent).__module__.startswith("agent_framework") else True

    def caller_of(self, client: Any) -> Seat | None:
        return self.program if self.holder_of(client) else None
