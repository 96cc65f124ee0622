"""What docker, compose, kubectl, journalctl or a logger put before each line of a console's output."""

from __future__ import annotations

import re
from collections import defaultdict

from . import agentchat_console
from .found import Unreadable
from .separators import SEPARATOR, header_in

_DATES = (
    r"\d{4}[-/]\d\d[-/]\d\d[T ]",
    r"\d\d[-/.]\d\d[-/.]\d{2,4},? ",
    r"(?:[^\W\d]{3,4}\.? ){1,2}[ \d]?\d ",
    r"\w{3} \d{4}-\d\d-\d\d ",
)
_TIME = rf"\[?(?:{'|'.join(_DATES)})?\d\d:\d\d:\d\d(?:[.,]\d+)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?\]?"
_SINCE_BOOT = r"\[ *\d+\.\d{6}\]"
_CONTAINER = r"(?P<service>[\w.-]+) +\||\[(?P<pod>pod/\S+)\]"
_AFTER_THE_TIME = (
    r"(?: \w{3,4})? \S+ (?P<unit>[\w.@/-]+\[\d+\]):",  # journalctl's zone, host and process
    r" std(?:out|err) F",
    r"(?: [-|])?(?: \[?(?:DEBUG|INFO|WARNING)\]?:?(?: +[-|])?)?:?",
)
_PREFIX = re.compile(
    rf"(?:(?:{_CONTAINER})(?: |$))?(?:(?:{_TIME}|{_SINCE_BOOT})(?:{'|'.join(_AFTER_THE_TIME)})(?:\s|$))?"
)
_MOST_LAYERS = 3  # such as journalctl's, before compose's, before a logger's
_OF_THE_RUNNER = re.compile(r"Attaching to |[\w.-]+ exited with code \d+$|-- (Logs|Journal|Boot) ")


def outputs_in(lines: list[str], layers: int = _MOST_LAYERS) -> dict[str, dict[int, str]] | None:
    """Each program's lines, by their index in the file. None if the headers have no prefix."""
    marked = [line for line in lines if line.rstrip().endswith(("):", "-" * 10))]
    marks = [line for line in marked if _is_a_mark(line)]
    if not layers or 2 * sum(_split(line)[1] != line for line in marks) <= len(marks):
        _refuse_other_prefixes(marked)
        return None
    outer: defaultdict[str, dict[int, str]] = defaultdict(dict)
    program = ""
    for at, line in enumerate(lines):
        named, rest = _split(line)
        program = named if rest != line else program  # only the first line of a print may have a timestamp
        if not (rest == line and _OF_THE_RUNNER.match(line)):
            outer[program][at] = rest
    outputs: dict[str, dict[int, str]] = {}
    for program, own in outer.items():
        indexes, texts = list(own), list(own.values())
        for name, inner in (outputs_in(texts, layers - 1) or {"": dict(enumerate(texts))}).items():
            outputs["/".join(filter(None, (program, name)))] = {indexes[at]: inner[at] for at in inner}
    return outputs


def _split(line: str) -> tuple[str, str]:
    prefix = _PREFIX.match(line)
    assert prefix is not None
    return prefix["service"] or prefix["pod"] or prefix["unit"] or "", line[prefix.end() :]


def _is_a_mark(line: str) -> bool:
    for _ in range(_MOST_LAYERS):
        line = _split(line)[1]
    bare = line.strip()
    return bool(bare == SEPARATOR or header_in(bare) or agentchat_console.HEADER.fullmatch(bare))


def _refuse_other_prefixes(marked: list[str]) -> None:
    """They would pass for part of each speaker's name."""
    bare = [line.strip() for line in marked]
    if SEPARATOR in bare or any(map(agentchat_console.HEADER.fullmatch, bare)):
        return
    for line in bare:
        prefix, dashes, rest = line.partition("-" * 10)
        if prefix and (dashes + rest == SEPARATOR or agentchat_console.HEADER.fullmatch(dashes + rest)):
            raise Unreadable(f"its lines have a prefix that is not known ({prefix[:60]!r}): cut that off")
