"""Who is on the bus: each endpoint with its topics and capabilities, and each run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..protocol.errors import invalid_argument
from .errors import logger
from .trust import Trust, Untrusted


class Capabilities(BaseModel):
    """What an endpoint can do, requires and produces, in words of your choosing."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    can: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()

    @field_validator("*", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    def covers(self, wanted: Capabilities) -> bool:
        return all(set(words) <= set(getattr(self, field)) for field, words in wanted)


def capabilities_of(**words: str | Iterable[str]) -> Capabilities:
    try:
        return Capabilities.model_validate(words)
    except ValidationError as error:
        raise invalid_argument(error) from None


class EndpointInfo(BaseModel):
    """An endpoint, the topics that it `handles` and `subscribes` to, and the ID of the run that has it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    run_id: str = Field(pattern=r"^[0-9a-f]{12}$")
    description: str = ""
    capabilities: Capabilities = Field(default_factory=Capabilities)
    handles: tuple[str, ...] = ()
    subscribes: tuple[str, ...] = ()
    durable: bool = False


class _Entry(BaseModel):
    """An endpoint or, without one, a run. It is signed whole, so `key` cannot be swapped."""

    model_config = ConfigDict(defer_build=True)

    key: str
    run_id: str = Field(pattern=r"^[0-9a-f]{12}$")
    present: bool
    endpoint: EndpointInfo | None = None


class Directory:
    def __init__(self, trust: Trust) -> None:
        self.endpoints: dict[str, EndpointInfo] = {}
        self.runs: set[str] = set()
        self.on_new_run: Callable[[str], None] = lambda run_id: None
        self._trust = trust
        self._subscribers: dict[str, list[str]] = {}

    def subscribers(self, topic: str) -> list[str]:
        return self._subscribers.get(topic, [])

    def entry(self, run_id: str, endpoint: EndpointInfo | None, present: bool) -> tuple[str, bytes]:
        key = key_of(endpoint.name) if endpoint else key_of_run(run_id)
        entry = _Entry(key=key, run_id=run_id, present=present, endpoint=endpoint)
        return key, self._trust.signed(entry.model_dump_json().encode())

    def learn(self, data: bytes) -> None:
        try:
            content, signer = self._trust.verified(data)
            entry = _Entry.model_validate_json(content)
            if entry.endpoint and entry.present:
                self._trust.require_owner(entry.endpoint.name, signer, announcing=True)
        except (Untrusted, ValidationError) as error:
            why = error if isinstance(error, Untrusted) else "it is malformed"
            logger.warning("an entry of the bus's directory is ignored: %s", why)
            return
        if entry.endpoint:
            self._set(entry.endpoint, entry.present, signer)
        elif entry.present:
            self.runs.add(entry.run_id)
            self.on_new_run(entry.run_id)
        else:
            self.runs.discard(entry.run_id)

    def _set(self, endpoint: EndpointInfo, present: bool, signer: str) -> None:
        if present:
            self._trust.learn(endpoint.name, signer)
            self.endpoints[endpoint.name] = endpoint
        else:
            self.endpoints.pop(endpoint.name, None)
        self._subscribers = {}
        for name, each in self.endpoints.items():
            for topic in each.subscribes:
                self._subscribers.setdefault(topic, []).append(name)


def key_of(endpoint: str) -> str:
    return f"endpoint {endpoint}"


def key_of_run(run_id: str) -> str:
    return f"run {run_id}"


def is_of_a_departed_run(data: bytes) -> bool:
    """Whoever signed it: such an entry says no more than its absence does."""
    try:
        entry = _Entry.model_validate_json(data.partition(b"\n")[0])
    except ValidationError:
        return False
    return entry.endpoint is None and not entry.present
