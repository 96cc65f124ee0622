"""What has been said in a run, to tell a message that is passed on from a new one."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from functools import partial
from typing import Any

from ...protocol.messages import as_text
from .payloads import content_of, is_about_tools, to_chat


class Said:
    """Orchestrations pass on copies, so often only its words tell that a message is an old one."""

    def __init__(self) -> None:
        self._by_words: dict[int, str] = {}  # the reference of the last send of each text
        self._last_of: dict[str, tuple[int, str]] = {}  # each sender's last text, and its send
        self._seen: dict[int, tuple[Any, str | None]] = {}  # each message that is still there, and its send

    def add(self, content: Any, ref: str, sender: Any = None, message: Any = None) -> None:
        self._by_words[key := _key_of(content)] = ref
        if sender:
            self._last_of[sender.name] = key, ref
        if message is not None:
            self._note(message, ref)

    def see(self, messages: Iterable[Any]) -> None:
        for message in messages:
            if not self.has_seen(message):
                self._note(message, None)

    def has_seen(self, message: Any) -> bool:
        return id(message) in self._seen

    def has_words_of(self, message: Any) -> bool:
        return self._key_in(message) in self._by_words

    def trace(self, message: Any, sender: Any) -> str:
        """The send that it comes from. Others may have said the same words since."""
        key, ref = self._key_in(message), self._seen.get(id(message), (None, None))[1]
        if ref is None:
            last_key, last_ref = self._last_of.get(sender.name if sender else "", (None, ""))
            self._note(message, ref := last_ref if last_key == key else self._by_words[key])
        return ref

    def _key_in(self, message: Any) -> int:
        """A model's words beside its calls were sent with those calls."""
        key = _key_of(content_of(message))
        if key in self._by_words or message.role != "assistant" or not is_about_tools(message):
            return key
        return next((_key_of(said["content"]) for said in to_chat(message) if said["content"]), key)

    def _note(self, message: Any, ref: str | None) -> None:
        self._seen[id(message)] = weakref.ref(message, partial(self._seen.pop, id(message))), ref


def _key_of(content: Any) -> int:
    return hash(as_text(content))
