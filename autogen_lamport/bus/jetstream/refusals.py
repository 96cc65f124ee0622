"""What the server refuses for want of a permission.

It says so apart from the call that caused it, and nats-py passes its words on in lower case.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

from nats.errors import Error as NatsError

ACKS = "$JS.ACK.>"

_VIOLATION = re.compile(r'permissions violation for (publish|subscription) (?:to|with reply of) "([^"]*)"')
_CURRENT = 5.0  # seconds; what is still needed is tried again sooner than that


class Refused(NatsError):
    """`subject` is in lower case. `permission` is the one in the docs that covers it."""

    def __init__(self, text: str, subject: str, permission: str, subscribing: bool) -> None:
        self.text = text
        self.subject = subject
        self.permission = permission
        self.subscribing = subscribing

    def __str__(self) -> str:
        return self.text


class Refusals:
    def __init__(self, inbox_prefix: str) -> None:
        self._purposes = {
            ACKS: "an acknowledgement, so handled messages stay in their queue",
            "$JS.FC.>": "an answer to its flow control, so deliveries stall",
            "$JS.API.>": "a call of the JetStream API",
            "_INBOX.>": "an inbox for answers",
            f"{inbox_prefix}.>": "an inbox for answers",
        }
        self._last_seen: dict[str, float] = {}

    def parse(self, error: Exception, in_use: Iterable[str]) -> Refused | None:
        """`in_use` are subjects as they were spelled."""
        if not (match := _VIOLATION.search(str(error).lower())):
            return None
        subject, subscribing = match[2], match[1] == "subscription"
        known = next((one for one in self._purposes if subject.startswith(one[:-1].lower())), None)
        permission = known or ".".join([*subject.split(".")[:2], ">"])
        what = self._purposes[known] if known else "a subscription" if subscribing else "a message"
        if known == "$JS.API.>":
            shown = next((one for one in in_use if one.lower() == subject), known)
        else:
            shown = known or subject  # the known ones differ each time, and only their start matters
        text = f"the server refused {what}: this user may not {'subscribe' if subscribing else 'publish'} "
        text += f'to "{shown}"' + ("" if shown == permission else f' (allow "{permission}")')
        return Refused(text, subject, permission, subscribing)

    def note(self, refused: Refused) -> bool:
        """Whether it is news."""
        self._last_seen = {text: self._last_seen[text] for text in self.current}
        is_news = refused.text not in self._last_seen
        self._last_seen[refused.text] = time.monotonic()
        return is_news

    @property
    def current(self) -> list[str]:
        return [text for text, seen in self._last_seen.items() if time.monotonic() - seen < _CURRENT]
