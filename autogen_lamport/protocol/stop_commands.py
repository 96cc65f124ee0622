"""Which messages are stop commands."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from .messages import Message, texts_of

Matcher = str | re.Pattern[str] | Callable[[Message], Any]

TERMINATE = re.compile(
    r"""^(?![ \t]*>)(?:.*[^\w\n"'`“‘「~])?[*_~]{0,3}TERMINATE[*_~.!。！\s]*\Z""", re.MULTILINE | re.ASCII
)
"""The word ending a message, but not a quotation of it."""

BY_A_FUNCTION = "stop_on function"
_ANYBODYS = ("/stop",)
_PEOPLES = ("/stop", "stop", "停止", "请停止")
_EMPHASIS = "*_~"
_END_PUNCTUATION = ".!?,;:。、"
_PADDING = 200  # how much emphasis, punctuation and inner white space a command may come with
_LONGEST_REASON = 300


class StopCommands:
    def __init__(self, stop_on: Sequence[Matcher] | None) -> None:
        self._anybodys = [_compiled(matcher) for matcher in (_ANYBODYS if stop_on is None else stop_on)]
        self._peoples = list(map(_compiled, _PEOPLES)) if stop_on is None else self._anybodys
        self._stop_on = stop_on

    def reason_in(self, texts: list[str], from_person: bool) -> str | None:
        """As `reason`, but asks none of the user's functions."""
        worded = self._stop_on and [each for each in self._stop_on if not callable(each)]
        return StopCommands(worded).reason({"content": texts}, from_person)

    def reason(self, message: Message, from_person: bool) -> str | None:
        """Why the run should stop, if this message is a command."""
        for matches in self._peoples if from_person else self._anybodys:
            if reason := matches(message):
                return reason[:_LONGEST_REASON]
        return None


def _compiled(matcher: Matcher) -> Callable[[Message], str | None]:
    if not isinstance(matcher, (str, re.Pattern)):
        return lambda message: _ask(matcher, message)
    match = _whole_message(matcher) if isinstance(matcher, str) else _anywhere(matcher)
    return lambda message: next(filter(None, map(match, texts_of(message))), None)


@lru_cache(maxsize=64)
def _whole_message(command: str) -> Callable[[str], str | None]:
    wanted = _essence(command)
    longest = len(command) + _PADDING
    takes_reason = wanted.startswith("/")
    # Chinese puts no space before the reason.
    run_on = re.compile(
        rf"[{_EMPHASIS}]*{re.escape(wanted)}[，：、,]?((?![\x00-\x7f]).+)", re.IGNORECASE | re.DOTALL
    )

    def match(text: str) -> str | None:
        text = text.strip()
        if takes_reason:
            if text.lstrip(_EMPHASIS)[:1] not in ("/", "／"):
                return None
            *words, rest = text.split(maxsplit=len(command.split()))
            if words and _essence("".join(words)) == wanted:
                return rest.strip(_EMPHASIS) or command
            if (found := run_on.fullmatch(text)) and _essence(text) != wanted:
                return found[1].strip()
        return text if len(text) <= longest and _essence(text) == wanted else None

    return match


def _essence(text: str) -> str:
    bare = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return bare.lstrip(_EMPHASIS).rstrip(_EMPHASIS + _END_PUNCTUATION) or bare


def _anywhere(pattern: re.Pattern[str]) -> Callable[[str], str | None]:
    def match(text: str) -> str | None:
        found = pattern.search(text)
        return found and ("TERMINATE" if pattern == TERMINATE else found[0].strip() or pattern.pattern)

    return match


def _ask(function: Callable[[Message], Any], message: Message) -> str | None:
    name = getattr(function, "__name__", type(function).__name__)
    try:
        return f"{BY_A_FUNCTION} {name} matched" if function(dict(message)) else None
    except Exception as error:
        warnings.warn(
            f"stop_on function {name} raised {error!r}; the chat goes on", RuntimeWarning, stacklevel=2
        )
        return None
