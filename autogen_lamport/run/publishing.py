"""A host whose messages are published once and received by whoever is given them, and their steps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

from ..protocol.messages import Message
from ..protocol.records.base import Record, outline, stored_message
from ..protocol.rules.corrections import Evidence
from ..protocol.rules.sessions import Session
from ..protocol.values import is_within
from .finished_calls import finished_in
from .guard import stamp_of
from .host import Host, Seat, open_seats
from .place import Chat, Place
from .recorder import Recorder
from .saved_state import SavedState
from .short_lived import attach_as_met
from .stops import Voice
from .waiting_turns import WaitingTurn


class PublishingSeat(Seat):
    keeps_own_state = True  # as against being part of its holder's
    stands_in = False  # for an agent of another process
    state: SavedState | None = None


class PublishingHost(Host, ABC):
    """It is resumed from the state that was saved between two turns, so a turn that crashed begins anew."""

    begins_steps_anew = True

    @abstractmethod
    async def read_state(self, seat: Any, in_mid_chat: bool, /) -> Any: ...

    @abstractmethod
    async def load_state(self, seat: Any, state: Any, /) -> None: ...

    def may_hold(self, agent: Any, /) -> Iterable[Any]:
        """The agents in its attributes, which are attached only once it runs them."""
        return ()

    def recall(self, sends: Iterable[tuple[Record, Message]], /) -> None:
        """All in the log, each with its message, for an adapter that knows messages by their words."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self.sends: dict[str, Record] = {}  # by `key_of`
        self.built_in_a_chat: WeakValueDictionary[int, Any] = WeakValueDictionary()
        if recorder.resumption:
            self.restore(after_crash=False)

    @property
    def goes_on_from_the_log(self) -> bool:
        return self.recorder.resumption is not None

    @property
    def fits_state(self) -> bool:
        """To the members that a team has now. Recordings of earlier releases went on without that."""
        return self.recorder.options.fits_state

    @property
    def is_past_format_1(self) -> bool:
        """The release that wrote that kept less of a state and a turn, and its recordings went on so."""
        return self.recorder.outcomes.version > 1

    def may_be_replaced(self, seat: Seat) -> bool:
        """In a replay past a resume: it has not run since, and a new object may yet take its name."""
        return seat.name in self.recorder.roster.vacant

    def has_state_in_the_log(self, name: str) -> bool:
        """Of its own, and not yet restored."""
        return bool(self.recorder.resumption and name in self.recorder.resumption.owners_of_states())

    def sessions_in_the_log(self, seat: Seat) -> set[str]:
        """The IDs of those that earlier processes have run the agent in."""
        earlier = self.recorder.resumption.sessions if self.recorder.resumption else ()
        return {str(session.id) for session in earlier if session.agent == seat.name and session.id}

    def settle_chat(self, chat: Chat) -> None:
        if chat.has_gone_by and self.recorder.resumption and (seat := self.seat(chat.sender)):
            self.recorder.resumption.tools.forget_finished_of(seat.name, chat.session)
            self.recorder.resumption.answers.forget(seat.name, chat.session)

    def report_unmatched(self) -> None:
        """An agent may yet be met when it is run, so it takes a sign: a newcomer with the same holder."""
        if resumption := self.recorder.resumption:
            holders = {name.rpartition("/")[0] for name in self.agents if name not in resumption.agents}
            absent = (name for name in resumption.owners_of_states() if name not in self.agents)
            self.recorder.report_unmatched(name for name in absent if name.rpartition("/")[0] in holders)

    def report_unmatched_members(self, team: Seat, names: Iterable[str]) -> None:
        self.recorder.report_unmatched(f"{team.name}/{name}" for name in names)

    def add_stand_in(self, agent: Any) -> None:
        with self.journal as journal, journal.lock:
            seat: Any = self._new_seat(agent, self.recorder.roster.alias(agent, agent.name), None)
            seat.stands_in, seat.keeps_own_state = True, False

    def seat_twin(self, seat: Seat, twin: Any) -> None:
        """A copy of the agent goes by its name, and its state is never saved."""
        own: Any = self._new_seat(twin, seat.name, None)
        own.named, own.keeps_own_state, own.notes = True, False, seat.notes

    def restore(self, after_crash: bool) -> None:
        if resumption := self.recorder.resumption:
            self.sends |= resumption.published
            self.recall((send, resumption.bodies.message(send)) for send in resumption.published.values())
        with self.journal as journal, journal.lock:  # no history holds the calls of a turn that crashed
            for between in list(journal.rules.tool_calls.open):
                for name in between - {None} if None in between else ():
                    self.recorder.guard.reconcile(None, str(name), Evidence(()), gate=True)

    def reload_states(self) -> None:
        """Even after a clean close, a new process lacks a failed turn, and has copies of shared objects."""
        for seat in self.seats():
            if seat.state:
                seat.state.is_outdated = True

    def _attached(self, seats: list[Any]) -> None:
        """By the time that these first run, the program may have reset them."""
        resumed = self.recorder.resumption.agents if self.recorder.resumption else {}
        for seat in seats if resumed else ():
            for inner in self.may_hold(seat.agent):
                if not open_seats(inner) and f"{seat.name}/{inner.name}" in resumed:
                    self.attach(inner, seat)


class PublishedMessages(Place):
    __slots__ = ()

    def meet(self, runner: Any, holder: Seat | None, task: object = None) -> Any:
        """Attaches one that is being run from here, and gives its seat. `task` is its last message's text."""
        return attach_as_met(self, runner, holder, task)

    def publish(self, sender: str, key: str, entry: Message, voice: Voice | None, fields: Record) -> None:
        """`key` is the message's `key_of`. Without a `voice`, it says nothing new."""
        with self.journal as journal, journal.lock:
            if not journal.closed:
                if self.ask:  # the agent may be answering others meanwhile, each with tool calls of its own
                    fields = fields | {"thread": self.chat_id}
                record = self.recorder.guard.send(
                    sender, None, entry, self.chat_id, fields | {"via": "publish"}
                )
                self.host.sends[key] = outline(record)
                if voice:
                    self.recorder.stop_signal.observe_message(sender, entry, voice, self.chat_id)

    def flag_for_send(self, sender: Seat, flag: str) -> Record:
        """The field for its next message, or none in the replay of a recording older than the flag."""
        with self.journal as journal, journal.lock:
            recorded = self.recorder.outcomes.recorded_next(sender.name, self.chat_id)
        return {flag: True} if not recorded or flag in recorded else {}

    def take(self, seat: Seat, keys: Iterable[str]) -> None:
        """Receives those that are news to the agent. A team gives it the same again after a failed turn."""
        with self.journal as journal, journal.lock:
            for key in keys:
                if self.is_news(seat, key):
                    send = self.host.sends[key]
                    if self.recorder.resumption and not self._is_asked_again(seat, send):
                        self.recorder.resumption.waiting_turns.forget((seat.name, self.session))
                        if self.turn and self.turn.is_bare:
                            self.recorder.resumption.forget_step_of(seat.name, self.session)
                    stamp = stamp_of(send, via="publish")
                    self.recorder.guard.receive(
                        seat.name, send["agent"], stored_message(send), self.chat_id, stamp
                    )

    def _is_asked_again(self, seat: Seat, send: Record) -> bool:
        """In the same words, by a turn that waited for this one. Or its model has something new to answer."""
        if all(turn.finished is None for turn in self.turns()):
            return False
        said = self.recorder.logged_body(send["body"])
        return any(message == said for _, message in self.messages_of_waiting_turn(seat))

    def is_news(self, seat: Seat, key: str) -> bool:
        with self.journal as journal, journal.lock:
            send = None if journal.closed else self.host.sends.get(key)
            if send is None or send["agent"] == seat.name:
                return False
            return not journal.rules.deliveries.has_taken(send["message_id"], seat.name)

    def _waiting_turn(self, seat: Seat) -> WaitingTurn | None:
        resumption, whose = self.recorder.resumption, (seat.name, self.session)
        return resumption.waiting_turns.of(whose, self.journal.rules.approvals.open) if resumption else None

    def has_a_waiting_call(self, seat: Seat) -> bool:
        """Whether it, or one that it holds, was left with a call that needs approval or has got it."""
        with self.journal as journal, journal.lock:
            left = [one.record["agent"] for one in journal.rules.approvals.open.values() if one.left_at]
        return any(is_within(name, seat.name) for name in left)

    def enter_session(self, seat: Seat, session_id: str) -> None:
        """Says which of the agent's conversations this chat is in. Call it before its turn is logged."""
        assert self.chat
        self.chat.session = Session(seat.name, session_id)

    def messages_of_waiting_turn(self, seat: Seat, or_cut_off: bool = False) -> list[tuple[Record, Message]]:
        """Each with its send, if the log that was resumed left the agent's turn waiting for approval."""
        earlier = self.recorder.resumption if or_cut_off else None
        cut_off = earlier.waiting_turns.cut_off((seat.name, self.session)) if earlier else None
        if not (turn := self._waiting_turn(seat) or cut_off):
            return []
        given = turn.given or (turn.given_before if or_cut_off else [])
        sends = {send["message_id"]: send for send in self.host.sends.values() if "message_id" in send}
        return [(sends[key], self.recorder.logged_body(sends[key]["body"])) for key in given if key in sends]

    def go_on_with_waiting_turn(self, seat: Seat) -> None:
        """Call it once the agent has taken its messages."""
        if not (resumption := self.recorder.resumption):
            return
        if not self.recorder.stop_signal.current:
            resumption.waiting_turns.begin((seat.name, self.session))
        if not (turn := self._waiting_turn(seat)):
            return
        self.turn.finished = finished_in(turn, seat.name, resumption.bodies)
        if self.turn.finished and turn.delegated:  # the tools of those agents will not be asked for
            settled = {start["seq"] for start, _ in turn.delegated}
            around = resumption.waiting_turns.around
            resumption.tools.forget_answered(lambda seq: not settled.isdisjoint(around(seq)))

    def drop_open_calls(self, seat: Seat) -> None:
        """Those that the agent has made in this chat, if the host keeps nothing of a turn that failed."""
        with self.journal as journal, journal.lock:
            if journal.usable and self.chat_id:
                self.recorder.guard.reconcile(seat.name, self.chat_id, Evidence(()))

    def dead_end(self, key: str) -> None:
        """Logs that this handoff leads to nobody, or refuses it by raising `ProtocolViolation`."""
        with self.journal as journal, journal.lock:
            if (send := self.host.sends.get(key)) and not journal.closed:
                self.recorder.guard.dead_end(send, self.chat_id)

    async def before_use(self, seat: PublishingSeat, ahead_of: Seat | None = None) -> None:
        """Gives the agent the state that the log holds, since `attach` could not await that.

        It may get it `ahead_of` the step with which another is about to go on.
        """
        if seat.keeps_own_state:
            state, resumption = self._state_of(seat), self.recorder.resumption
            if resumption and state.to_restore is not None and self.host.is_past_format_1:
                with self.journal as journal, journal.lock:
                    runner = ahead_of.name if ahead_of else self._runner_of_its_step()
                    earlier = resumption.earlier_states.take(seat.name, runner)
                if earlier is not None:
                    state.go_back_to(earlier)
            await state.restore(seat)
        if seat.holder is None:
            self.host.report_unmatched()

    def _runner_of_its_step(self) -> str | None:
        """None outside a turn, and within a plain tool, which a resume does not run again."""
        if self.is_in_served_call or not self.turns():
            return None
        place, runner = self, None
        while place:
            if place.chat:
                runner = place.chat.recipient_name if place.host.begins_steps_anew else None
            elif place.turn and place.turn.is_bare:
                runner = self.recorder.roster.find(place.turn.agent)
            place = place.parent
        return runner

    def before_reset(self, seat: PublishingSeat) -> None:
        """What the program resets or loads itself replaces what the log holds."""
        if seat.keeps_own_state:
            self._state_of(seat).to_restore = None

    def forget_cut_off_step(self, seat: Seat) -> None:
        """The program has given the agent or the team a new task."""
        if resumption := self.recorder.resumption:
            with self.journal as journal, journal.lock:
                resumption.forget_step_of(seat.name, self.session)
                self._forget_cut_off_task(seat)

    def _forget_cut_off_task(self, seat: Seat) -> None:
        if resumption := self.recorder.resumption:
            with self.journal as journal, journal.lock:
                resumption.waiting_turns.begin((seat.name, self.session))

    def note_replaced_state(self, seat: PublishingSeat) -> None:
        """By the program itself."""
        self._forget_cut_off_task(seat)
        if seat.keeps_own_state and self.is_outermost and self.host.is_past_format_1:
            self._state_of(seat).mark_as_replaced()

    async def end_turn(self, seat: PublishingSeat, was_stopped: bool) -> None:
        """Saves the state. Outside any chat, nothing else would tell a resume that the turn is over."""
        if self.host.is_past_format_1 or not was_stopped:
            await self.save_state(seat)
        if not (self.turn and self.turn.is_bare):
            return
        flag = {"stopped": True} if was_stopped else {}
        with self.journal as journal, journal.lock:
            if journal.usable:
                end = journal.draft("turn_end", owner=seat.name, of=self.turn.record, **flag)
                if resumption := self.recorder.resumption:
                    resumption.tools.bare_turn_ended(end)
                    if not was_stopped:
                        resumption.forget_step_of(seat.name, self.session)
                journal.append(end)

    async def save_state(self, seat: PublishingSeat, in_mid_chat: bool = False) -> None:
        if seat.keeps_own_state:
            of_a_session = self.chat_id if self.chat and self.chat.session else None
            await self._state_of(seat).save(seat, in_mid_chat, of_a_session)

    def _state_of(self, seat: PublishingSeat) -> SavedState:
        seat.state = seat.state or SavedState(seat)
        if seat.state.is_outdated:
            seat.state.start_over()
        return seat.state
