"""The steps of a message that one agent sends to another, and that ends up in both their histories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..protocol.errors import ProtocolViolation
from ..protocol.lists import same
from ..protocol.messages import NO_TOOLS, Message, is_code_output, tool_parts
from ..protocol.records.base import Record, stored_message
from ..protocol.rules.corrections import Evidence, open_calls
from .direct_host import DirectHost, DirectSeat, Sent, is_stand_in
from .guard import Witness, stamp_of
from .place import Place
from .shared_histories import claim, is_another_conversations
from .stops import Voice

_PLAIN_KEYS = frozenset({"content", "name"})


class DirectMessages(Place):
    """`message` is the host's own object, and `entry` a copy of what a history will keep of it."""

    __slots__ = ()

    def send(
        self,
        seat: DirectSeat,
        recipient: Any,
        message: Any,
        entry: Message,
        voice: Voice | None,
        fields: Record,
        others: Sequence[str] = (),
    ) -> Sent | None:
        """Call it before either history is written. Without a `voice`, it says nothing new.

        The `others` are sure to be sent the same next. Gives None if the receive cannot be seen.
        """
        host: DirectHost = self.host
        self.recorder.outcomes.wait(seat.name)
        with self.journal as journal, journal.lock:
            if journal.closed:
                return None
            peer, addressee = host.meet(recipient)
            claim(seat, addressee)
            history = host.history(seat.agent, recipient)
            seat.histories.sync_if_resized(peer, history)
            if addressee is None:
                fields["unobserved"] = True
            has_results = not entry.keys() <= _PLAIN_KEYS and tool_parts(entry).results
            if addressee and has_results:
                self._notice_answer_by_hand(seat, addressee, entry)

            def witness() -> Evidence:
                evidence = host.evidence(seat.agent, recipient)
                # A saved history may have been trimmed in mid-call; it is the user's to restore as it is.
                own = [[entry]] if "restored" in fields else []
                return evidence._replace(elsewhere=[*own, *evidence.elsewhere])

            record = self.recorder.guard.send(seat.name, peer, entry, self.chat_id, fields, witness, others)
            seat.histories.add(peer, entry, "assistant", seat.agent.name)
            sent = None
            if addressee:
                seat.in_flight.append(sent := Sent(record, message, entry, recipient, len(history)))
            if self.recorder.resumption:
                self.recorder.resumption.follow_send(record, entry, journal.masks.clean)
            if voice:
                self.recorder.stop_signal.observe_message(seat.name, entry, voice, self.chat_id, peer)
            return sent

    def may_finish_call(self, manager: DirectSeat, message: Message, executor: str) -> bool:
        """Whether the executor is to speak, since an earlier process left this message's calls open.

        Earlier releases went on with the group's own choice.
        """
        resumption, keys = self.recorder.resumption, {key for key, _ in tool_parts(message).calls}
        if not (resumption and keys and keys <= resumption.calls_left_open):
            return False
        with self.journal as journal, journal.lock:
            recorded = self.recorder.outcomes.recorded_next(manager.name, self.chat_id)
        return not recorded or recorded.get("peer") == executor

    def follow_group(self, manager: DirectSeat, messages: list[Any]) -> None:
        """Logs what has changed in the messages of its group."""
        with self.journal as journal, journal.lock:
            if not journal.closed:
                manager.histories.follow_group(messages)

    def _notice_answer_by_hand(self, seat: DirectSeat, addressee: DirectSeat, entry: Message) -> None:
        """The records still show the call as open, so the guard would have no cause to look."""
        history = self.host.history(addressee.agent, seat.agent)
        if addressee.histories.has_grown(seat.name, history) and not open_calls(history):
            evidence = self.host.evidence(seat.agent, addressee.agent)
            self.recorder.guard.reconcile(seat.name, addressee.name, evidence, tool_parts(entry).results)

    def receive(self, seat: DirectSeat, sender: Any, message: Any, entry: Message) -> bool:
        """Call it before the history is written. False means a retransmission, which must be dropped."""
        host: DirectHost = self.host
        self.recorder.outcomes.wait(seat.name)
        with self.journal as journal, journal.lock:
            if journal.closed:
                return True
            peer, origin = host.meet(sender)
            claim(seat, origin)
            seat.histories.sync_if_resized(peer, host.history(seat.agent, sender))
            witness = partial(host.evidence, sender, seat.agent)
            if origin is None:
                fields = {"stand_in": True} if is_stand_in(sender) else {}
                self.recorder.guard.receive(
                    seat.name, peer, journal.store(entry), self.chat_id, fields, witness
                )
                self._observe(peer, entry)
            elif not self._deliver(
                seat, origin, host.find_send(seat, origin, message, entry), entry, witness
            ):
                return False
            seat.histories.add(peer, entry, "user", sender.name)
        return True

    def send_on_arrival(
        self, seat: DirectSeat, origin: DirectSeat, message: Any, entry: Message, copy_of: Sent | None
    ) -> Sent:
        """For `find_send`: a message that no send addressed to this agent gets a stamp of its own."""
        # A forward is not judged again, so it may not bring in tool calls or results of its own.
        is_forward = copy_of is not None and tool_parts(entry) in (NO_TOOLS, tool_parts(copy_of.kept))
        fields: Record = {"via": "forward", "relay": True} if is_forward else {"via": "receive"}
        if copy_of:
            copy_of.forwarded, fields["forwards"] = True, copy_of.record["message_id"]
        witness = partial(self.host.evidence, origin.agent, seat.agent)
        record = self.recorder.guard.send(origin.name, seat.name, entry, self.chat_id, fields, witness)
        if not is_forward:
            self._observe(origin.name, entry)
        return Sent(record, message, entry, seat.agent, -1)

    def _observe(self, sender: str, entry: Message) -> None:
        voice: Voice = "other" if self.call or is_code_output(entry) else "agent"
        self.recorder.stop_signal.observe_message(sender, entry, voice, self.chat_id)

    def _deliver(
        self, seat: DirectSeat, origin: DirectSeat, sent: Sent, entry: Message, witness: Witness
    ) -> bool:
        send = sent.record
        stored = None if same(entry, sent.kept) else self.journal.store(entry)
        if stored is None and send["message_id"] not in self.journal.rules.deliveries.in_flight:
            stored = stored_message(send)
        try:
            record = self.recorder.guard.receive(
                seat.name, origin.name, stored, send.get("chat_id"), stamp_of(send), witness
            )
        except ProtocolViolation:
            self._withdraw(origin, sent)
            raise
        if record and sent.addressee is seat.agent and sent in origin.in_flight:
            origin.in_flight.remove(sent)
            sent.kept, sent.frame = entry, None  # only a repeat of what really arrived is a retransmission
            origin.delivered.append(sent)
            if sent.withdrawn is not None:  # refused elsewhere, and now delivered after all
                self.host.histories_of(origin.agent)[sent.addressee].append(sent.withdrawn)
        return record is not None

    def _withdraw(self, origin: DirectSeat, sent: Sent) -> None:
        """The sender wrote its history before the refusal, and a refused message stays in neither."""
        if sent.position < 0 or sent.withdrawn is not None:
            return
        history, peer = self.host.history(origin.agent, sent.addressee), sent.record["peer"]
        said = {key: value for key, value in sent.kept.items() if key != "role"}
        matching = [
            index
            for index, entry in enumerate(history)
            if isinstance(entry, dict) and all(same(entry.get(key), value) for key, value in said.items())
        ]
        if matching:
            sent.withdrawn = history.pop(min(matching, key=lambda index: abs(index - sent.position)))
            origin.histories.compare(peer, history)
            evidence = self.host.evidence(origin.agent, sent.addressee)
            self.recorder.guard.reconcile(origin.name, peer, evidence, tool_parts(sent.kept).results)

    def has_received(self, seat: DirectSeat, sender: Any, messages: Sequence[Any]) -> bool:
        """Whether the last of the messages that the agent is asked to answer came by a delivery."""
        with self.journal as journal, journal.lock:
            if journal.closed:
                return True
            peer, is_own = self.host.meet(sender)[0] if hasattr(sender, "name") else None, False
            if peer is not None and messages is self.host.history(seat.agent, sender):
                claim(seat, self.host.seat(sender))
            if peer is not None and not is_another_conversations(seat, self.host.seat(sender)):
                seat.histories.sync_if_resized(peer, history := self.host.history(seat.agent, sender))
                if (is_own := messages is history) and seat.histories.ends_in_a_delivery(peer):
                    return True
            last = messages[-1]
            return isinstance(last, Mapping) and seat.histories.was_delivered(last, peer if is_own else None)

    def receive_as_given(
        self,
        seat: DirectSeat,
        sender: Any,
        entry: Message,
        witness: Witness,
        relay: bool,
        voice: Voice | None,
    ) -> None:
        """For one that did not. It is stamped now, and goes into no history."""
        guard = self.recorder.guard
        fields: Record = {"via": "gate", "relay": True} if relay else {"via": "gate"}
        if is_stand_in(sender):
            fields["stand_in"] = True
        self.recorder.outcomes.wait(seat.name)
        with self.journal as journal, journal.lock:
            if journal.closed:
                return
            peer, origin = self.host.meet(sender) if hasattr(sender, "name") else (None, None)
            if origin:
                fields |= stamp_of(guard.send(origin.name, seat.name, entry, self.chat_id, fields, witness))
            guard.receive(seat.name, peer, journal.store(entry), self.chat_id, fields, witness)
            if voice:
                self.recorder.stop_signal.observe_message(peer, entry, voice, self.chat_id)
