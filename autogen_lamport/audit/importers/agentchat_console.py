"""What AgentChat's `Console` prints."""

from __future__ import annotations

import re
from typing import Any

from .found import Found, Unreadable, count_lines
from .histories import said_in_agentchat
from .values import values_in

HEADER = re.compile(r"-{10} (?:([A-Z]\w+(?:\[\w+\])?) \((.+)\)|(.+)) -{10}")
_STATISTICS = re.compile(r"\[Prompt tokens: \d+, Completion tokens: \d+\]")
_SUMMARY_LINE = re.compile(r"(Number of (inner )?messages|Finish reason|Total \w+ tokens|Duration): ")


def read(lines: list[str]) -> Found | None:
    headers = [
        (index, match) for index, line in enumerate(lines) if (match := HEADER.fullmatch(line.strip()))
    ]
    if (
        len(headers) > 1
        and headers[0][1][1] is None
        and not "".join(lines[headers[0][0] + 1 : headers[1][0]]).strip()
    ):
        del headers[0]  # a title, since a task is never blank
    if not headers or (len(headers) == 1 and headers[0][1][1] is None):
        return None
    found = Found("AgentChat console")
    found.skip_lines(lines[: headers[0][0]])
    for (start, header), end in zip(headers, [*(index for index, _ in headers[1:]), len(lines)], strict=True):
        body = [line for line in lines[start + 1 : end] if not _STATISTICS.fullmatch(line.strip())]
        if header[3] == "Summary":
            found.skip_lines(line for line in body if not _SUMMARY_LINE.match(line))
            continue
        # A notebook prints the result of the cell after the last message.
        result = next((index for index, line in enumerate(body) if line.startswith("TaskResult(")), len(body))
        found.skipped += count_lines(body[result:])
        # The chunks of a streamed reply are all that is printed of it.
        kind = "TextMessage" if header[1] == "ModelClientStreamingChunkEvent" else header[1]
        content = _content("\n".join(body[:result]).strip("\n"), start + 1)
        if said := said_in_agentchat({"type": kind, "source": header[2] or header[3], "content": content}):
            said.line = start + 1
            found.said.append(said)
    found.read_lines = count_lines(lines) - found.skipped
    return found if found.said else None


def _content(text: str, line: int) -> Any:
    if not text.startswith(("[FunctionCall(", "[FunctionExecutionResult(")):
        return text
    try:
        return values_in(text)[0][0].value
    except Unreadable as error:
        raise Unreadable(str(error), line + (error.line or 0)) from None
