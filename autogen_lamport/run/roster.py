"""Each agent's name in the log. Identity is the object, since agents share names."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from ..log.compare import own_name
from ..protocol.errors import LamportError
from ..protocol.values import safe_name
from .journal import Journal


class Roster:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._by_identity: dict[int, tuple[Callable[[], object], str]] = {}
        self._logged: dict[str, str] = {}  # with each one's own name, which it may have changed
        self._has_new_names = False
        self.renamed: Mapping[str, str | None] = {}
        self._taken: set[str] = set()
        self._last_suffix: dict[str, int] = {}
        self.reserved: set[str] = set()
        # In a replay past a resume: names that a new object may take over, as in a new process.
        self.vacant: set[str] = set()
        self.on_takeover: Callable[[object], None] = lambda agent: None

    def know(self, names: Mapping[str, str]) -> None:
        """Names in a log that is being resumed. Objects take them over in the order of attaching."""
        self._logged.update(names)
        self._has_new_names = any(own_name(name).rpartition("/")[2] != own for name, own in names.items())
        self._journal.masks.names.update(names.values())

    def vacate(self) -> None:
        self.vacant |= self._taken
        self._taken.clear()
        self._last_suffix.clear()

    def keep(self, name: str) -> None:
        """The object that had this name before a resume is still in use."""
        if name in self.vacant:
            self.vacant.remove(name)
            self._taken.add(name)

    def find(self, agent: object) -> str | None:
        reference, name = self._by_identity.get(id(agent), (None, None))
        return name if reference and reference() is agent else None

    def enrol(self, agent: Any, path: str | None = None, own: str | None = None) -> str:
        """The log name: its path or own name or, if another object has that, the same with `#2`, `#3`, ..."""
        if (name := self.find(agent)) is not None:
            return name
        own = safe_name(getattr(agent, "name", type(agent).__name__) if own is None else own)
        name = wanted = safe_name(path) if path else own
        if self.renamed or self._has_new_names:
            name = self._earlier_name(wanted, own) or wanted
        while name in self._taken or name in self.reserved:
            self._last_suffix[wanted] = self._last_suffix.get(wanted, 1) + 1
            name = f"{wanted}#{self._last_suffix[wanted]}"
        return self.bind(agent, name, own)

    def _earlier_name(self, wanted: str, own: str) -> str | None:
        """A renamed agent keeps its name in the log, and with that its clock and all else."""
        if self.renamed.get(own):
            raise LamportError(f'`renamed` says that "{own}" has a new name, but an agent still has this one')
        team = wanted.removesuffix(own)
        free = [
            name for name in self._logged if name not in self._taken and name.rpartition("/")[0] == team[:-1]
        ]
        told = (name for name in free if own in map(self.renamed.get, (name, self._logged[name])))
        known = (name for name in free if self._logged[name] == own and own_name(name) != wanted)
        if (earlier := next(told, None)) and wanted in free and self._logged[earlier] != own:
            text = (
                f"{own} goes on from the state of {earlier}, without what it has had under its new name since"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        return earlier or next(known, None)

    def own_name(self, name: str) -> str:
        return self._logged.get(name, name.rpartition("/")[2])

    def new_name(self, name: str) -> str | None:
        own = self.own_name(name)
        return None if own == own_name(name).rpartition("/")[2] else own

    def is_gone(self, name: str) -> bool:
        """As the user says, or because an agent from before it has been given its name."""
        team, own = name.rpartition("/")[0], self.own_name(name)
        taken = (other for other in self._taken if self.new_name(other) == own)
        return any(self.renamed.get(each, "") is None for each in (name, own)) or any(
            other.rpartition("/")[0] == team for other in taken
        )

    def has(self, name: str) -> bool:
        return any(name in (logged, logged.rpartition("/")[2], own) for logged, own in self._logged.items())

    def resolve(self, name: str) -> str:
        """The path of the one team member of this name, unless that is somebody's log name as it is."""
        if name in self._logged:
            return name
        paths = [logged for logged in self._logged if logged.rpartition("/")[2] == name]
        return paths[0] if len(paths) == 1 else name

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def bind(self, agent: object, name: str, own: str) -> str:
        if name in self.vacant:
            self.on_takeover(agent)
            self.vacant.remove(name)
        self.log_name(name, own, type(agent).__name__)
        self._taken.add(name)
        self._by_identity[id(agent)] = (_weakly(agent), name)
        return name

    def alias(self, stand_in: object, name: str) -> str:
        """A stand-in goes by the name of the agent that it stands for, without taking that name."""
        if self.find(stand_in) is None:
            self.log_name(name, name, "stand-in")
            self._by_identity[id(stand_in)] = (_weakly(stand_in), name)
        return name

    def enrol_name(self, name: str) -> str:
        """An agent that is only a name. An object of that name that comes later takes it over."""
        if not name.strip():
            raise LamportError("an agent's name cannot be empty")
        name = safe_name(name)
        self.log_name(name, name, "name")
        return name

    def mention(self, agent: Any) -> str:
        """The log name of an agent or a name, without attaching anybody."""
        if isinstance(agent, str):
            return self.enrol_name(agent)
        if name := self.find(agent):
            return name
        if not isinstance(own := getattr(agent, "name", None), str):
            raise LamportError(f"expected one agent or its name, not a {type(agent).__name__}")
        return self.enrol_name(own) if self.is_free(own) else self.enrol(agent)

    def log_name(self, name: str, own: str, kind: str) -> None:
        is_renamed = kind not in ("name", "stand-in") and self._logged.get(name, own) != own
        if name not in self._logged or is_renamed:
            self._journal.masks.names.add(own)
            self._journal.append(self._journal.draft("agent", agent=name, name=own, type=kind))
            self._logged[name] = own
            self._has_new_names |= is_renamed


def _weakly(agent: object) -> Callable[[], object]:
    """A long run must not keep every agent that it ever met alive."""
    try:
        return weakref.ref(agent)
    except TypeError:
        return lambda: agent
