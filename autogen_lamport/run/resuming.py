"""What a run takes over from the log that it continues."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..log.bodies import BodyReader
from ..log.bodies_on_disk import BodiesOnDisk
from ..log.compare import own_name
from ..log.intact import IntactLog
from ..log.rebuilding import HistoryBook, HistoryKey, lists_in_use
from ..log.signing import Verifier
from ..log.sinks import FileSink
from ..protocol.errors import LamportError, LogError, LogInUse
from ..protocol.messages import CallKey, Message, tool_parts
from ..protocol.records.base import Record, outline
from ..protocol.rules.approvals import Request
from ..protocol.rules.sessions import Session, Sessions
from ..protocol.rules.traffic import MOST_STORED_REPLIES
from ..protocol.shapes.agentchat import key_of
from ..protocol.values import Clean, holds_erased, is_within
from .bare_turns import BareTurns
from .cut_off_tasks import CutOffTasks
from .earlier_answers import EarlierAnswers
from .earlier_states import EarlierStates
from .finished_calls import FinishedCalls
from .last_requests import LastRequests
from .limits import messages_in
from .lost_replies import LostReplies, with_unsent_answers_cut_off
from .options import LostFunction, Options, recorded_guards
from .outcomes import effects_of
from .unanswered_tools import UnansweredTools
from .waiting_turns import WaitingTurns

_OF_A_REPLY = {"answers", "bus", "topic", "body"}


@dataclass
class Broadcast:
    """The last message that an agent received in a chat that never ended, and who has had it from there."""

    entry: Message
    author: str
    reached: set[str] = field(default_factory=set)
    unobserved: set[str] = field(default_factory=set)
    in_group: bool = False


class Resumption:
    """It holds the whole log only until `release_records`."""

    def __init__(self, records: list[Record], bodies: BodyReader, source: str) -> None:
        self.bodies, self._source, self._records = bodies, source, records
        self.lacking: dict[int, str] = {}  # for each erased body, the event that it was of
        self._book = book = HistoryBook(bodies)
        self._histories, self._states = book.histories, book.states
        self._last_ticks: dict[str | None, Record] = {}
        # From a resume to the next chat. A process may die before it has completed what the last one left.
        self._is_completing = False
        self.run_id: str = records[0]["run_id"]
        self.last_seq = len(records)
        self.agents = book.agents
        self.top_level: set[str] = set()  # those who had a chat of their own, as against one within another
        self.shared_helpers = _shared_helpers(records)
        self.auto_replies: set[HistoryKey] = set()
        self.client_states: dict[str, Record] = {}  # what each agent's calls have changed in its client
        self.waiting_turns = WaitingTurns()
        self.tools = UnansweredTools(self.waiting_turns.around)
        self.calls_left_open: set[CallKey] = set()  # in any history, by the last process that had a chat
        self.restoring_sends: set[int] = set()  # this process's, of messages that the program has loaded
        self.broadcasts: dict[tuple[str, str], Broadcast] = {}  # by chat and receiver
        self.verdicts = [record for record in records if record["kind"] == "arbitration"]
        self.selections: dict[str, Record] = {}  # the last of each workflow
        self.finished_calls = FinishedCalls()
        self.answers = EarlierAnswers()
        self.earlier_states = EarlierStates()
        self.cut_off_tasks = CutOffTasks()
        self._sessions = Sessions()
        self.sessions: set[Session] = set()
        self._recipients: dict[str, str] = {}  # of the open chats that are within nothing
        self._told_to_stop: set[str] = set()  # those of them that were open at the last stop, if a command
        self.last_requests = LastRequests()
        self.lost_replies = LostReplies()
        self.patterns = {one["piece"]: outline(one) for one in records if one["kind"] == "pattern"}
        self.resumed_patterns: set[str] = set()  # each is taken up by the first call that is like it
        self.published: dict[str, Record] = {}  # by `key_of`
        replies = [record for record in records if record["kind"] == "send" and record.keys() >= _OF_A_REPLY]
        self.bus_replies = list(map(outline, replies[-MOST_STORED_REPLIES:]))
        self.stand_ins_questions: dict[str, int] = {  # the body of each, by its message ID
            one["message_id"]: one["body"]
            for one in records
            if one.get("bus") == "request" and one.keys() >= {"relay", "body", "message_id"}
        }
        chat_ids = (
            record["chat_id"].rpartition("-")[2] for record in records if record["kind"] == "chat_start"
        )
        self.chats = max((int(number) for number in chat_ids if number.isdecimal()), default=0)
        has_guarded_calls = any(record["kind"] == "approval_request" for record in records)
        bare_turns = BareTurns()
        try:
            for record in with_unsent_answers_cut_off(records):
                in_chats = bare_turns.in_chats(record)
                for each in in_chats:
                    self.earlier_states.add(each, self._states)
                    self.lost_replies.add(each)
                self.add(record)
                for each in in_chats:
                    self.cut_off_tasks.add(each, session := self._sessions.of(each.get("chat_id")))
                    if has_guarded_calls:
                        self.answers.add(each, session)
            self.answers.read(bodies, self.waiting_turns.around)
            self.earlier_states.keep_work_of(self.answers.calls)
        except ValueError as error:
            raise LogError(f"cannot resume {source}: {error}") from None
        self._states |= {owner: lists_in_use(lists) for owner, lists in self._states.items()}
        self._owners = set(map(own_name, self._states))
        self.tools.end_process()
        self._note_calls_left_open()

    def _note_calls_left_open(self) -> None:
        last = [history[-1] for history in self._histories.values() if history]
        self.calls_left_open |= {key for message in last for key, _ in tool_parts(message).calls}

    def follow_send(self, send: Record, message: Message, clean: Clean) -> None:
        """One of this process. What it loads may lack a result that a crash caught in mid-broadcast."""
        if "restored" in send:
            self.restoring_sends.add(send["seq"])
            self.tools.loaded(message, clean)
        else:
            self.tools.sent(send["agent"], message)

    def add(self, record: Record) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        changed = self._book.add(record)
        if kind == "chat_end":
            self._let_results_lapse(record)
        elif kind == "stop":
            self._told_to_stop = set(self._recipients if record["source"] == "command" else ())
        self._sessions.add(self._with_session_id(record))
        if session := self._sessions.of(chat_id):
            self.sessions.add(session)
        self.waiting_turns.add(record, session)
        self.tools.add(record, self.bodies, self._book, self.finished_calls.question_in(chat_id), session)
        if self.finished_calls.add(record, self.bodies):
            self.tools.forget_started_at(record["of"])
        if "ref" in record and record.keys() >= {"agent", "body"}:
            source = record.get("author", record["agent"].rpartition("/")[2])
            key = key_of(record["ref"], source, self.bodies.message(record).get("content"))
            self.published[key] = self.published[record["ref"]] = outline(record)
        if kind == "auto_replies":
            self.auto_replies = self.auto_replies - {*map(tuple, record["off"])} | {*map(tuple, record["on"])}
        elif kind == "selection":
            self.selections[record["piece"]] = outline(record)
        elif kind == "chat_start" and not {"parent", "within"} & record.keys():
            self.top_level |= {record["sender"], record["recipient"]}
            self._recipients[record["chat_id"]] = record["recipient"]
        if kind == "chat_end":
            self._last_ticks.pop(record["chat_id"], None)
            self.broadcasts = {key: value for key, value in self.broadcasts.items() if key[0] != chat_id}
        elif kind == "result" and "effects" in record:
            if isinstance(state := effects_of(record, self.bodies).get("client"), dict):
                self.client_states.setdefault(record["agent"], {}).update(state)
        elif kind == "resume":
            self._is_completing = True
            self._note_calls_left_open()
        elif kind == "chat_start" and self._is_completing:
            self._is_completing = False
            self._last_ticks.clear()
            self.broadcasts.clear()
            self.calls_left_open.clear()
        elif kind == "history" and record.get("group"):
            for (_, receiver), broadcast in self.broadcasts.items():
                broadcast.in_group |= receiver == record["owner"]
        elif changed and kind in ("send", "receive") and (chat_id or self._is_completing):
            self._last_ticks[chat_id] = record
            if "unobserved" in record:  # such as to a stand-in, whose receive is never logged
                for (_, relayer), broadcast in self.broadcasts.items():
                    broadcast.unobserved |= {record["peer"]} if relayer == record["agent"] else set()
            elif kind == "receive" and chat_id:
                self._follow_broadcast(record, self._histories[changed][-1])
            elif kind == "receive":
                for (_, relayer), broadcast in self.broadcasts.items():
                    broadcast.reached |= {record["agent"]} if relayer == record["peer"] else set()

    def forget_step_of(self, owner: str, session: Session | None) -> None:
        """One that was cut off, and will not be made anew."""
        self.answers.forget(owner, session)
        self.earlier_states.forget(owner)

    def _let_results_lapse(self, end: Record) -> None:
        """As the process did once a whole chat had gone by. A history waits for its results instead."""
        owner, session = self._recipients.pop(end["chat_id"], None), self._sessions.of(end["chat_id"])
        is_commanded = end["cause"] == "stop" and end["chat_id"] in self._told_to_stop
        has_gone_by = is_commanded or end["cause"] not in ("exception", "stop", "limit")
        if owner and has_gone_by and (session or owner in self._states):
            self.tools.forget_finished_of(owner, session)
        elif owner and has_gone_by:
            self.tools.forget_left_over_of_nested_chats(owner)

    def _with_session_id(self, record: Record) -> Record:
        """In the place of its body's number, since this process knows its sessions by their IDs."""
        if record["kind"] != "turn" or "session" not in record:
            return record
        return record | {"session": str(self.bodies.message({"body": record["session"]}).get("content"))}

    def _follow_broadcast(self, receive: Record, entry: Message) -> None:
        chat_id, receiver, sender = receive["chat_id"], receive["agent"], receive["peer"]
        self.broadcasts[chat_id, receiver] = Broadcast(entry, sender, {sender})
        if relayed := self.broadcasts.get((chat_id, sender)):
            relayed.reached.add(receiver)

    def sends_cut_off(self, in_flight: dict[str, Record]) -> list[Record]:
        """Each was the last thing that its chat did: the crash fell between it and its receive."""
        return [
            send for send in self._last_ticks.values() if in_flight.get(send.get("message_id", "")) is send
        ]

    def find_last_requests(self, is_kept: Callable[[int], bool]) -> None:
        for record in self._records:
            self.last_requests.add(record)
        try:
            self.last_requests.read(self.bodies, is_kept)
        except ValueError as error:
            raise LogError(f"cannot resume {self._source}: {error}") from None

    def count_messages(self) -> int:
        return messages_in(one for one in self._records if one["seq"] not in self.answers.lost_sends)

    def release_records(self, path: Path) -> None:
        self.bodies = BodiesOnDisk(path, {body: self.bodies.stored[body] for body in self.lacking})
        del self._book, self._records
        self._last_ticks.clear()

    def require_unerased(self, body: int) -> None:
        if body in self.lacking:
            raise LogError(f"cannot resume {self._source}: {self.lacking[body]}")

    def require_whole(self, waiting: Iterable[Request]) -> None:
        """The agents must not go on from histories with holes, nor run a tool whose call is unknown."""
        needed = [self._histories, self._states, self.client_states, self.tools.contents()]
        needed += [outcome.body for calls in self.finished_calls.of.values() for _, outcome in calls]
        needed += [self.bodies.message(request.record) for request in waiting]
        if self.lacking and (erased := holds_erased(needed)):
            self.require_unerased(erased.body)

    def owners_of_states(self) -> list[str]:
        """Of those that nobody has taken."""
        return list(self._states)

    def had_state_within(self, name: str) -> bool:
        """Under any suffix, and whether or not it has been taken."""
        return any(is_within(owner, own_name(name)) for owner in self._owners)

    def take_state(self, owner: str) -> dict[str, list[Message]]:
        """The lists of a team's or an agent's saved state."""
        return self._states.pop(owner, {})

    def take_histories(self) -> dict[HistoryKey, list[Message]]:
        return {key: self._histories.pop(key) for key in list(self._histories)}


def _shared_helpers(records: list[Record]) -> dict[str, str]:
    """Each is named after the first who ran it. These are those names, by the ones that others would give."""
    runners = {record["seq"]: record["agent"] for record in records if record["kind"] in ("turn", "tool")}
    names = {}
    for start in (record for record in records if record["kind"] == "chat_start"):
        runner, (first, _, own) = runners.get(start.get("within")), start["recipient"].rpartition("/")
        if runner and first and first != runner:
            names[f"{runner}/{own_name(own)}"] = start["recipient"]
    return names


class Reopened(NamedTuple):
    recording: IntactLog
    resumption: Resumption
    ending: Record  # the fields that say how the last writer ended
    options: Options  # with those that it passes on


def reopen(path: Path, options: Options) -> tuple[FileSink, Reopened | None]:
    """The locked file, and what it holds, if anything. It is unchanged on an error."""
    try:
        sink = FileSink(path, keep=True, fsync=options.fsync)
    except LogInUse:
        raise LogInUse(
            f"{path} is being written by another run, and a conversation has one at a time: "
            "try again once that is closed, or pass wait=SECONDS"
        ) from None
    try:
        if not path.stat().st_size:
            return sink, None
        recording = IntactLog(path, "resume")
        _require_resumable(recording, options)
        records = recording.records
        options = _with_recorded_guards(recording, options)
        resumption = Resumption(records, recording.bodies, recording.source) if records else None
        if resumption:
            resumption.lacking = {body: recording.lacks(body) for body in recording.verification.scan.erased}
            resumption.require_whole(recording.verification.rules.approvals.open.values())
            resumption.find_last_requests(recording.verification.rules.requests.is_kept)
        ending: Record = {} if recording.verification.sealed else {"after_crash": True}
        if side_file := sink.mend(recording.verification.scan.torn):
            ending["torn"] = side_file.name
    except BaseException:
        sink.close()
        raise
    return sink, Reopened(recording, resumption, ending, options) if resumption else None


def _with_recorded_guards(recording: IntactLog, options: Options) -> Options:
    setting = next((record for record in reversed(recording.records) if "writer" in record), None)
    recorded = recorded_guards(setting) if setting else {}
    left_out = {key: value for key, value in recorded.items() if getattr(options, key) is None}
    if isinstance(lost := left_out.get("approve"), LostFunction):
        raise lost.needed(recording.source)
    return options.model_copy(update=left_out)


def _require_resumable(recording: IntactLog, options: Options) -> None:
    if recording.redacted and not (options.allow_redacted and options.redact):
        raise LamportError(
            f"{recording.source} is redacted, so the agents would go on from redacted histories: "
            "to accept that, pass allow_redacted=True and the same `redact`"
        )
    signed = recording.verification.signature
    if options.key is not None and signed and not Verifier(options.key).accepts(signed.value, signed.digest):
        raise LogError(f"cannot resume {recording.source}: its signature does not fit this key")
