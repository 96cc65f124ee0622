"""The `Host` for Agent Framework, and the wrappers that sit on its classes while a run is open."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from random import Random
from typing import Any

from agent_framework import (
    BaseAgent,
    BaseChatClient,
    Executor,
    FunctionInvocationLayer,
    InProcRunnerContext,
    SummarizationStrategy,
    Workflow,
    WorkflowContext,
)
from agent_framework._workflows._edge_runner import FanInEdgeRunner
from agent_framework._workflows._runner import RunnerImpl

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import PublishingHost, Seat, note_built, subclasses
from . import agents, going_on, models, state, tools, workflows
from .changes import Followers
from .internals import everyone_in, own_name, secrets_of
from .member import PATCHES, FrameworkHost, Member
from .said import Said


def _create(original: Callable[..., None], created: Any, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    note_built(FrameworkHost, created)


def _wrap_run(kind: type) -> None:
    PATCHES.add_where_defined(kind, "run", agents.run)


def _wrap_client(kind: type) -> None:
    PATCHES.add_where_defined(kind, "_inner_get_response", models.inner_get_response)


class Adapter(FrameworkHost, PublishingHost):
    agents_in = staticmethod(everyone_in)
    own_name = staticmethod(own_name)
    secrets_of = staticmethod(secrets_of)
    ask = staticmethod(agents.ask)
    host_of_stand_in = staticmethod(agents.host_of_stand_in)
    profile_of = staticmethod(agents.profile_of)
    read_state = staticmethod(state.read_state)
    load_state = staticmethod(state.load_state)

    def __init__(self, *run: Any) -> None:
        self.said = Said()
        self.under_way: dict[int, tuple[Any, list[str]]] = {}  # the sends of each of a workflow's messages
        self.last_words: dict[str | None, dict[str, str]] = {}  # in each open chat, by their senders
        self.random = Random()  # for references. The program may have seeded the module's
        self.followers = Followers()
        self.versions: dict[int, tuple[Any, dict[str, Any]]] = {}  # of each session
        super().__init__(*run)

    def recall(self, sends: Iterable[tuple[Record, Message]]) -> None:
        self.said = Said()
        for send, message in sends:
            self.said.recall(message.get("content"), send["ref"], send["agent"], "relay" in send)

    @classmethod
    def instrument_classes(cls) -> None:
        PATCHES.add(BaseChatClient, "get_response", models.get_response)
        # A context provider could bring the middleware too, but would add itself to each session's state.
        PATCHES.add(FunctionInvocationLayer, "get_response", tools.get_response)
        PATCHES.add(FunctionInvocationLayer, "_get_response_with_function_invocation", tools.tool_loop)
        PATCHES.add(FunctionInvocationLayer, "_stream_response_with_function_invocation", tools.tool_loop)
        PATCHES.add(SummarizationStrategy, "__call__", models.summarize)
        PATCHES.add(Workflow, "run", workflows.run)
        PATCHES.add(Workflow, "_validate_responses_internal", going_on.validate_responses)
        PATCHES.add(Executor, "execute", workflows.execute)
        PATCHES.add(InProcRunnerContext, "send_message", workflows.send_message)
        PATCHES.add(InProcRunnerContext, "has_messages", workflows.has_messages)
        PATCHES.add(FanInEdgeRunner, "send_message", workflows.gather)
        PATCHES.add(WorkflowContext, "yield_output", workflows.yield_output)
        PATCHES.add(RunnerImpl, "create_checkpoint_if_enabled", workflows.end_superstep)
        for built in (BaseAgent, Executor, Workflow):
            PATCHES.add(built, "__init__", _create)
        for base, wrap in ((BaseAgent, _wrap_run), (BaseChatClient, _wrap_client)):
            PATCHES.on_subclass(base, wrap)
            for kind in subclasses(base):
                wrap(kind)
        PATCHES.renew_on_lookup(BaseAgent, "run")
        PATCHES.renew_on_lookup(Workflow, "run")
        PATCHES.renew_on_lookup(BaseChatClient, "get_response", "_inner_get_response")

    @classmethod
    def restore_classes(cls) -> None:
        PATCHES.remove()

    def instrument(self, seat: Member) -> None:
        if hasattr(seat.agent, "create_session"):  # an agent need not derive from the host's class
            _wrap_run(type(seat.agent))

    def uninstrument(self, seat: Member) -> None:
        """The log has it, and the host would refuse a new task."""
        going_on.drop_what_is_on_its_way(seat)

    def clients_of(self, agent: Any) -> list[Any]:
        return [agent.client] if getattr(agent, "client", None) else []

    def has_a_model(self, agent: Any) -> bool:
        return bool(self.clients_of(agent)) if type(agent).__module__.startswith("agent_framework") else True

    def caller_of(self, client: Any) -> Seat | None:
        return self.program if self.holder_of(client) else None
