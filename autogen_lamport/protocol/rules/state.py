"""A write is based on the current version, and comes from one whom owners, readers and claims allow."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import NamedTuple

from ..findings import Finding
from ..records.base import Record, listed
from .steps import Breach, Cast, Cause


class Version(NamedTuple):
    """The `keeper` created the key, and with its owner decides who its `readers` are."""

    number: int = 0
    written: Cause | None = None
    keeper: str | None = None
    readers: list[str] | None = None

    @property
    def exists(self) -> bool:
        return self.written is not None and self.written.body is not None


_UNWRITTEN = Version()


class StateRules:
    def __init__(self, definition: Record, cast: Cast) -> None:
        self._cast = cast
        self.versions: dict[str, Version] = {}
        self.claims: dict[str, Cause] = {}
        # By key and writer. They lapse with the key's next version.
        self._approvals: dict[str, dict[str, Cause]] = {}
        self._closed = definition["unowned"] == "refuse"
        self._owners = sorted(definition["owners"].items(), key=lambda pair: -_specificity(pair[0]))

    def version(self, key: str) -> Version:
        return self.versions.get(key, _UNWRITTEN)

    def owner(self, key: str) -> str | None:
        return next(
            (owner for pattern, owner in self._owners if key == pattern or fnmatchcase(key, pattern)), None
        )

    def is_visible_to(self, agent: str, key: str) -> bool:
        current = self.version(key)
        if not current.exists or current.readers is None:
            return True
        return self._cast.is_among(agent, [current.keeper, self.owner(key), *current.readers])

    def cause(self, record: Record) -> Cause | None:
        if record["kind"] == "read":
            return self.version(record["subject"]).written
        return self._approval(record["subject"], record["agent"]) if record["kind"] == "write" else None

    def _approval(self, key: str, agent: str) -> Cause | None:
        return next(
            (
                mark
                for name, mark in self._approvals.get(key, {}).items()
                if self._cast.is_among(agent, [name])
            ),
            None,
        )

    def judge(self, record: Record) -> Breach | None:
        kind, agent = record["kind"], record["agent"]
        if kind == "write":
            return self._judge_write(record)
        if kind == "read":
            return self._judge_read(record)
        if kind == "approval":
            owner = self.owner(key := record["subject"])
            text = f'{agent} cannot approve a write of "{key}": it belongs to {owner or "nobody"}'
            return None if owner and self._cast.is_among(agent, [owner]) else Breach("not-owner", text)
        for key in record["subjects"] if kind != "claim_timeout" else ():
            held = self.claims.get(key)
            if kind == "release" and not (held and held.agent == agent):
                return Breach(
                    "not-owner", f'{agent} cannot release "{key}": it holds no such claim', held, True
                )
            if kind == "claim" and held:
                return Breach(
                    "not-owner", f'{agent} cannot claim "{key}": {held.agent} has claimed it', held, True
                )
            if kind == "claim" and (barred := self.bars(agent, key, "claim")):
                return barred
        return None

    def bars(self, agent: str, key: str, verb: str) -> Breach | None:
        """Whatever keeps the agent from changing the key, claims aside."""
        current, owner = self.version(key), self.owner(key)
        if not self.is_visible_to(agent, key):
            why = f"it is private to {listed([current.keeper or '', *(current.readers or ())])}"
        elif owner and not (self._cast.is_among(agent, [owner]) or self._approval(key, agent)):
            why = f"it belongs to {owner}, who has not approved that"
        elif owner is None and self._closed:
            why = "it has no owner, and such keys are closed"
        else:
            return None
        return Breach("not-owner", f'{agent} cannot {verb} "{key}": {why}', current.written)

    def _judge_read(self, record: Record) -> Breach | None:
        agent, current = record["agent"], self.version(key := record["subject"])
        if record["version"] != current.number:
            text = f'{agent} read version {record["version"]} of "{key}", which was at {current.number}'
            return Breach("bad-stamp", text, current.written, senseless=True)
        if self.is_visible_to(agent, key):
            return None
        return Breach(
            "not-owner", f'{agent} cannot read "{key}": {current.keeper} has not shared it', current.written
        )

    def _judge_write(self, record: Record) -> Breach | None:
        agent, current = record["agent"], self.version(key := record["subject"])
        verb, held = "write" if "body" in record else "delete", self.claims.get(key)
        attempt = f'{agent} cannot {verb} "{key}"'
        if record["version"] != current.number + 1:
            return Breach(
                "stale-write",
                f"{attempt} as version {record['version']}: it is at {current.number}",
                None,
                True,
            )
        if ("body" in record) == record.get("deletes", False):
            return Breach(
                "stale-write", f"{attempt}: a write has a value, and a deletion has none", None, True
            )
        if barred := self.bars(agent, key, verb):
            return barred
        if held and not self._cast.is_among(agent, [held.agent]):
            return Breach("not-owner", f"{attempt}: {held.agent} has claimed it", held)
        # Deleting a private key would let anybody make it anew, for other readers.
        changes_readers = record["readers"] != current.readers or (
            verb == "delete" and current.readers is not None
        )
        if (
            current.exists
            and changes_readers
            and not self._cast.is_among(agent, [current.keeper, self.owner(key)])
        ):
            return Breach(
                "not-owner", f"{attempt}: only {current.keeper} may change who has it", current.written
            )
        if record["based_on"] == current.number or (record["based_on"] == 0 and not current.exists):
            return None
        now = f"{current.written.agent} has made version {current.number}" if current.written else "it is new"
        text = f"{attempt} on the basis of version {record['based_on']}: {now}; read it again"
        return Breach("stale-write", text, current.written)

    def apply(self, record: Record) -> list[Finding]:
        kind, mark = record["kind"], Cause.of(record)
        if kind == "write":
            current = self.version(key := record["subject"])
            keeper = current.keeper if current.exists else mark.agent
            self.versions[key] = Version(record["version"], mark, keeper, record["readers"])
            self._approvals.pop(key, None)
        elif kind == "approval":
            self._approvals.setdefault(record["subject"], {})[record["peer"]] = mark
        elif kind == "claim":
            self.claims |= dict.fromkeys(record["subjects"], mark)
        elif kind == "release":
            for key in record["subjects"]:
                self.claims.pop(key, None)
        return []


def _specificity(pattern: str) -> int:
    return 2 * len(pattern.replace("*", "").replace("?", "")) + ("*" not in pattern)
