"""`attach`: the one line."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..log.sinks import StrPath
from ..protocol.events import Event
from ..run.options import OnViolation, Options, validated
from ..run.run import Run
from .adapters import start


def attach(
    *agents: Any,
    log: StrPath | None = None,
    overwrite: bool = False,
    all_agents: bool = False,
    on_violation: OnViolation = "raise",
    redact: Callable[[str], str] | None = None,
    key: StrPath | None = None,
    fsync: bool = False,
    metadata: Mapping[str, Any] | None = None,
    on_event: Callable[[Event], object] | None = None,
) -> Run:
    """Stamps, validates and logs every delivery of these agents and of any that they come to meet.

    Args:
        agents: Agents, group chats or handoff patterns. A manager brings its members.
        log: The file to write, or a folder to make one in. None keeps the log in memory.
        overwrite: Replace an existing log, closing this process's earlier run on it.
        all_agents: Also attach every agent that this process creates until `close()`.
        on_violation: "raise" refuses a bad message; "record" logs the finding and lets it through.
        redact: Applied to stored content, never to IDs, names or the live chat. Must be idempotent.
        key: An Ed25519 private key file, to sign the seal with.
        fsync: Flush each record to the disk, to survive a power cut as well as a crash.
        metadata: Your own labels, for the header.
        on_event: Called with each event after it is logged.
    """
    options = validated(
        Options,
        log=log,
        overwrite=overwrite,
        all_agents=all_agents,
        on_violation=on_violation,
        redact=redact,
        key=key,
        fsync=fsync,
        metadata=metadata,
        on_event=on_event,
    )
    return start(agents, options)
