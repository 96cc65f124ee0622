"""Hands each agent to the adapter for its host, which is imported only then."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..protocol.errors import LamportError
from ..run.director import Director
from ..run.locks import new_lock
from ..run.open_runs import writer_of
from ..run.options import Options
from ..run.recorder import Recorder
from ..run.reply_chain import ReplyChain
from ..run.run import Run
from . import detect
from .detect import Generation
from .shared.patching import renew_class_patches
from .shared.sdk import guard_sdks
from .shared.secrets import secrets_in_metadata

# Two threads must not both find one agent free.
_STARTING = new_lock()


def _adapter(generation: Generation) -> Any:
    """Both have the same `__all__`."""
    detect.host_of(generation)
    return importlib.import_module(f".{generation}.lifecycle", __package__)


class Adapters:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._sessions: dict[Generation, Any] = {}

    def session(self, generation: Generation) -> Any:
        if generation not in self._sessions:
            self._sessions[generation] = _adapter(generation).open_session(self._recorder)
        return self._sessions[generation]

    def adopt(self, agent: object) -> str:
        found = _agents_in([agent])
        if not found or found[0][1] is not agent:
            raise LamportError(f"expected one agent or its name, not a {type(agent).__name__}")
        return str(self.session(found[0][0]).adopt(agent).name)

    def reply_chain(self, name: str) -> ReplyChain | None:
        session = self._sessions.get("conversable")
        return session.reply_chain(name) if session else None

    def settle(self) -> None:
        if session := self._sessions.get("conversable"):
            session.settle()

    def renew_wrappers(self) -> None:
        renew_class_patches()

    def release(self) -> None:
        for generation, session in self._sessions.items():
            _adapter(generation).close_session(session)
        guard_sdks()


def start(given: Iterable[Any], options: Options, director: Director) -> Run:
    agents = _agents_in(given)
    everything = options.all_agents or options.all_chats
    generations = list(
        dict.fromkeys([*(kind for kind, _ in agents), *(detect.installed() if everything else ())])
    )
    with _STARTING:
        replaced = writer_of(options.path) if options.overwrite and options.path else None
        for generation in generations:
            own = [agent for kind, agent in agents if kind == generation]
            _require_free(_adapter(generation), own, options.all_agents, replaced.path if replaced else None)
        secrets = [secret for kind, agent in agents for secret in _adapter(kind).secrets_of(agent)]
        secrets += secrets_in_metadata(options.metadata)
        recorder = Recorder(
            options, detect.host_of(generations[0]) if generations else None, secrets, director
        )
        adapters = Adapters(recorder)
        run = Run(recorder, adapters)
        try:
            guard_sdks()
            sessions = {generation: adapters.session(generation) for generation in generations}
            for generation in () if director.is_live else detect.supported():  # whose clients it must stop
                adapters.session(generation)
            with recorder.journal as journal, journal.lock:
                for generation, agent in agents:
                    sessions[generation].adopt(agent).named = True
        except BaseException:
            run._abandon()
            raise
    return run


def _require_free(adapter: Any, agents: list[Any], all_agents: bool, replacing: Path | None) -> None:
    """`replacing` is the log of a run that is about to be closed, whose agents count as free."""

    def stays(session: Any) -> bool:
        return replacing is None or session.journal.sink.path != replacing

    for agent in agents:
        adapter.require_attachable(agent)
        if (member := adapter.member_of(agent)) and stays(member.session):
            raise member.session.taken(agent.name)
    if all_agents and (other := next(filter(stays, adapter.SESSIONS.collectors), None)):
        raise LamportError(f"another open run ({other.journal.source}) has all_agents=True: close it first")


def _agents_in(given: Iterable[Any]) -> list[tuple[Generation, Any]]:
    agents: list[tuple[Generation, Any]] = []
    for item in given:
        if isinstance(item, (list, tuple)):
            agents += _agents_in(item)
            continue
        generation = detect.generation_of(item)
        found = _adapter(generation).agents_of(item) if generation else None
        if not (generation and found):
            raise LamportError(_not_an_agent(item))
        agents += [(generation, agent) for agent in found]
    return agents


def _not_an_agent(item: object) -> str:
    what = (
        f"the class {item.__name__}" if isinstance(item, type) else f"an object of type {type(item).__name__}"
    )
    hint = " (a log's path goes in `log=`)" if isinstance(item, str) or hasattr(item, "__fspath__") else ""
    return f"{what} is not an agent that can be attached: give an AutoGen agent, group chat or team{hint}"
