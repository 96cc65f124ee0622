"""The measured chat: four silent agents in a round robin, with 400-byte messages that never repeat."""

import contextlib
import io
import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import autogen
from autogen import ConversableAgent, GroupChat, GroupChatManager

AGENTS = 4
# A reply function, a custom model client, or the OpenAI SDK, whose requests the caller must mock.
Speakers = Literal["scripted", "model", "sdk"]


def deliveries(rounds: int, agents: int = AGENTS) -> int:
    """Each round's message goes to the manager, and from there to all the others."""
    return rounds * agents


def texts() -> Iterator[str]:
    return (f"message {number} ".ljust(400, "x") for number in itertools.count())


class InstantModel:
    def __init__(self, config: Any, said: Iterator[str]) -> None:
        self._said = said

    def create(self, parameters: Any) -> Any:
        message = SimpleNamespace(content=next(self._said), function_call=None, tool_calls=None)
        return SimpleNamespace(choices=[SimpleNamespace(message=message)], model="instant")

    def message_retrieval(self, response: Any) -> list[str]:
        return [response.choices[0].message.content]

    def cost(self, response: Any) -> float:
        return 0

    @staticmethod
    def get_usage(response: Any) -> dict[str, Any]:
        return {
            "prompt_tokens": 70,
            "completion_tokens": 30,
            "total_tokens": 100,
            "cost": 0,
            "model": "instant",
        }


class Chat:
    def __init__(self, rounds: int, speakers: Speakers, agents: int = AGENTS) -> None:
        self._said = texts()
        self.agents = [self._agent(f"agent_{number}", speakers) for number in range(agents)]
        self.group = GroupChat(self.agents, [], max_round=rounds, speaker_selection_method="round_robin")
        self.manager = GroupChatManager(self.group, llm_config=False, silent=True)

    def _agent(self, name: str, speakers: Speakers) -> ConversableAgent:
        entry = {"model": "gpt-4o-mini", "api_key": "sk-none", "base_url": "http://127.0.0.1:9/v1"}
        if speakers == "model":
            entry["model_client_cls"] = "InstantModel"
        config = speakers != "scripted" and {"config_list": [entry], "cache_seed": None}
        agent = ConversableAgent(
            name, llm_config=config, human_input_mode="NEVER", max_consecutive_auto_reply=10**9, silent=True
        )
        if speakers == "model":
            agent.register_model_client(InstantModel, said=self._said)
        elif speakers == "scripted":
            agent.register_reply([autogen.Agent, None], lambda *_, **__: (True, next(self._said)))
        return agent

    def run(self) -> None:
        self.agents[0].initiate_chat(self.manager, message=next(self._said), silent=True)
        if len(self.group.messages) != self.group.max_round:
            raise RuntimeError(f"the chat ended after {len(self.group.messages)} rounds")


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    logging.getLogger("autogen.oai.client").setLevel(logging.ERROR)
    logging.getLogger("autogen.event.processor").disabled = True
    with contextlib.redirect_stdout(io.StringIO()):
        yield


@contextlib.contextmanager
def file_logger(chat: Chat, log: Path) -> Iterator[None]:
    logger = logging.getLogger("autogen.logger.file_logger")
    logger.propagate = False
    autogen.runtime_logging.start(logger_type="file", config={"filename": str(log)})
    try:
        yield
    finally:
        autogen.runtime_logging.stop()
        logger.handlers.clear()


@contextlib.contextmanager
def open_telemetry(chat: Chat, log: Path) -> Iterator[None]:
    """Each span is written as a line of JSON when it ends, with the model's messages."""
    from autogen.opentelemetry import instrument_agent, instrument_llm_wrapper
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    create: Callable[..., Any] = autogen.OpenAIWrapper.create
    with log.open("w") as file:
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        instrument_llm_wrapper(tracer_provider=provider, capture_messages=True)
        for agent in (*chat.agents, chat.manager):
            instrument_agent(agent, tracer_provider=provider)
        try:
            yield
        finally:
            autogen.OpenAIWrapper.create = create
            provider.shutdown()
