"""Each use of a memory is one record: of what the store answers or, in a replay, of what it did answer."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from ..coordination.steps import Steps
from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..protocol.values import encode, safe_name
from ..run.run import Run
from ..run.scope import current_scope
from .items import fingerprint
from .namespace import Answer, Caller, Namespace, open_store
from .recorded import answer_in, fields_of
from .runs_store import RunsStore

Operation = Callable[[Caller], Answer]

_EARLIER = """SELECT position, request, id FROM lamport_entries AS e JOIN lamport_items AS i ON i.n = item
    WHERE e.run = ? AND agent = ? AND namespace = ? AND e.event > ? AND position IS NOT NULL ORDER BY e.n"""


@dataclass
class _Sequence:
    """One agent's writes outside any chat. A program that was cut off makes them again from its top."""

    earlier: list[tuple[str | None, str]] | None = None  # the requests, each with its item
    position: int = 0


@dataclass
class _OfARun:
    sequences: defaultdict[tuple[str, ...], _Sequence] = field(default_factory=lambda: defaultdict(_Sequence))
    replayed: set[str] = field(default_factory=set)
    recallers: set[str] = field(default_factory=set)
    stores: dict[str, RunsStore] = field(default_factory=dict)


_RUNS: weakref.WeakKeyDictionary[object, _OfARun] = weakref.WeakKeyDictionary()


class Logbook:
    def __init__(self, run: Run, location: object, namespace: str, now: Callable[[], float]) -> None:
        self.steps, self._now = Steps(run, "memory"), now
        self._recorder, self._journal = self.steps.recorder, self.steps.journal
        self._shared = _RUNS.setdefault(self._recorder, _OfARun())
        self._journal.require_open()
        store = open_store(location, self._recorder.outcomes.may_go_live, self._recorder.options.fsync)
        self._own = self._shared.stores.setdefault(store.location, RunsStore(store, self._recorder.run_id))
        self.space = Namespace(self._own.store, namespace)
        self._recorder.on_close[store.location] = self._own.close
        if self._recorder.outcomes.is_live:
            self._own.open(namespace, is_resumed=self._recorder.resumption is not None)
        self._log = safe_name(run.path.absolute()) if run.path else None

    def own_name(self, agent: str) -> str:
        """In a store, which other runs share, an agent goes by its own name and not by its log name."""
        return self.steps.pieces.cast.objects.get(agent, agent)

    def _is_an_agent(self, agent: str) -> bool:
        return agent in self.steps.pieces.cast.objects

    def _caller(self, agent: str) -> Caller:
        caller = Caller(self.own_name(agent), self._now(), self._recorder.run_id, log=self._log)
        caller.is_agent, caller.replayed = self._is_an_agent(agent), self._shared.replayed
        caller.is_in_a_turn = bool(
            (scope := current_scope()) and not scope.is_outermost and scope.host.is_open
        )
        return caller

    def step(
        self, kind: str, agent: str, request: Record, prepare: Callable[[Caller], Operation], **fields: Any
    ) -> Answer:
        """`prepare` does what is slow, without any lock. What it gives runs within one transaction."""
        caller, outcomes = self._caller(agent), self._recorder.outcomes
        fields |= {"by": caller.name}
        self._shared.recallers.update([caller.name] if kind == "recall" else ())
        caller.has_recalled = caller.name in self._shared.recallers
        request = encode({"namespace": self.space.name, **request})

        def log(answer: Answer) -> Answer:
            answer.facts = ({"now": caller.now} if kind == "recall" else {}) | answer.facts
            record = self.steps.take(kind, agent, request, **fields, **fields_of(answer))
            self._recorder.values.pop(record["seq"], None)
            return answer

        with self._journal as journal, journal.lock:
            recorded = outcomes.recorded_next(agent, journal.place().chat_id)
            if recorded or not outcomes.is_live:
                is_alike = recorded and recorded["kind"] == kind
                answer = log(
                    self._served(recorded) if recorded and is_alike else _failed("it was not recorded")
                )
                self._shared.replayed.update(item.id for item in answer.items if kind == "memory_write")
                return _unless_failed(answer)
        was_committed = False
        try:
            operation = prepare(caller)
            with journal, self.space.store.writing(self.space.name), journal.lock:
                journal.require_open()
                caller.event = journal.count + 1
                answer = operation(caller)
                self.space.store.commit()
                was_committed = True
                if any(item.kind == "working" for item in answer.items):
                    self._own.with_working_items.add(self.space.name)
                return log(answer)
        except LamportError as error:
            with journal, journal.lock:
                if journal.usable and not was_committed:
                    log(_failed(error))
            raise

    def once(self, request: object, operation: Operation) -> Operation:
        """For a write that a resumed run must not repeat. The store knows it, even if the log lacks it."""
        digest = fingerprint(encode(request, self._journal.masks.cleaner()))

        def unless_made_before(caller: Caller) -> Answer:
            if any(self._journal.place()):  # a chat goes on from where it was, and a tool is not run again
                return operation(caller)
            sequence = self._shared.sequences[self.space.store.location, self.space.name, caller.name]
            if sequence.earlier is None:
                sequence.earlier = self._earlier(caller) if self._recorder.resumption else []
            known, item = next(iter(sequence.earlier[sequence.position : sequence.position + 1]), ("", ""))
            if known == digest:
                caller.sees_all = True
                row = self.space.find(item, caller, even_forgotten=True)
                answer = Answer([row.item(caller.now)], facts={"effect": "resumed"})
            elif known is None:  # its item was forgotten, and all that could tell its text with it
                answer = operation(caller)
            else:
                caller.position, caller.request = sequence.position, digest
                answer, sequence.earlier = operation(caller), []
            sequence.position += 1
            return answer

        return unless_made_before

    def _earlier(self, caller: Caller) -> list[tuple[str | None, str]]:
        writes: list[tuple[str | None, str]] = []
        for position, request, item in self.space.store.execute(
            _EARLIER, caller.run, caller.name, self.space.name, self._journal.rules.completed_at
        ):
            writes[position:] = [(request, item)]
        return writes

    def look_up(self, what: str, item: str) -> Answer:
        """It is logged so that a replay needs no store, and is no event, so that a look changes no replay."""
        with self._journal as journal, journal.lock:
            recorded = journal.usable and self._recorder.outcomes.take_lookup(what, item)
            if recorded:
                return _unless_failed(self._log_lookup(what, item, self._served(recorded)))
        space, caller = self.space, self._caller("(program)")
        is_logged, caller.sees_all = journal.usable and self._recorder.outcomes.is_live, True
        lock: AbstractContextManager[object] = (
            space.store.writing(space.name) if is_logged else space.store.reading()
        )
        try:
            with lock:
                row = space.find(item, caller, even_forgotten=True)
                if what != "item":
                    answer = Answer(entries=space.uses(row) if what == "uses" else space.history(row))
                else:
                    answer = Answer([row.item(caller.now)])
                    if is_logged and row.text and not space.has_entry(row, ("lookup",), run=caller.run):
                        space.note(row, "lookup", caller)  # this log will hold its text too
                        space.store.commit()
        except LamportError as error:
            answer = _failed(error)
        if journal.closed:
            space.store.close()
        with journal, journal.lock:
            return _unless_failed(self._log_lookup(what, item, answer) if is_logged else answer)

    def _log_lookup(self, what: str, item: str, answer: Answer) -> Answer:
        if self._journal.usable:
            self._journal.append(
                self._journal.draft("memory_lookup", what=what, subject=item, **fields_of(answer))
            )
        return answer

    def _served(self, record: Record) -> Answer:
        return answer_in(record, self._recorder.outcomes.recorded_body)


def _failed(why: object) -> Answer:
    return Answer(facts={"failure": str(why)})


def _unless_failed(answer: Answer) -> Answer:
    if "failure" in answer.facts:
        raise LamportError(answer.facts["failure"])
    return answer
