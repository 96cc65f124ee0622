"""Spotting a chat that goes round in circles, for the limits and for the checker."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable

from ..findings import Finding, finding
from ..records.base import Record

LONGEST_CYCLE = 8
_TIMES_OVER = 5


class Repetition:
    """The end of one chat: how many blank messages, and how many times the same short cycle."""

    def __init__(self) -> None:
        self.blanks = 0
        self.blanks_of: Counter[str | None] = Counter()
        self._last: tuple[Hashable, str | None] | None = None
        self._recipients: set[str | None] = set()
        self._recent: deque[Hashable] = deque(maxlen=LONGEST_CYCLE)
        # For each period: the messages in a row that equal the one that far back.
        self._echoes = [0] * LONGEST_CYCLE
        self._count = 0
        self._last_of: dict[str | None, int] = {}  # the number of each sender's last message
        self._before_last = 0  # and of the one that the latest sender had sent before

    def add(self, text: Hashable | None, blank: bool, sender: str | None, recipient: str | None) -> bool:
        """False if the message only goes on with a broadcast: the same words to one more recipient.

        `text` stands for the message. None, for tool traffic, repeats nothing: polling is healthy.
        """
        if text is not None and self._last == (text, sender) and recipient not in self._recipients:
            self._recipients.add(recipient)
            return False
        self._last, self._recipients = (text, sender), {recipient}
        self._count += 1
        self._before_last, self._last_of[sender] = self._last_of.get(sender, 0), self._count
        self.blanks_of[sender] = self.blanks_of[sender] + 1 if blank else 0
        self.blanks = self.blanks + 1 if blank else 0
        if text is not None and text in self._recent:
            for back, earlier in enumerate(reversed(self._recent)):
                self._echoes[back] = self._echoes[back] + 1 if text == earlier else 0
        else:
            self._echoes = [0] * LONGEST_CYCLE
        self._recent.append(text)
        return True

    def cycle(self, times: int) -> int | None:
        """The length of the shortest cycle that has just come `times` times over."""
        for period, echoes in enumerate(self._echoes, 1) if times < 2 or any(self._echoes) else ():
            if echoes >= period * (times - 1):
                return period
        return None

    def comes_round(self, period: int) -> bool:
        """Whether the last sender was in that cycle before. Many who agree are no loop."""
        return self._count - self._before_last < self._echoes[period - 1] + period


def describe_cycle(period: int, times: int) -> str:
    what = "the same message" if period == 1 else f"the same {period} messages"
    return f"{what} came {times} times in a row"


class Runaways:
    """Warns once for each chat."""

    def __init__(self) -> None:
        self._chats: dict[str, Repetition] = {}
        self._imported: set[str] = set()

    def begin(self, chat_id: str) -> None:
        self._chats[chat_id] = Repetition()

    def end(self, chat_id: str) -> None:
        self._chats.pop(chat_id, None)

    def saved(self, record: Record, about_tools: bool, blank: bool) -> list[Finding]:
        """An imported history has no record of its chats' beginnings."""
        if (chat_id := record.get("chat_id", "")) not in self._imported:
            self._imported.add(chat_id)
            self.begin(chat_id)
        return self.send(record, about_tools, blank)

    def send(self, record: Record, about_tools: bool, blank: bool) -> list[Finding]:
        chat = self._chats.get(chat_id := record.get("chat_id", ""))
        if chat is None or record.get("restored"):
            return []
        # A saved history may tell its speakers apart by role alone.
        sender = record.get("agent", f"the {record.get('role', 'unnamed')} side")
        chat.add(
            None if about_tools else record["body"], blank and not about_tools, sender, record.get("peer")
        )
        if chat.blanks >= _TIMES_OVER:
            text = f"{chat.blanks} blank messages came in a row; Limits(empty=...) would stop that"
        elif chat.blanks_of[sender] >= _TIMES_OVER:
            text = f"{sender} sent {_TIMES_OVER} blank messages in a row; Limits(empty=...) would stop that"
        elif (period := chat.cycle(_TIMES_OVER)) and chat.comes_round(period):
            text = f"{describe_cycle(period, _TIMES_OVER)}; Limits(repeats=...) would stop that"
        else:
            return []
        self.end(chat_id)
        return [finding("runaway", f"in {chat_id}, {text}" if chat_id else text, record["seq"])]
