"""Hands each agent to the adapter for its host, which is imported only then."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..protocol.errors import LamportError, UnsupportedHost
from ..run.director import Director
from ..run.open_runs import writer_of
from ..run.options import Options
from ..run.recorder import Recorder
from ..run.reply_chain import ReplyChain
from ..run.run import Run
from . import detect

if TYPE_CHECKING:
    from .conversable.session import Session

# Two threads must not both find one agent free.
_STARTING = threading.RLock()


class Adapters:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._session: Session | None = None

    def conversable(self) -> Session:
        if self._session is None:
            from .conversable.lifecycle import open_session

            self._session = open_session(self._recorder)
        return self._session

    def adopt(self, agent: object) -> str:
        if _agents_in([agent])[0] is not agent:
            raise LamportError(f"expected one agent or its name, not a {type(agent).__name__}")
        return self.conversable().adopt(agent).name

    def reply_chain(self, name: str) -> ReplyChain | None:
        return self._session.reply_chain(name) if self._session else None

    def settle(self) -> None:
        if self._session:
            self._session.settle()

    def release(self) -> None:
        if self._session:
            from .conversable.lifecycle import close_session

            close_session(self._session)


def start(given: Iterable[Any], options: Options, director: Director) -> Run:
    agents = _agents_in(given)
    with _STARTING:
        host, secrets = None, []
        if agents or options.all_agents:
            host = detect.conversable_host()
            from .conversable import lifecycle
            from .conversable.secrets import secrets_of

            replaced = writer_of(options.path) if options.overwrite and options.path else None
            lifecycle.require_free(agents, options.all_agents, replaced.path if replaced else None)
            secrets = [secret for agent in agents for secret in secrets_of(agent)]
        recorder = Recorder(options, host, secrets, director)
        adapters = Adapters(recorder)
        run = Run(recorder, adapters)
        try:
            if host:
                session = adapters.conversable()
                with recorder.journal:
                    for agent in agents:
                        session.adopt(agent).named = True
        except BaseException:
            run._abandon()
            raise
    return run


def _agents_in(given: Iterable[Any]) -> list[Any]:
    agents = []
    for item in given:
        if isinstance(item, (list, tuple)):
            agents += _agents_in(item)
            continue
        if any(
            kind.__module__.startswith(("autogen_agentchat", "autogen_core")) for kind in type(item).__mro__
        ):
            raise UnsupportedHost(
                f"{type(item).__name__} belongs to AutoGen 0.4 or later; supported are {detect.SUPPORTED}"
            )
        found = None
        if detect.is_loaded():
            detect.conversable_host()
            from .conversable.host import agents_of

            found = agents_of(item)
        if not found:
            raise LamportError(_not_an_agent(item))
        agents += found
    return agents


def _not_an_agent(item: object) -> str:
    what = (
        f"the class {item.__name__}" if isinstance(item, type) else f"an object of type {type(item).__name__}"
    )
    hint = " (a log's path goes in `log=`)" if isinstance(item, str) or hasattr(item, "__fspath__") else ""
    return f"{what} is not an agent that can be attached: give a ConversableAgent or a GroupChat{hint}"
