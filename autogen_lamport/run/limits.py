"""Limits on a run, and the meter that counts towards them."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..protocol.errors import invalid_argument
from ..protocol.messages import NO_TOOLS, Message, is_blank, tool_parts
from ..protocol.records.base import Record
from ..protocol.rules.runaway import Repetition, describe_cycle
from ..protocol.stamps import digest

_Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=1)]


class Limits(BaseModel):
    """The run stops when any of these is reached. They count from `attach`, or the last stop cleared.

    Attributes:
        messages: Messages in all chats. A broadcast counts once.
        seconds: Wall time.
        tokens: Prompt and completion tokens, as the model reports them.
        cost: In the unit of `prices`, or else of the host's.
        repeats: Times in a row that one text, or a cycle of up to eight, may come in a chat.
        empty: Blank messages in a row, in a chat or from one of its agents.
        tool_repeats: Times in a row that an agent's same tool call may give the same result in a chat.
        scope: With "log", `messages`, `tokens` and `cost` count over the whole log instead.
    """

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    messages: _Count | None = None
    seconds: _Amount | None = None
    tokens: _Count | None = None
    cost: _Amount | None = None
    repeats: Annotated[int, Field(ge=2)] | None = None
    empty: _Count | None = None
    tool_repeats: Annotated[int, Field(ge=2)] | None = None
    scope: Literal["run", "log"] = "run"

    def __init__(self, **limits: Any) -> None:
        try:
            super().__init__(**limits)
        except ValidationError as error:
            raise invalid_argument(error) from None


class Spent(NamedTuple):
    messages: int = 0
    tokens: int = 0
    cost: float = 0.0


def messages_in(records: Iterable[Record]) -> int:
    """As many as a meter would have counted."""
    chats: defaultdict[str | None, Repetition] = defaultdict(Repetition)
    count = 0
    for record in records:
        is_sent = record["kind"] == "send" or (record["kind"] == "receive" and "message_id" not in record)
        if is_sent and "body" in record and not ({"relay", "restored", "stand_in"} & record.keys()):
            count += chats[record.get("chat_id")].add(record["body"], False, record["agent"], record["peer"])
    return count


class _Streaks:
    """Of one agent's tools. The parallel calls of one message are a round, and break no other's streak."""

    def __init__(self) -> None:
        self.is_round_over = False
        self._last: dict[str, int] = {}
        self._this: dict[str, int] = {}

    def add(self, call: str) -> int:
        if self.is_round_over:
            self._last, self._this, self.is_round_over = self._this, {}, False
        self._this[call] = self._this.get(call, self._last.get(call, 0)) + 1
        return self._this[call]


class Meter:
    """Each method gives the name of the limit that has been reached, and how, or None."""

    def __init__(self, limits: Limits, earlier: Spent) -> None:
        self.limits = limits
        self._messages, self._tokens, self._cost = earlier if limits.scope == "log" else Spent()
        self._tools: dict[str | None, dict[str, _Streaks]] = {}  # by chat and agent
        self._chats: defaultdict[str | None, Repetition] = defaultdict(Repetition)
        self._warned_of: set[str] = set()

    def message(
        self, message: Message, chat_id: str | None, sender: str | None, recipient: str | None
    ) -> tuple[str, str] | None:
        limits = self.limits
        chat, plain = self._chats[chat_id], tool_parts(message) is NO_TOOLS
        text = digest(message.get("content")) if plain else None
        if not chat.add(text, plain and is_blank(message), sender, recipient):
            return None
        self._messages += 1
        for streaks in (
            self._tools.get(chat_id, {}).values() if not plain and tool_parts(message).calls else ()
        ):
            streaks.is_round_over = True
        if limits.empty and chat.blanks >= limits.empty:
            return "empty", f"{chat.blanks} blank messages came in a row"
        if limits.empty and chat.blanks_of[sender] >= limits.empty:
            return "empty", f"{sender} sent {limits.empty} blank messages in a row"
        if limits.repeats and (period := chat.cycle(limits.repeats)):
            return "repeats", describe_cycle(period, limits.repeats)
        return self.used_up()

    def tool(self, start: Record, arguments: Any, result: Any) -> tuple[str, str] | None:
        if not (most := self.limits.tool_repeats):
            return None
        streaks = self._tools.setdefault(start.get("chat_id"), {}).setdefault(start["agent"], _Streaks())
        times = streaks.add(digest([start["tool"], arguments, result]))
        return (
            ("tool_repeats", f"{start['tool']} gave the same result {times} times") if times >= most else None
        )

    def usage(self, tokens: int, cost: float) -> tuple[str, str] | None:
        self._tokens += tokens
        self._cost += cost
        return self.used_up()

    @property
    def spent(self) -> Spent:
        return Spent(self._messages, self._tokens, self._cost)

    def used_up(self) -> tuple[str, str] | None:
        limits = self.limits
        if limits.messages and self._messages >= limits.messages:
            return "messages", f"{self._messages} were sent"
        if limits.tokens and self._tokens >= limits.tokens:
            return "tokens", f"{self._tokens} were used"
        if limits.cost and round(self._cost, 12) >= limits.cost:
            return "cost", f"{self._cost:g} was spent"
        return None

    def cannot_count(self, limit: str, why: str, cure: str) -> None:
        """Warns once for each cause."""
        if getattr(self.limits, limit) and f"{limit} {why}" not in self._warned_of:
            self._warned_of.add(f"{limit} {why}")
            text = f"{why}, so Limits({limit}=...) may never be reached: {cure}"
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    def forget(self, chat_id: str) -> None:
        self._chats.pop(chat_id, None)
        self._tools.pop(chat_id, None)
