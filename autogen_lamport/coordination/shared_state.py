"""`SharedState`: versioned values, with owners, readers and claims."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from ..protocol.errors import LamportError
from ..protocol.rules.state import StateRules
from ..protocol.stamps import MAX_CLOCK
from ..protocol.values import encode
from ..run.run import Run
from .claims import Claim
from .state_tools import tools_for
from .steps import NO_BODY, Steps, stored


@dataclass(frozen=True)
class Value:
    """One version of a key: who wrote it, at which `clock` of theirs, and at what Unix `time`.

    If the key was never written or is deleted, it does not `exist`, and its `value` is None.
    """

    key: str
    value: Any
    version: int
    exists: bool = False
    by: str | None = None
    clock: int | None = None
    time: float | None = None


class SharedState:
    """Values in a run's log. With `resume=True` they are as they were.

    Args:
        owners: An agent for each pattern of keys, such as `auth/*`. The most specific pattern counts.
        unowned: "refuse" closes all keys that no pattern matches.
    """

    def __init__(
        self,
        run: Run,
        name: str = "state",
        *,
        owners: Mapping[str, Any] | None = None,
        unowned: Literal["allow", "refuse"] = "allow",
    ) -> None:
        if unowned not in ("allow", "refuse") or not isinstance(owners, Mapping | None):
            raise LamportError(
                '`owners` must map patterns to agents, and `unowned` must be "allow" or "refuse"'
            )
        self._steps = steps = Steps(run, name)
        named = {
            steps.label(pattern, "a pattern"): steps.mention(owner)
            for pattern, owner in (owners or {}).items()
        }
        steps.define("state", owners=named, unowned=unowned)

    @property
    def _rules(self) -> StateRules:
        return self._steps.pieces.states[self._steps.piece]

    def read(self, key: str, *, by: Any = None) -> Value:
        """Puts the value's write in the reader's causal past. Without `by`, nothing is logged."""
        steps, key = self._steps, self._steps.label(key, "a key")
        if by is None:
            with steps.journal as journal, journal.lock:
                return self._value(key)
        agent = steps.actor(by)
        with steps.journal as journal, journal.lock:
            # Whether a reviewer is independent depends on what it reads.
            is_logged = journal.review_bodies() is not None and self._rules.is_visible_to(agent, key)
            body = encode(self._value(key).value) if is_logged else NO_BODY
            read = steps.take("read", agent, body, subject=key, version=self._rules.version(key).number)
            steps.recorder.values.pop(read["seq"], None)
            return self._value(key)

    def write(
        self,
        key: str,
        value: Any,
        *,
        by: Any,
        base: int,
        private: bool | None = None,
        shared_with: Any = None,
    ) -> Value:
        """Raises `ProtocolViolation`, and changes nothing, if the write is stale or not this agent's to make.

        Args:
            base: The version that the new value is based on; 0 for a new key.
            private: True hides the key from all other agents, and False shares it. None keeps it as it is.
            shared_with: Hides it from all other agents but these.
        """
        if not isinstance(private, bool | None) or (private is not None and shared_with is not None):
            raise LamportError("give either `private`, as True or False, or `shared_with`")
        readers = self._steps.mentions(shared_with) if shared_with is not None else [] if private else None
        return self._write(
            key, stored(value, "a value"), by, base, readers, keep_readers=readers is None and private is None
        )

    def delete(self, key: str, *, by: Any, base: int) -> Value:
        """A write like any other. The key's versions go on from here if it is written again."""
        return self._write(key, NO_BODY, by, base, None, keep_readers=True)

    def _write(
        self, key: str, body: Any, by: Any, base: int, readers: list[str] | None, keep_readers: bool
    ) -> Value:
        steps, key = self._steps, self._steps.label(key, "a key")
        if type(base) is not int or not 0 <= base <= MAX_CLOCK:
            raise LamportError(
                f"`base` must be the version that was read, or 0 for a new key, not {base!r:.40}"
            )
        agent = steps.actor(by)
        with steps.journal as journal, journal.lock:
            current = self._rules.version(key)
            if body is NO_BODY and not current.exists and base in (0, current.number):
                raise LamportError(f'there is no key "{key}" to delete')
            if keep_readers and current.exists:
                readers = current.readers
            fields = {"based_on": base, "version": current.number + 1, "readers": readers}
            steps.take(
                "write", agent, body, subject=key, **fields, **({"deletes": True} if body is NO_BODY else {})
            )
            steps.forget_value(current.written)
            return self._value(key)

    def approve(self, key: str, writer: Any, *, by: Any) -> None:
        """The key's owner lets `writer` make its next version, and only that."""
        steps = self._steps
        fields = {"subject": steps.label(key, "a key"), "peer": steps.mention(writer)}
        agent = steps.actor(by)
        with steps.journal as journal, journal.lock:
            steps.take("approval", agent, **fields)

    def keys(self, pattern: str = "*", *, by: Any = None) -> list[str]:
        """The keys that match, in order. With `by`, only those that this agent may read."""
        steps = self._steps
        pattern, agent = steps.label(pattern, "a pattern"), None if by is None else steps.mention(by)
        with steps.journal as journal, journal.lock:
            agent = agent and steps.recorder.roster.resolve(agent)
            return sorted(
                key
                for key, version in self._rules.versions.items()
                if version.exists
                and fnmatchcase(key, pattern)
                and (agent is None or self._rules.is_visible_to(agent, key))
            )

    def claim(self, *keys: str | Iterable[str], by: Any, priority: float = 0, timeout: float = 5) -> Claim:
        """For `with` or `async with`: all these keys at once, which meanwhile nobody else can write.

        Rivals wait, highest `priority` first and then in order of arrival, or raise `ClaimTimeout`.
        """
        flat = [
            key
            for given in keys
            for key in (given if isinstance(given, (list, tuple, set, frozenset)) else [given])
        ]
        return Claim(self._steps, {self._steps.label(key, "a key") for key in flat}, by, priority, timeout)

    def tools(self) -> list[Callable[..., str]]:
        """Functions to read, write, list and delete, for agents to call. Who calls is taken from the run."""
        return tools_for(self)

    def _value(self, key: str) -> Value:
        version = self._rules.version(key)
        if (step := version.written) is None:
            return Value(key, None, 0)
        return Value(
            key, self._steps.value_of(step), version.number, version.exists, step.agent, step.clock, step.time
        )
