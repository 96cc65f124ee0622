"""Hands each agent to the adapter for its host, which is imported only then."""

from __future__ import annotations

import asyncio
import importlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..protocol.errors import LamportError, LogInUse
from ..run import nearby
from ..run.calls.model import heed_outer_runs
from ..run.finished_calls import serve_finished
from ..run.host import Host
from ..run.listener import Observer
from ..run.locks import new_lock
from ..run.open_runs import writer_of
from ..run.options import Options
from ..run.outcomes import OutcomeSource
from ..run.recorder import Recorder
from ..run.run import Run
from . import detect
from .detect import Generation
from .shared.patching import renew_class_patches
from .shared.sdk import guard_sdks
from .shared.secrets import secrets_in_metadata

# Two threads must not both find one agent free.
_STARTING = new_lock()
_PATCHING = new_lock()
_POLL = 0.02  # seconds; no lock on a file can be waited for with a timeout


def adapter_of(generation: Generation) -> type[Host]:
    detect.host_of(generation)
    kind: type[Host] = importlib.import_module(f".{generation}.adapter", __package__).Adapter
    return kind


class Adapters:
    def __init__(self, recorder: Recorder, given: list[Any]) -> None:
        self._recorder = recorder
        self.hosts = recorder.hosts
        self._given = given  # kept alive, or the garbage collector would decide whose their clients are
        recorder.renew_wrappers = renew_class_patches
        recorder.policies += [heed_outer_runs, serve_finished]

    def host(self, generation: Generation) -> Host:
        hosts: dict[str, Host] = self.hosts
        if generation not in hosts:
            host = adapter_of(generation)(self._recorder)
            with _PATCHING:
                hosts[generation] = host
                host.instrument_classes()
        return hosts[generation]

    def attach(self, agent: object) -> str:
        found = _agents_in([agent])
        if not found or found[0][1] is not agent:
            raise LamportError(f"expected one agent or its name, not a {type(agent).__name__}")
        return str(self.host(found[0][0]).attach(agent).name)

    def release(self) -> None:
        recorder = self._recorder
        self._given = []
        for other in list(nearby.OUTLIVED):
            other.let_go_if_abandoned()
        if is_outlived := recorder.is_outlived:
            nearby.OUTLIVED.add(recorder)
            recorder.after_last_chat = self.release
        else:
            nearby.OUTLIVED.discard(recorder)
        for host in self.hosts.values():
            host.release()
            with _PATCHING:
                if not (host.open_ones() or host.outlived()):
                    host.restore_classes()
        if not is_outlived:  # each host holds the recorder
            recorder.hosts = {}
        guard_sdks()


def start(given: Iterable[Any], options: Options, outcomes: OutcomeSource) -> Run:
    agents, deadline = _agents_in(given), time.monotonic() + options.wait
    while True:
        try:
            return _start(agents, options, outcomes)
        except LogInUse as error:
            if time.monotonic() >= deadline:
                raise
            if asyncio._get_running_loop():
                cure = "in async code, catch LogInUse and try again after an asyncio.sleep"
                raise LogInUse(f"{error}. `wait` would block this event loop: {cure}") from None
        time.sleep(_POLL)


def _start(agents: list[tuple[Generation, Any]], options: Options, outcomes: OutcomeSource) -> Run:
    everything = options.all_agents or options.all_chats
    generations = list(
        dict.fromkeys([*(kind for kind, _ in agents), *(detect.installed() if everything else ())])
    )
    with _STARTING:
        _require_not_replayed(options)
        replaced = writer_of(options.path) if options.overwrite and options.path else None
        for generation in generations:
            own = [agent for kind, agent in agents if kind == generation]
            _require_free(
                adapter_of(generation), own, options.all_agents, replaced.path if replaced else None
            )
        secrets = [secret for kind, agent in agents for secret in adapter_of(kind).secrets_of(agent)]
        secrets += secrets_in_metadata(options.metadata)
        recorder = Recorder(
            options,
            detect.host_of(generations[0]) if generations else None,
            secrets,
            outcomes,
            _observer(options),
        )
        adapters = Adapters(recorder, agents)
        run = Run(recorder, adapters)
        try:
            guard_sdks()
            # A replay must stop every host's clients.
            others = detect.met_from(generations) if outcomes.is_live else detect.supported()
            for generation in (*generations, *others):
                adapters.host(generation)
            for generation, agent in agents:
                adapters.host(generation).attach(agent).named = True
        except LamportError:  # a log that was whole stays so
            run._close(interrupted=True)
            raise
        except BaseException:
            run._abandon()
            raise
    return run


def _observer(options: Options) -> Observer | None:
    if options.otel is None:
        return None
    try:
        from ..telemetry.live import LiveSpans
    except ImportError as error:
        raise LamportError('otel=True needs OpenTelemetry: pip install "autogen-lamport[otel]"') from error
    return LiveSpans(options.otel)


def _require_not_replayed(options: Options) -> None:
    recordings = {recorder.outcomes.scripts_recording for recorder in nearby.open_runs()} - {None}
    if recordings and options.path and os.path.realpath(options.path) in recordings:
        raise LamportError(
            f"{options.path} is being replayed, and this script would write to it: "
            "take `attach` out of the script, or put `replay` in its place and run the script by itself"
        )


def _require_free(adapter: type[Host], agents: list[Any], all_agents: bool, replacing: Path | None) -> None:
    """`replacing` is the log of a run that is about to be closed, whose agents count as free."""

    def stays(host: Host) -> bool:
        return replacing is None or host.journal.sink.path != replacing

    for agent in agents:
        adapter.require_attachable(agent)
        adapter.require_free(agent, stays)
    if all_agents and (other := next(filter(stays, adapter.collectors()), None)):
        raise LamportError(f"another open run ({other.journal.source}) has all_agents=True: close it first")


def _agents_in(given: Iterable[Any]) -> list[tuple[Generation, Any]]:
    agents: list[tuple[Generation, Any]] = []
    for item in given:
        if isinstance(item, (list, tuple)):
            agents += _agents_in(item)
            continue
        generation = detect.generation_of(item)
        found = adapter_of(generation).agents_in(item) if generation else None
        if not (generation and found):
            raise LamportError(_not_an_agent(item))
        agents += [(generation, agent) for agent, _ in found]
    return agents


def _not_an_agent(item: object) -> str:
    what = (
        f"the class {item.__name__}" if isinstance(item, type) else f"an object of type {type(item).__name__}"
    )
    hint = " (a log's path goes in `log=`)" if isinstance(item, str) or hasattr(item, "__fspath__") else ""
    return f"{what} is not an agent that can be attached: give an agent, group chat, team or workflow{hint}"
