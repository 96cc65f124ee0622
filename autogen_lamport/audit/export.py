"""`export`: any source, in any format."""

from __future__ import annotations

import json
import os
import warnings
from pathlib import Path
from typing import Literal, get_args

from ..log.files import StrPath, checked_path, write_new
from ..log.reader import Log
from ..protocol.errors import LamportError, LogError
from ..protocol.messages import Message
from ..protocol.values import encode
from .exporters.mermaid import MAX_TEXT_SIZE, Diagram, text_size
from .exporters.shiviz import as_shiviz
from .exporters.table import as_csv
from .sources import Source, read

Format = Literal["log", "messages", "csv", "shiviz", "mermaid", "otlp"]
FORMATS: tuple[Format, ...] = get_args(Format)


def export(
    source: Source,
    path: StrPath,
    format: Format = "log",
    *,
    chat: str | None = None,
    overwrite: bool = False,
    part: int | None = None,
) -> Path:
    """Writes a log, a saved history or a finished chat to a new file.

    Warns if the log's chain is broken, or if a diagram is too large for Mermaid.

    Args:
        source: A path, a `Log`, a `ChatResult`, `GroupChat`, manager or `TaskResult`, or a list of messages.
        path: The file to write.
        format: "log", "messages" (for `GroupChatManager.resume`), "csv", "shiviz", "mermaid" or "otlp".
        chat: For "messages", the one `chat_id` to export.
        overwrite: Replace the file if it exists.
        part: For "mermaid", which of the parts that fit its limit to export, from 1.
    """
    target, log = Path(checked_path(path, "path")), read(source)
    save(log, target, rendered(log, format, chat, part), overwrite)
    return target


def save(log: Log, target: Path, data: bytes, overwrite: bool) -> None:
    sources = [part._path for part in log.parts if os.path.exists(part._path)]  # noqa: PTH110
    if os.path.exists(target) and any(map(target.samefile, sources)):  # noqa: PTH110
        raise LamportError(f"{target} is the source itself: write to another file")
    write_new(target, [data], overwrite=overwrite)


def rendered(log: Log, format: str, chat: str | None = None, part: int | None = None) -> bytes:
    if format not in FORMATS:
        raise LamportError(f"there is no format {format!r}: choose one of {', '.join(FORMATS)}")
    if chat is not None and format != "messages":
        raise LamportError("a chat can be chosen only for the format `messages`")
    if part is not None and format != "mermaid":
        raise LamportError("a part can be chosen only for the format `mermaid`")
    log._warn_if_broken(stacklevel=4)
    if format == "log":
        return _as_log(log)
    if format == "messages":
        text = (
            json.dumps(
                [_portable(message) for message in _to_resume(log, chat)], ensure_ascii=False, indent=1
            )
            + "\n"
        )
    elif format == "mermaid":
        text = _as_mermaid(log, part)
    else:
        text = {"csv": as_csv, "shiviz": as_shiviz, "otlp": _as_otlp}[format](log)
    return text.encode(errors="backslashreplace")


def _as_log(log: Log) -> bytes:
    try:
        return log._stored_at().read_bytes() if log.imported_lines is None else b"".join(log.imported_lines)
    except OSError as error:
        raise LogError(f"cannot read {log.source}: {error.strerror}") from error


def _to_resume(log: Log, chat: str | None) -> list[Message]:
    """A manager would reject the agents of a nested chat, and of messages that were in no chat."""
    starts = [event for event in log.events if event.kind == "chat_start"]
    several = sorted(
        {event.chat_id for event in log.events if event.chat_id and not event.details.get("relay")}
    )
    if log.reconstructed and several and chat is None:
        raise LamportError(
            f"{log.source} holds several histories: choose the chat, one of {', '.join(several)}"
        )
    if chat is not None:
        return log.messages(chat)
    outer = {start.chat_id for start in starts if not {"parent", "within"} & start.details.keys()}
    return [
        log.as_said(event)
        for event in log.events
        if log.says_something_new(event)
        and "aside" not in event.details
        and (not starts or event.chat_id in outer or (event.details.get("restored") and not event.chat_id))
    ]


def _portable(message: Message) -> Message:
    """The hosts' `resume` searches the last message's content, which therefore must be there."""
    portable = {key: value if isinstance(value, str) else encode(value) for key, value in message.items()}
    return portable | {"content": ""} if portable.get("content") is None else portable


def _as_mermaid(log: Log, part: int | None) -> str:
    diagram = Diagram(log)
    if part is not None:
        parts = diagram.parts()
        if type(part) is not int or not 1 <= part <= len(parts):
            raise LamportError(f"the diagram has no part {part!r}: choose one from 1 to {len(parts)}")
        return parts[part - 1]
    if (size := text_size(whole := diagram.whole())) > MAX_TEXT_SIZE:
        count = len(diagram.parts())
        warnings.warn(
            f"the diagram has {size:,} characters, and Mermaid draws at most {MAX_TEXT_SIZE:,} unless its "
            f"maxTextSize is raised: export it in {count} parts, with --part 1 to --part {count} "
            f"(in Python, part=1 to part={count})",
            stacklevel=4,
        )
    return whole


def _as_otlp(log: Log) -> str:
    try:
        from .exporters.otlp import as_otlp
    except ImportError as error:
        raise LamportError(
            'the format otlp needs OpenTelemetry: pip install "autogen-lamport[otel]"'
        ) from error
    return as_otlp(log)
