"""Limits on a run, and the meter that counts towards them."""

from __future__ import annotations

import warnings
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..protocol.errors import invalid_argument
from ..protocol.messages import NO_TOOLS, Message, is_blank, tool_parts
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
        cost: In the unit of the host's prices.
        repeats: Times in a row that one text, or a cycle of up to eight, may come in a chat.
        empty: Blank messages in a row, in a chat or from one of its agents.
    """

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)

    messages: _Count | None = None
    seconds: _Amount | None = None
    tokens: _Count | None = None
    cost: _Amount | None = None
    repeats: Annotated[int, Field(ge=2)] | None = None
    empty: _Count | None = None

    def __init__(self, **limits: Any) -> None:
        try:
            super().__init__(**limits)
        except ValidationError as error:
            raise invalid_argument(error) from None


class Meter:
    """Each method gives the name of the limit that has been reached, and how, or None."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._messages = self._tokens = 0
        self._cost = 0.0
        self._chats: dict[str | None, Repetition] = {}
        self._warned_of: set[str] = set()

    def message(
        self, message: Message, chat_id: str | None, sender: str | None, recipient: str | None
    ) -> tuple[str, str] | None:
        limits = self._limits
        chat, plain = self._chats.setdefault(chat_id, Repetition()), tool_parts(message) is NO_TOOLS
        text = digest(message.get("content")) if plain else None
        if not chat.add(text, plain and is_blank(message), sender, recipient):
            return None
        self._messages += 1
        if limits.empty and chat.blanks >= limits.empty:
            return "empty", f"{chat.blanks} blank messages came in a row"
        if limits.empty and chat.blanks_of[sender] >= limits.empty:
            return "empty", f"{sender} sent {limits.empty} blank messages in a row"
        if limits.repeats and (period := chat.cycle(limits.repeats)):
            return "repeats", describe_cycle(period, limits.repeats)
        if limits.messages and self._messages >= limits.messages:
            return "messages", f"{self._messages} were sent"
        return None

    def usage(self, tokens: int, cost: float) -> tuple[str, str] | None:
        limits = self._limits
        self._tokens += tokens
        self._cost += cost
        if limits.tokens and self._tokens >= limits.tokens:
            return "tokens", f"{self._tokens} were used"
        if limits.cost and round(self._cost, 12) >= limits.cost:
            return "cost", f"{self._cost:g} was spent"
        return None

    def cannot_count(self, limit: str, why: str, cure: str) -> None:
        """Warns once for each cause."""
        if getattr(self._limits, limit) and f"{limit} {why}" not in self._warned_of:
            self._warned_of.add(f"{limit} {why}")
            text = f"{why}, so Limits({limit}=...) may never be reached: {cure}"
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    def forget(self, chat_id: str) -> None:
        self._chats.pop(chat_id, None)
