"""Who takes part in a pattern: the user's agents, stand-ins for served ones, and functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..hosts.detect import generation_of
from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..protocol.values import describe, safe_name
from ..run.call_log import LoggedCall
from ..run.calls.call import Call
from ..run.host import Host, Seat
from ..run.run import Run
from .blocking import BLOCKED_LOOP, off_the_loop


@dataclass(frozen=True)
class Participant:
    """`name` is its own, for prompts and results. Its seat has its name in the log."""

    name: str
    seat: Seat
    function: Callable[[str], Any] | None = None


def participant(run: Run, asker: str, agent: Any, role: str) -> Participant:
    is_named = isinstance(getattr(agent, "name", None), str)
    generation = generation_of(agent) if is_named or hasattr(agent, "create_session") else None
    if generation is None:
        raise LamportError(f"`{role}` takes AutoGen agents, not {type(agent).__name__}")
    run._journal.require_open()
    host: Host = run._adapters.host(generation)
    if (its_host := host.host_of_stand_in(agent)) is None:
        run._adapters.attach(agent)
        seat = host.seat(agent)
        seat.named = True
        return Participant(host.own_name(agent), seat)
    if its_host is not host:
        raise LamportError(f"the stand-in {agent.name} is on the bus of another run")
    if BLOCKED_LOOP.get() is agent._remote.loop:
        raise LamportError(
            f"this would block the bus that {agent.name} answers on: await the a_ form instead"
        )
    # The served agent has its clock in its own log, so what is done for it here has a timeline of its own.
    return Participant(agent.name, Seat(host, agent, host.mention(f"{asker}/{safe_name(agent.name)}")))


def several(run: Run, asker: str, agents: Any, role: str) -> list[Participant]:
    if isinstance(agents, str) or not isinstance(agents, Iterable) or not (given := list(agents)):
        raise LamportError(f"`{role}` must be a list of one or more agents")
    found = [participant(run, asker, agent, role) for agent in given]
    if len({each.seat.name for each in found}) < len(found):
        raise LamportError(f"`{role}` has the same agent twice")
    return found


def users_function(host: Host, function: Any, role: str) -> Participant:
    if not callable(function):
        raise LamportError(f"`{role}` must be a function of the draft, not {type(function).__name__}")
    return Participant(role, Seat(host, None, host.mention(f"({role})")), function)


class FunctionCall(Call):
    kind = "function"

    def __init__(self, called: Participant, draft: str) -> None:
        super().__init__(called.seat)
        self._called, self._draft = called, draft

    def request(self) -> Record:
        return self.asking(self._draft)

    def is_part_of(self, outer: LoggedCall) -> bool:
        return False

    async def texts(self) -> list[str]:
        texts: list[str] = await self.a_perform(self._run)
        return texts

    async def _run(self) -> list[str]:
        given = await off_the_loop(self._call_it)
        given = await given if inspect.isawaitable(given) else given
        # False, None or a blank text would pass for "no failures".
        if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
            raise LamportError(
                f"`{self._called.name}` must return a list of texts, not {type(given).__name__}"
            )
        return [item if isinstance(item, str) else describe(item) for item in given]

    def _call_it(self) -> Any:
        assert self._called.function
        given = self._called.function(self._draft)
        return list(given) if inspect.isgenerator(given) else given
