"""What each write does to the items, within a transaction."""

from __future__ import annotations

import json
import secrets
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from ..protocol.errors import LamportError
from ..protocol.records.memory import TASKS_FOR_A_RULE, Kind, Tier
from .items import Entry, Row, fingerprint, moment
from .namespace import Answer, Caller, Namespace

_DAY = 86400
LIFETIMES: dict[Kind, float] = {
    "working": _DAY,
    "episodic": 90 * _DAY,
    "semantic": 365 * _DAY,
    "procedural": 365 * _DAY,
}
HIGH_RISK = "of high risk"


@dataclass
class Draft:
    """Its texts are redacted. `raw_key` is not, since two keys may be redacted to the same."""

    text: str
    kind: Kind
    key: str | None
    raw_key: str | None
    readers: list[str] | None
    ttl: float | None = None
    confidence: float = 1
    when: datetime | None = None
    episode: str | None = None
    tier: Tier | None = None


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


class Writer:
    def __init__(self, space: Namespace, caller: Caller) -> None:
        self._space, self._store, self._caller = space, space.store, caller
        self._facts: dict[str, object] = {}

    def _answer(self, row: Row, **facts: object) -> Answer:
        return Answer([row.item(self._caller.now)], facts=self._facts | facts)

    # New items

    def remember(self, draft: Draft) -> Answer:
        new = self._row_for(draft)
        row = self._known(new) or self._recalled_twin(new)
        if row is None or row.tier == "note":  # which would end with the run
            return self._answer(self._add(new, "remember"))
        if self._is_an_echo(row):
            self._space.note(row, "echo", self._caller)
            return self._answer(row, effect="echo")
        row.ttl = draft.ttl or row.ttl
        self._space.note(row, "repeat", self._caller)
        self._put_in_force(row)
        return self._answer(row, effect="known")

    def learn(self, draft: Draft, task: str, held_back: str | None) -> Answer:
        self._caller.is_agent = True
        new, task = self._row_for(draft), _plain(task)
        row = self._known(new) or self._recalled_twin(new)
        if row is None:
            new.held_back = held_back
            return self._answer(self._add(new, "learn", task))
        is_echo = self._is_an_echo(row)
        self._space.note(row, "echo" if is_echo else "learn", self._caller, task)
        if row.tier == "note" or held_back == HIGH_RISK:
            row.held_back = row.held_back or held_back
        if row.held_back and row.tier == "rule":
            self._take_back(row, "note", "promote", f"it is {row.held_back}")
        if is_echo:
            self._space.save(row)
            return self._answer(row, effect="echo")
        evidence = self._evidence(row)
        if row.tier == "note" and not row.held_back and len(evidence) >= TASKS_FOR_A_RULE:
            row.tier, self._facts["evidence"] = "rule", [[each.run, each.event] for each in evidence]
            named = "; ".join(f'"{each.detail}" ({each.by}, {each.run}#{each.event})' for each in evidence)
            self._space.note(row, "promote", self._caller, f"to a rule, from the tasks {named}")
        self._put_in_force(row)
        return self._answer(row, effect="known")

    def _evidence(self, row: Row) -> list[Entry]:
        """One for each task. What came before a revocation is used up."""
        tasks: dict[str, Entry] = {}
        for entry in self._space.entries("item = ? AND action IN ('learn', 'revoke')", row.n):
            if entry.action == "revoke":
                tasks.clear()
            else:
                tasks.setdefault(entry.detail, entry)
        return list(tasks.values())

    def _row_for(self, draft: Draft) -> Row:
        caller, name = self._caller, self._space.name
        when = draft.when or moment(caller.now)
        scope = {"working": [caller.run], "episodic": [caller.name, draft.episode]}.get(draft.kind)
        return Row(
            id=secrets.token_hex(6),
            namespace=name,
            text=draft.text,
            kind=draft.kind,
            key=draft.key,
            author=caller.name,
            happened=when.isoformat(),
            happened_at=when.timestamp(),
            episode=draft.episode,
            readers=None if draft.readers is None else json.dumps(draft.readers),
            stated=draft.confidence,
            ttl=draft.ttl or LIFETIMES[draft.kind],
            renewed_at=caller.now,
            used_at=caller.now,
            run=caller.run,
            event=caller.event,
            identity=fingerprint(
                name, _plain(draft.text), draft.kind, draft.raw_key, draft.readers, scope, draft.tier
            ),
            slot=draft.raw_key and fingerprint(name, draft.raw_key, draft.readers),
            thread=draft.episode and fingerprint(name, draft.episode),
            tier=draft.tier,
        )

    def _known(self, new: Row) -> Row | None:
        return next(iter(self._store.rows("identity = ?", new.identity)), None)

    def _recalled_twin(self, new: Row) -> Row | None:
        """An agent that repeats an item seldom repeats its key, and would so get a fresh copy of it."""
        if new.key or new.kind == "episodic":
            return None
        recalled = "SELECT item FROM lamport_entries WHERE run = ? AND action = 'recall' AND agent = ?"
        rows = self._store.rows(f"n IN ({recalled})", self._caller.run, self._caller.name)
        wanted = new.namespace, _plain(new.text), new.kind, new.readers
        return next(
            (row for row in rows if (row.namespace, _plain(row.text), row.kind, row.readers) == wanted), None
        )

    def _is_an_echo(self, row: Row) -> bool:
        """Whoever knows the present value of a key may well go back to an earlier one."""
        space, caller = self._space, self._caller
        if not space.has_entry(row, ("recall",), run=caller.run, agent=caller.name):
            return False
        return not (
            row.state == "superseded" and any(space.has_met(one, caller) for one in self._rivals(row))
        )

    def _add(self, row: Row, action: str, detail: str = "") -> Row:
        if row.thread:
            last = self._store.execute("SELECT max(place) FROM lamport_items WHERE thread = ?", row.thread)
            row.place = (last.fetchone()[0] or 0) + 1
        self._store.save(row)
        self._space.note(row, action, self._caller, detail)
        self._put_in_force(row)
        return row

    def _put_in_force(self, row: Row) -> None:
        row.state, row.ended = "active", 0
        row.renewed_at = row.used_at = self._caller.now
        self._space.save(row)
        rivals = self._rivals(row)
        local = self._space.of_this_run([one for one in rivals if one.is_local], self._caller)
        local -= {one.n for one in rivals if self._space.is_of_other_runs(one, self._caller)}
        # What holds for one run only must not take anything from the others.
        displaced = [one for one in rivals if (one.n in local if one.is_local else not row.is_local)]
        for rival in displaced:
            rival.state = "superseded"
            self._space.save(rival)
            self._space.note(rival, "supersede", self._caller, f"by {row.id}")
        if displaced:
            self._facts["supersedes"] = [rival.id for rival in displaced]

    def _rivals(self, row: Row) -> list[Row]:
        return (
            self._store.rows("slot = ? AND state = 'active' AND n <> ?", row.slot, row.n) if row.slot else []
        )

    # Recalling

    def hand_over(self, rows: list[Row]) -> Answer:
        space, caller = self._space, self._caller
        transfers = [row for row in rows if row.kind == "procedural" and not space.has_met(row, caller)]
        for row in rows:
            self._store.execute(
                "UPDATE lamport_items SET uses = uses + 1, used_at = ? WHERE n = ?", caller.now, row.n
            )
            space.note(row, "recall", caller)
        for row in transfers:
            space.note(row, "transfer", caller, f"from {row.author}")
        facts = {"transfers": [row.id for row in transfers]} if transfers else {}
        return Answer([row.item(caller.now) for row in rows], facts=facts)

    # Judging an item

    def doubt(self, item: str) -> Answer:
        row = self._space.find(item, self._caller)
        row.doubted += 1
        self._store.save(row)
        self._space.note(row, "doubt", self._caller)
        return self._answer(row)

    def feedback(self, item: str, correct: bool) -> Answer:
        row = self._space.find(item, self._caller)
        row.correct, row.wrong = row.correct + correct, row.wrong + (not correct)
        row.renewed_at = self._caller.now if correct else row.renewed_at
        self._store.save(row)
        self._space.note(row, "feedback", self._caller, "correct" if correct else "wrong")
        return self._answer(row)

    def confirm(self, item: str) -> Answer:
        self._require_a_person("confirm an item")
        row = self._find_for_a_person(item)
        self._space.note(
            row, "confirm", self._caller, "" if row.tier == "permanent" else row.tier or row.kind
        )
        row.tier, row.doubted, row.correct, row.wrong = "permanent", 0, 0, 0
        self._put_in_force(row)
        return self._answer(row)

    def revoke(self, item: str) -> Answer:
        is_confirmed = self._space.rows("id = ? AND tier = 'permanent'", item)
        row = self._find_for_a_person(item) if is_confirmed else self._space.find(item, self._caller)
        if row.tier == "rule":
            self._take_back(row, "note", "promote", "it was a rule")
        elif row.tier == "permanent":
            self._require_a_person("revoke a confirmation")
            entries = self._space.entries("item = ? AND action IN ('confirm', 'doubt', 'feedback')", row.n)
            before = [each.detail for each in entries if each.action == "confirm" and each.detail][-1]
            said = Counter(each.detail or each.action for each in entries)
            row.doubted, row.correct, row.wrong = said["doubt"], said["correct"], said["wrong"]
            tiers: dict[str, Tier] = {"note": "note", "rule": "note" if row.held_back else "rule"}
            self._take_back(row, tiers.get(before), "confirm", "it was permanent")
        else:
            raise LamportError(f"the item {item} is neither a rule nor permanent: there is nothing to revoke")
        return self._answer(self._space.find(item, self._caller))

    def _take_back(self, row: Row, tier: Tier | None, promotion: str, why: str) -> None:
        """The value that the promotion superseded holds again."""
        row.tier = tier
        self._store.save(row)
        self._space.note(row, "revoke", self._caller, why)
        promoted = self._space.entries("item = ? AND action = ? AND detail <> ''", row.n, promotion)[-1]
        for entry in self._space.history(row) if row.state == "active" else ():
            is_its_doing = (entry.when, entry.run, entry.event) == (
                promoted.when,
                promoted.run,
                promoted.event,
            )
            if is_its_doing and (entry.action, entry.detail) == ("supersede", f"by {row.id}"):
                self._put_in_force(earlier := self._space.find(entry.item, self._caller))
                self._space.note(earlier, "restore", self._caller, f"{row.id} is revoked")

    def _find_for_a_person(self, item: str) -> Row:
        """A person is among no item's readers. A name that remembers and recalls is bound by them."""
        caller = self._caller
        is_bound = self._why_no_person() or caller.has_recalled or self._space.has_been_used_by(caller.name)
        caller.sees_all |= not is_bound
        return self._space.find(item, caller)

    def _why_no_person(self) -> str | None:
        if self._caller.is_agent or self._space.is_an_agent(self._caller.name):
            return f"{self._caller.name} is an agent"
        return "this was within a chat, a turn or a tool" if self._caller.is_in_a_turn else None

    def _require_a_person(self, to: str) -> None:
        if why := self._why_no_person():
            raise LamportError(f"only a person may {to}, and {why}")

    # Forgetting

    def forget(self, item: str) -> Answer:
        """The store must be scrubbed afterwards."""
        row = self._space.find(item, self._caller, even_forgotten=True)
        entries = self._space.entries("item = ? AND action <> 'supersede' AND action <> 'archive'", row.n)
        logs = {str(entry.log): None for entry in entries if entry.log and entry.action != "forget"}
        if row.state != "forgotten":
            row.state, row.text = "forgotten", ""
            row.key = row.episode = row.identity = row.slot = row.thread = None
            self._space.save(row)
            self._store.execute("DELETE FROM lamport_vectors WHERE item = ?", row.n)
            self._store.execute(
                "UPDATE lamport_entries SET detail = '', request = NULL WHERE item = ?", row.n
            )
            self._space.note(row, "forget", self._caller)
        return self._answer(row, logs=list(logs))

    def sweep(self, max_items: int) -> Answer:
        rows, now = self._space.rows("state = 'active'"), self._caller.now
        expired = [row for row in rows if row.has_expired(now)]
        others = [row for row in rows if row.tier != "permanent" and not row.has_expired(now)]
        others.sort(
            key=lambda row: (row.correct >= row.wrong, not row.is_local, row.uses, row.used_at, row.n)
        )
        surplus = others[: max(0, len(rows) - len(expired) - max_items)]
        for chosen, why in ((expired, "it had expired"), (surplus, "it was among the least used")):
            for row in chosen:
                row.state = "archived"
                self._space.save(row)
                self._space.note(row, "archive", self._caller, why)
        return Answer(facts={"count": len(expired) + len(surplus)})
