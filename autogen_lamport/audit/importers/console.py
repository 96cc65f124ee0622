"""What a `ConversableAgent` chat prints. It leaves out broadcasts, and all that was sent silently."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ...protocol.messages import CallKey, Message, tool_message, tool_parts
from ...protocol.rules.saved_histories import UNJUDGED
from .found import Found, Said, count_lines, pair_thread
from .separators import CALL, RESULT, SEPARATOR, header_in, result_follows, with_separators

_RESUMED = "Prepared group chat with "
_EXECUTED = ">>>>>>>> EXECUTED FUNCTION"
_NEXT_SPEAKER = "Next speaker: "
_HOSTS_OWN = re.compile(r">>>>>>>> |Next speaker: |\*{80}$|Starting a new chat|Call ID: |Input arguments: ")
_STARS = re.compile(r"\*{20,}")


@dataclass
class _Block:
    sender: str
    recipient: str
    line: int
    selected: bool  # a manager announced this speaker
    lines: list[str] = field(default_factory=list)
    first: str = ""  # the first line that is not blank

    def add(self, *lines: str) -> None:
        self.lines += lines
        self.first = self.first or next(filter(None, map(str.strip, lines)), "")

    @property
    def is_results(self) -> bool:
        return bool(RESULT.fullmatch(self.first))


@dataclass
class _Gap:
    """The lines since the last separator."""

    lines: list[str] = field(default_factory=list)
    last: str = ""  # the last line that is not blank
    foreign: list[str] = field(default_factory=list)
    host_spoke: bool = False

    def add(self, line: str) -> None:
        self.lines.append(line)
        if bare := line.strip():
            self.last, is_hosts = bare, bool(_HOSTS_OWN.match(bare))
            self.foreign += [] if is_hosts else [bare]
            self.host_spoke |= is_hosts


def read(lines: list[str]) -> Found | None:
    blocks, skipped = _blocks(with_separators(lines))
    if not blocks:
        return None
    senders = {block.sender for block in blocks}
    managers = {block.recipient for block in blocks if block.selected or block.recipient not in senders}
    found = Found("console", read_lines=count_lines(lines) - len(skipped))
    found.skip_lines(skipped)
    for block in blocks:
        manager = next((name for name in (block.recipient, block.sender) if name in managers), None)
        thread = manager or pair_thread(block.sender, block.recipient)
        found.said.append(Said(_message(block.lines), block.sender, block.recipient, thread, line=block.line))
    _pair_within_groups(
        found.said, managers, resumed=any(line.startswith(_RESUMED) for line in map(str.strip, lines))
    )
    return found


def _pair_within_groups(said: list[Said], managers: set[str], resumed: bool) -> None:
    """Managers share names, and restore messages silently. So in a group only the IDs can be trusted."""
    threads: dict[CallKey, str] = {}
    for number, each in enumerate(said):
        parts = tool_parts(each.message)
        if each.thread not in managers:
            continue
        if parts.calls:
            each.thread = f"call {number}"
            threads |= {key: each.thread for key, _ in parts.calls}
        elif parts.results:
            each.thread = threads.get(parts.results[0], UNJUDGED if resumed else each.thread)


def _blocks(numbered: list[tuple[int, str]]) -> tuple[list[_Block], list[str]]:
    lines = [line for _, line in numbered]
    blocks: list[_Block] = []
    skipped: list[str] = []
    gap, inside, closing, echoing = _Gap(), False, "", False
    for number, line in enumerate(lines, 1):
        bare = line.strip()
        header = header_in(bare)
        after_results = bool(blocks and not inside and not gap.last and blocks[-1].is_results)
        if closing:  # within a call or a result, nothing but its own last line ends it
            blocks[-1].add(line)
            closing = "" if bare == closing else closing
        elif (inside and CALL.fullmatch(bare)) or ((inside or after_results) and RESULT.fullmatch(bare)):
            blocks[-1].add(line)
            inside, closing = True, "*" * len(bare)
        elif inside:
            inside = bare != SEPARATOR
            # 0.2 prints the header again for each result of one message.
            is_repeat = header and _repeats(blocks[-1], header)
            if inside and not (is_repeat and (not blocks[-1].first or result_follows(lines, number))):
                blocks[-1].add(line)
        # Once the host speaks again an echo is over, even if the results were sent silently.
        elif header and (result_follows(lines, number) or not echoing or _HOSTS_OWN.match(gap.last)):
            if not (after_results and _repeats(blocks[-1], header) and result_follows(lines, number)):
                selected = f"{_NEXT_SPEAKER}{header[1]}" in map(str.strip, gap.lines)
                blocks.append(_Block(header[1], header[2], numbered[number - 1][0], selected))
            skipped += gap.foreign
            inside, echoing, gap = True, False, _Gap()
        elif bare == SEPARATOR and blocks and not gap.host_spoke:
            # No header came, so this is more of the last message: a person's words, or text with a rule.
            blocks[-1].add(*(gap.lines if blocks[-1].is_results else [SEPARATOR, *gap.lines]))
            gap = _Gap()
        else:
            # AG2 prints a tool's output before the message that holds it.
            echoing = echoing or bare.startswith(_EXECUTED)
            gap.add(line)
    return blocks, skipped + gap.foreign


def _repeats(block: _Block, header: re.Match[str]) -> bool:
    return (block.sender, block.recipient) == (header[1], header[2])


def _message(lines: list[str]) -> Message:
    text: list[str] = []
    sections: list[tuple[re.Match[str], list[str]]] = []
    target = text
    for line in lines:
        if target is text and (opening := CALL.fullmatch(line.strip()) or RESULT.fullmatch(line.strip())):
            sections.append((opening, target := []))
        elif (
            target is not text
            and _STARS.fullmatch(line.strip())
            and len(line.strip()) == len(sections[-1][0][0])
        ):
            target = text
        else:
            target.append(line)
    content = "\n".join(text).strip("\n")
    message: Message = {"content": content}
    results = []
    for opening, body in sections:
        inner = "\n".join(body).strip("\n")
        if opening.re is RESULT and opening[1] == "function":
            return {"role": "function", "name": opening[2], "content": inner}
        if opening.re is RESULT:
            results.append(("" if opening[2] == "No id found" else opening[2], inner))
            continue
        function = {"name": opening[2], "arguments": inner.removeprefix("Arguments:").strip()}
        message["content"] = content or None
        if opening[1] is None:
            message["function_call"] = function
        else:
            call_id = "" if opening[1] == "No tool call id found" else opening[1]
            message.setdefault("tool_calls", []).append(
                {"id": call_id, "type": "function", "function": function}
            )
    if results:  # with words of its own, it is a person's interruption
        return tool_message(results) | ({"role": "user", "content": content} if content.strip() else {})
    return message
