"""`Memory`."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ..log.files import StrPath
from ..log.lines import numbered
from ..log.reader import read_lines
from ..protocol.errors import LamportError
from ..protocol.records.memory import Kind
from ..run.host import open_seats
from ..run.run import Run
from . import arguments, episodes, quoting
from .arguments import checked, id_of
from .items import Entry, Item
from .logbook import Logbook, Operation
from .namespace import Answer, Caller
from .search import Search
from .tools import tools_for
from .vectors import Embed, Vectors
from .words import telling_words
from .writes import HIGH_RISK, Draft, Writer


class Memory:
    """What a team knows, across runs. Wherever `by` is asked for, an agent or a name will do.

    Args:
        store: A SQLite file, which is made if need be, or a `postgresql://` URL.
        namespace: Items of different namespaces never meet.
        embed: Gives a vector for each of a list of texts, to search by meaning as well as by words.
        now: The clock for lifetimes and ages.
        max_items: `sweep` archives the least used items beyond this many.
    """

    def __init__(
        self,
        run: Run,
        store: StrPath,
        namespace: str = "default",
        embed: Embed | None = None,
        now: Callable[[], float] = time.time,
        *,
        max_items: int = 100_000,
    ) -> None:
        checked(namespace=namespace, embed=embed, now=now, max_items=max_items)
        self._logbook = Logbook(run, store, namespace, partial(arguments.seconds_from, now))
        self._steps, self._space, self._max_items = self._logbook.steps, self._logbook.space, max_items
        self._journal, self._store = self._steps.journal, self._space.store
        self._vectors = None if embed is None else Vectors(self._space, embed)

    def __repr__(self) -> str:
        return f"<Memory {self._store.name}: {self._space.name}>"

    # Writing

    def remember(
        self,
        text: str,
        *,
        by: Any,
        kind: Kind = "semantic",
        key: str | None = None,
        ttl: float | None = None,
        confidence: float = 1.0,
        private: bool = False,
        shared_with: Any = None,
        when: datetime | None = None,
        episode: str | int | None = None,
    ) -> Item:
        """Stores the text, or gives the item that already has it.

        Args:
            key: A new value for it supersedes the old.
            ttl: Its lifetime in seconds, in place of that of its kind.
            shared_with: The agents that may read it, besides `by`.
            when: When it happened or was said.
            episode: The items of one episode help to find their neighbours.
        """
        given = checked(
            text=text,
            kind=kind,
            key=key,
            ttl=ttl,
            confidence=confidence,
            private=private,
            when=when,
            episode=episode,
        )
        if private and shared_with is not None:
            raise LamportError("give `private` or `shared_with`, not both")
        others = [] if shared_with is None else self._steps.mentions(shared_with)
        agent = self._actor(by)
        draft = self._draft(text, kind, key, [agent, *others] if private or shared_with is not None else None)
        draft.ttl, draft.confidence, draft.when = given.ttl, given.confidence, when
        draft.episode = given.episode and self._clean(given.episode)
        # Without `when`, which may be the present, and so differ in a replay.
        request = given.model_dump(include={"text", "kind", "key", "episode", "ttl", "confidence"})
        request["readers"] = draft.readers
        return self._write("remember", agent, request, lambda writer: writer.remember(draft)).items[0]

    def remember_chat(
        self,
        chat: str | None = None,
        *,
        by: Any,
        outcome: str | None = None,
        lessons: Iterable[str] = (),
        private: bool = False,
        shared_with: Any = None,
    ) -> Item:
        """Stores a finished chat or pattern as an episode: its task, participants, outcome and lessons.

        Args:
            chat: Its `chat_id` in the log. By default it is the last that has ended.
            outcome: In your own words, in place of the last that were said.
        """
        many = isinstance(lessons, Iterable) and not isinstance(lessons, str)
        given = checked(chat=chat, outcome=outcome, lessons=list(lessons) if many else [lessons])
        with self._journal as journal, journal.lock:
            journal.require_open()
            lines, around = journal.sink.contents(), journal.place().chat_id
        log = read_lines(numbered(lines), journal.source)
        text = episodes.told(log, chat, around, outcome, given.lessons)
        return self.remember(
            arguments.query(text), by=by, kind="episodic", private=private, shared_with=shared_with
        )

    def learn(
        self,
        lesson: str,
        *,
        by: Any,
        task: str,
        key: str | None = None,
        risk: Literal["low", "high"] = "low",
        private: bool = False,
        particular: bool = False,
    ) -> Item:
        """Notes a lesson for this run. Learnt in three different tasks, it becomes a rule for all runs.

        Args:
            risk: A high one keeps it a note until a person confirms it.
            particular: It holds only for this agent or context, and so stays a note, as a private one does.
        """
        given = checked(lesson=lesson, task=task, key=key, risk=risk, private=private, particular=particular)
        agent, task = self._actor(by), given.task
        draft = self._draft(lesson, "procedural", key, [agent] if private else None)
        draft.tier, cleaned = "note", self._clean(task)
        reasons = {HIGH_RISK: risk == "high", "private": private, "particular": particular}
        held_back = next((reason for reason, holds in reasons.items() if holds), None)
        request = {"text": lesson, "task": task, "key": key, "held_back": held_back, "private": private}
        return self._write(
            "learn", agent, request, lambda writer: writer.learn(draft, cleaned, held_back)
        ).items[0]

    def doubt(self, item: Item | str, *, by: Any) -> Item:
        """Halves its confidence, and marks it for review until a person confirms it."""
        return self._judge("doubt", item, by).items[0]

    def feedback(self, item: Item | str, *, correct: bool, by: Any) -> Item:
        """An item that has been wrong more often than right is not recalled."""
        return self._judge("feedback", item, by, correct=checked(correct=correct).correct).items[0]

    def confirm(self, item: Item | str, *, by: Any) -> Item:
        """Makes it permanent. This is for people: it is refused for an agent, and within a chat or a tool."""
        subject, agent = id_of(item), self._actor(by)
        with self._journal as journal, journal.lock:
            fields = {"by": self._logbook.own_name(agent), "action": "confirm", "items": []}
            draft = journal.draft_tick("memory_write", agent, journal.place().chat_id, fields)
            if breach := self._steps.pieces.judge(draft | {"piece": self._steps.piece}):
                self._steps.refuse(breach, draft)
        return self._judge("confirm", subject, agent).items[0]

    def revoke(self, item: Item | str, *, by: Any) -> Item:
        """Takes back its latest promotion. A rule then needs three new tasks."""
        return self._judge("revoke", item, by).items[0]

    def forget(self, item: Item | str, *, by: Any) -> list[Path]:
        """Erases its text from the store. Returns the logs that it was in, which need `erase` as well."""
        subject, agent = id_of(item), self._actor(by)
        was_live: list[bool] = []

        def operation(caller: Caller) -> Answer:
            was_live.append(True)
            return Writer(self._space, caller).forget(subject)

        answer = self._logbook.step(
            "memory_write", agent, {}, lambda _: operation, action="forget", subject=subject
        )
        if was_live:
            self._space.scrub()
        return list(map(Path, answer.facts.get("logs", ())))

    def sweep(self) -> int:
        """Archives the expired items, and the least used beyond `max_items`. Returns how many."""
        agent, request = self._actor("(memory)"), {"max_items": self._max_items}

        def operation(caller: Caller) -> Answer:
            return Writer(self._space, caller).sweep(self._max_items)

        answer = self._logbook.step("memory_write", agent, request, lambda _: operation, action="sweep")
        return int(answer.facts.get("count", 0))

    def _actor(self, by: Any) -> str:
        if isinstance(by, str):
            checked(by=by)
        return self._steps.actor(by)

    def _clean(self, text: str) -> str:
        return arguments.query(self._journal.masks.clean(text))

    def _draft(self, text: str, kind: Kind, key: str | None, readers: list[str] | None) -> Draft:
        names = readers and sorted(set(map(self._logbook.own_name, readers)))
        return Draft(self._clean(text), kind, key and self._clean(key), key, names)

    def _judge(self, action: str, item: object, by: Any, **request: Any) -> Answer:
        subject = id_of(item)
        return self._write(
            action,
            self._actor(by),
            request,
            lambda writer: getattr(writer, action)(subject, **request),
            subject=subject,
        )

    def _write(
        self, action: str, agent: str, request: dict[str, Any], act: Callable[[Writer], Answer], **fields: Any
    ) -> Answer:
        operation = self._logbook.once(
            (action, request, fields), lambda caller: act(Writer(self._space, caller))
        )
        return self._logbook.step(
            "memory_write", agent, request, lambda _: operation, action=action, **fields
        )

    # Reading

    def recall(self, query: str, *, by: Any, k: int = 5) -> list[Item]:
        """The best `k` of the items that `by` may read, best first."""
        return self._recall(query, by, k)[0]

    def _recall(
        self,
        query: str,
        by: Any,
        k: int,
        budget: int | None = None,
        known: str = "",
        only_lessons: bool = False,
    ) -> tuple[list[Item], float]:
        """With the time. What is quoted in `known`, or does not fit the `budget`, is left out."""
        query, k, space = arguments.query(query), checked(k=k).k, self._space
        agent, cleaned = self._actor(by), self._clean(query)

        def prepare(caller: Caller) -> Operation:
            meaning = None
            if self._vectors and cleaned.strip():
                self._vectors.catch_up()
                meaning = self._vectors, self._vectors.of([cleaned])[0]
            with self._store.reading():
                found = Search(space, caller, k, only_lessons).ranked(cleaned, meaning)
            return partial(hand_over, [row.n for row in found if quoting.quoted(row.text) not in known])

        def hand_over(numbers: list[int], caller: Caller) -> Answer:
            present = self._store.numbered(numbers)  # another writer may have come between
            rows = space.recallable(map(present.__getitem__, numbers), caller)
            if budget:
                fitting = quoting.within(budget, [row.item(caller.now) for row in rows], caller.now)
                rows = [row for row in rows if any(item.id == row.id for item in fitting)]
            return Writer(space, caller).hand_over(rows)

        answer = self._logbook.step("recall", agent, {"query": query, "k": k}, prepare)
        return answer.items, answer.facts["now"]

    def _lessons_for(self, task: str, by: str) -> str:
        return quoting.note(*self._recall(task, by, 5, 4000, only_lessons=True))

    def _learn_from(self, mistake: str, by: str, task: str) -> None:
        """Users' recordings hold these words."""
        lesson = f"Avoid this mistake: {arguments.query(mistake)[:1000]}"
        self.learn(lesson, by=by, task=arguments.query(task)[:100_000])

    def equip(self, agent: Any, *, k: int = 5, budget: int = 2000) -> None:
        """In this run, each prompt of the agent gets the items that fit its latest message.

        Args:
            budget: The most characters that are added to a prompt.
        """
        checked(k=k, budget=budget)
        self._journal.require_open()
        if isinstance(agent, str):
            raise LamportError("equip takes an agent, not its name")
        self._steps.run._adapters.attach(agent)
        seat = next(seat for host, seat in open_seats(agent).items() if host.journal is self._journal)
        if not seat.host.has_a_model(agent):
            text = f"{agent.name} asks no model for its replies, so it has no prompts for a memory to enter"
            warnings.warn(f"{text}: equip the agents that do, or use `recall`", stacklevel=2)

        def note(texts: Iterable[str], known: str) -> str:
            query = next(filter(telling_words, texts), None)
            return quoting.note(*self._recall(query, seat.name, k, budget, known)) if query else ""

        seat.notes[self._store.location, self._space.name] = note

    def tools(self) -> list[Callable[..., str]]:
        """`remember` and `recall`, for any agents of this run. Each acts as the agent whose call it is."""
        return tools_for(self)

    # The program's own view

    __iter__ = None  # or Python would try `memory[0]`, `memory[1]`, ...

    def __getitem__(self, item: Item | str) -> Item:
        """Its present state, whoever may read it."""
        return self._logbook.look_up("item", id_of(item)).items[0]

    def uses(self, item: Item | str) -> list[Entry]:
        """Each recall of it, with its `run`, `event` and `log`."""
        return self._logbook.look_up("uses", id_of(item)).entries

    def history(self, item: Item | str) -> list[Entry]:
        """All else that has happened to it and to the other values of its key, oldest first."""
        return self._logbook.look_up("history", id_of(item)).entries
