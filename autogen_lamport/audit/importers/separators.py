"""Where each message of a `ConversableAgent`'s console ends, even if the line that says so is missing."""

from __future__ import annotations

import re

SEPARATOR = "-" * 80
CALL = re.compile(r"\*{5} Suggested (?:tool [cC]all \((.*)\)|function [cC]all): (.*) \*{5}")
RESULT = re.compile(r"\*{5} Response from calling (tool|function) [(\"](.*)[)\"] \*{5}")
_HEADER = re.compile(r"(\S.{0,200}?) \(to (.{1,200})\):")
# With piped input, the next output follows a prompt on the same line.
_PROMPT = re.compile(r"^(?:(?:Replying as|Provide feedback|Please give feedback) .*?conversation: |>(?!>))+")
_BETWEEN_MESSAGES = re.compile(
    r">>>>>>>> |Next speaker: |\*{80}$|(Replying as|Provide feedback|Please give feedback) "
)
_RULE = re.compile(r"-{20,}")
_NAME = re.compile(r"[\w.-]+")


def header_in(bare: str) -> re.Match[str] | None:
    return _HEADER.fullmatch(_PROMPT.sub("", bare)) if bare.endswith("):") else None


def result_follows(lines: list[str], start: int) -> bool:
    return bool(RESULT.fullmatch(next(filter(None, map(str.strip, lines[start : start + 4])), "")))


def with_separators(lines: list[str]) -> list[tuple[int, str]]:
    """Each line with its number. Nothing, if they are no console's."""
    bare = [line.strip() for line in lines]
    headers = {at: header for at, line in enumerate(bare) if (header := header_in(line))}
    if SEPARATOR not in bare:  # it may have been shortened or wrapped
        lines = [SEPARATOR if _RULE.fullmatch(line.strip()) else line for line in lines]
        bare = [line.strip() for line in lines]
    has_some = SEPARATOR in bare
    if not has_some:
        headers = {at: header for at, header in headers.items() if _NAME.fullmatch(header[2])}
    if not headers:
        return []
    missing = _missing(bare, headers, has_some)
    numbered: list[tuple[int, str]] = []
    for at, line in enumerate(lines):
        numbered += [(at + 1, SEPARATOR), (at + 1, line)] if at in missing else [(at + 1, line)]
    return numbered


def _missing(bare: list[str], headers: dict[int, re.Match[str]], has_some: bool) -> set[int]:
    """The lines that a separator belongs before."""
    sure = _after_separators(bare, headers)
    names = {name for at in sure for name in headers[at].groups()}
    missing: set[int] = set()
    current: re.Match[str] | None = None
    ended = current
    host_spoke, closing, upcoming = 0, "", sorted(sure, reverse=True)
    for at, line in enumerate(bare):
        while upcoming and upcoming[-1] <= at:
            upcoming.pop()
        if closing:  # a tool may give any text
            closing = "" if line == closing else closing
        elif CALL.fullmatch(line) or RESULT.fullmatch(line):
            closing, current = "*" * len(line), current or ended  # the results of one message are set apart
        elif line == SEPARATOR:
            ended, current, host_spoke = current, None, 0
        elif at in headers:
            header, following = headers[at], headers[upcoming[-1]] if upcoming else None
            if current:
                if not host_spoke and header.groups() == current.groups() and result_follows(bare, at + 1):
                    continue
                if has_some and not _is_no_quotation(header, current, following, names, bool(host_spoke)):
                    continue
                missing.add(host_spoke or at)
            current, host_spoke = header, 0
        elif current and not host_spoke and _BETWEEN_MESSAGES.match(line):
            host_spoke = at
    return missing | {host_spoke} - {0} if current else missing


def _after_separators(bare: list[str], headers: dict[int, re.Match[str]]) -> list[int]:
    sure, is_between = [], True
    for at, line in enumerate(bare):
        if at in headers and is_between:
            sure.append(at)
        is_between = line == SEPARATOR or (is_between and at not in headers)
    return sure


def _is_no_quotation(
    header: re.Match[str],
    current: re.Match[str],
    following: re.Match[str] | None,
    names: set[str],
    announced: bool,
) -> bool:
    """It is not if it answers the message before, and the next sure header does not do so again."""
    if announced:
        return header[2] in names
    answers = header[1] == current[2] or (header[2] == current[2] and header[1] != current[1])
    return answers and header[2] in names and (following is None or following.groups() != header.groups())
