"""The stop in force. Commands, limits and `run.stop()` set it, and each call asks before it starts.

Callers hold the journal's lock.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..protocol.messages import CARRYOVER, Message, parsed_arguments, texts_of
from ..protocol.records.base import Record
from ..protocol.stamps import message_id
from ..protocol.stop_commands import BY_A_FUNCTION, StopCommands
from .journal import Journal
from .limits import Meter, Spent
from .options import Options
from .outcomes import OutcomeSource
from .roster import Roster
from .stops import Stop, Voice

REDACTED_COMMAND = "a stop command that was redacted"


class StopSignal:
    def __init__(self, journal: Journal, roster: Roster, options: Options, outcomes: OutcomeSource) -> None:
        self.current: Stop | None = None
        self.waiters: set[Callable[[], object]] = set()
        # Told of each stop and its end, once logged.
        self.watchers: set[Callable[[Stop | None, str], object]] = set()
        self.stop_ids: list[str] = []  # of the stop in force, and of other runs' that came meanwhile
        self.ended: dict[str, None] = {}  # the IDs of stops, in the order that their end was learnt
        self._logged_reasons: dict[str, str] = {}
        self._journal = journal
        self._roster = roster
        self._closing_reply: str | None = None
        self._timer: threading.Timer | None = None
        self._outcomes = outcomes
        self.begin_anew(options)

    def begin_anew(self, options: Options) -> None:
        """As in a new process: no stop is in force, and the limits count from here."""
        self._options = options
        self._commands = StopCommands(options.stop_on)
        self.current = self._closing_reply = None
        self._meter = Meter(options.limits, Spent()) if options.limits else None

    def count_from(self, earlier: Spent) -> None:
        """A budget that is used up stops the run at once."""
        if self._options.limits:
            self._meter = Meter(self._options.limits, earlier)
            self._reached(self._meter.used_up())

    def count_the_log(self, messages: Callable[[], int]) -> None:
        if self._options.limits and self._options.limits.scope == "log":
            spending = self._journal.rules.spending
            self.count_from(Spent(messages(), spending.tokens.total(), sum(spending.known_cost.values())))
            if self._options.limits.cost and self._outcomes.is_live and spending.usage().cost is None:
                self.cannot_count("cost", "the log has calls of unknown cost", "limit `tokens` too")

    def start_timer(self) -> None:
        self.cancel_timer()
        seconds = self._options.limits and self._options.limits.seconds
        if seconds and self._outcomes.is_live:
            self._timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._time_is_up)
            self._timer.daemon = True
            self._timer.start()

    def cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _time_is_up(self) -> None:
        with self._journal as journal, journal.lock:
            if journal.usable and threading.current_thread() is self._timer:
                self._reached(("seconds", "the time is up"))

    @property
    def is_logged(self) -> bool:
        """Ctrl-C may have fallen between a stop and its record."""
        return self.current is not None and self._journal.rules.is_stopped

    def stop(
        self, stop: Stop, foreign_id: str | None = None, logged_reason: str | None = None, account: str = ""
    ) -> None:
        """The first stop holds; later ones change nothing. One from another run has its ID already."""
        if self.is_logged:
            self.stop_ids += [foreign_id] if foreign_id and foreign_id not in self.stop_ids else []
            return
        journal = self._journal
        self.stop_ids = [foreign_id or message_id(journal.rules.deliveries.run_id, journal.count + 1)]
        self.current, self._closing_reply = stop, self._options.stop_reply
        for wake in list(self.waiters):
            wake()
        reason = stop.reason if logged_reason is None else logged_reason
        self._logged_reasons[stop.reason] = reason
        fields: Record = {"source": stop.source, "body": journal.store_body({"content": reason})}
        if account:
            fields["account"] = account
        if stop.limit:
            fields["limit"] = stop.limit
        if foreign_id:  # whoever it is by has their clock there
            fields |= (
                {"message_id": foreign_id} if stop.by is None else {"message_id": foreign_id, "by": stop.by}
            )
        if stop.by is None or foreign_id:
            journal.append(
                journal.draft("stop", clock=max(journal.rules.clocks.values(), default=0), **fields)
            )
        else:
            journal.append(journal.draft_tick("stop", stop.by, None, fields))
        self._tell_watchers()

    def as_logged(self, stop: Stop) -> Stop:
        return replace(stop, reason=self._logged_reasons.get(stop.reason, stop.reason))

    def _tell_watchers(self) -> None:
        for tell in list(self.watchers):
            tell(self.current, self.stop_ids[0])

    def clear(self) -> None:
        if self.current:
            self._journal.append(self._journal.draft("stop_cleared"))
            self.current = self._closing_reply = None
            self.start_timer()
            self.ended |= dict.fromkeys(self.stop_ids)
            self._tell_watchers()
            self.count_from(self._meter.spent if self._meter else Spent())

    def end(self, stop_id: str) -> None:
        """Another run has cleared this stop, which may not even have come yet."""
        self.ended[stop_id] = None
        if stop_id in self.stop_ids:
            self.clear()

    def cancel_if_stopped(self, what: str, agent: str, chat_id: str | None) -> Stop | None:
        """The stop in force, if any, having logged that it keeps `what` from happening."""
        stop = self._outcomes.stop_for(what, agent, chat_id, self.current)
        if stop:
            self._journal.append(self._journal.draft_in(chat_id, "cancelled", {"agent": agent, "what": what}))
        return stop

    def take_closing_reply(self) -> str | None:
        reply, self._closing_reply = self._closing_reply, None
        return reply

    def observe_message(
        self,
        sender: str | None,
        message: Message,
        voice: Voice,
        chat_id: str | None,
        recipient: str | None = None,
    ) -> None:
        """Takes note of a new message, which may be a command or reach a limit."""
        is_output = voice == "other" or message.get("role") in ("tool", "function")
        said = _without_carryover(message) if voice == "person" else message
        counts = not (is_output or self.current) and self._may_stop(sender)
        if counts and (reason := self._commands.reason(said, voice == "person")):
            self.stop(Stop(reason, sender, "command"), None, self._fit_to_log(reason, said, voice))
        if self._meter:
            self._reached(self._meter.message(message, chat_id, sender, recipient))

    def _fit_to_log(self, reason: str, message: Message, voice: Voice) -> str:
        """A reason is cut from its message, and `redact` may not know a text without what stood around it."""
        texts = texts_of(message)
        cleaned = list(map(self._journal.masks.clean, texts))
        if cleaned == texts or reason.startswith(BY_A_FUNCTION):
            return reason
        return self._commands.reason_in(cleaned, voice == "person") or REDACTED_COMMAND

    def cannot_count(self, limit: str, why: str, cure: str) -> None:
        if self._meter:
            self._meter.cannot_count(limit, why, cure)

    def spent(self, tokens: int, cost: float) -> None:
        if self._meter:
            self._reached(self._meter.usage(tokens, cost))

    def tool_ran(self, start: Record, arguments: Any, result: Any) -> None:
        if self._meter:
            self._reached(self._meter.tool(start, parsed_arguments(arguments), result))

    def chat_ended(self, chat_id: str) -> None:
        if self._meter:
            self._meter.forget(chat_id)

    def warn_of_unknown_names(self) -> None:
        for name in self._options.stop_from or ():
            if isinstance(name, str) and not self._roster.has(name):
                text = f'stop_from names "{name}", but no such agent took part, so it could stop nothing'
                warnings.warn(text, RuntimeWarning, stacklevel=5)

    def _may_stop(self, sender: str | None) -> bool:
        allowed = self._options.stop_from
        if allowed is None:
            return True
        names = (agent if isinstance(agent, str) else self._roster.find(agent) for agent in allowed)
        known = () if sender is None else (sender, sender.rpartition("/")[2], self._roster.new_name(sender))
        return any(name is not None and name in known for name in names)

    def _reached(self, reached: tuple[str, str] | None) -> None:
        if reached and not self.is_logged:
            name, how = reached
            value = getattr(self._options.limits, name)
            self.stop(Stop(f"limit reached: {name}={value:.15g} ({how})", None, "limit", name))

    def warn_of_the_stop(self) -> None:
        """For a chat that begins while it is in force."""
        assert self.current
        is_final = self._meter and self._meter.limits.scope == "log" and self._meter.used_up()
        text = self.current.warning
        if is_final:
            text = f"the log's budget is used up ({is_final[1]}), so this chat gets no reply: raise the limit"
        warnings.warn(text, RuntimeWarning, stacklevel=7)


def _without_carryover(message: Message) -> Message:
    """An earlier chat's summary may be a tool's output."""
    content = message.get("content")
    return message | {"content": content.partition(CARRYOVER)[0]} if isinstance(content, str) else message
