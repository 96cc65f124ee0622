"""`replay`: real agents, the real AutoGen machinery, and every outcome from a log."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..log.files import StrPath, checked_path
from ..log.intact import IntactLog
from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..run.options import LostFunction, Options, validated
from ..run.replay.forks import replayed_part
from ..run.replay.replayer import Replayer
from ..run.replay.settings import Settings, recorded_options
from ..run.run import Run
from .adapters import start

# The hosts refuse to build an agent without a key.
PLACEHOLDER_KEYS = dict.fromkeys(
    ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "sk-proj-" + "placeholder" * 4
)


def replay(
    *agents: Any,
    log: StrPath,
    normalize: Callable[[str], str] | None = None,
    run_tools: bool = False,
    live_after: int | None = None,
    out: StrPath | None = None,
    edit: Mapping[int, str] | None = None,
    **options: Any,
) -> Run:
    """Runs freshly built agents against a log. No model, tool, code or person is called.

    Raises `ReplayDivergence` at the first event that differs, and on closing if the log holds more.

    Args:
        agents: As for `attach`.
        log: The recording. It is only read.
        normalize: Applied to every text on both sides, for comparison only: blank out dates and random IDs.
        run_tools: Really run the tools, and compare their results.
        live_after: Replay up to the event with this `seq`, and go live from there.
        out: Where to write the replay's own log, which names the recording as its parent.
        edit: `{seq: text}` replaces one message, model reply or tool result, and goes live from there.
        options: Any of `attach`'s but `resume`. They default to the recorded ones.
    """
    edit = dict(edit) if isinstance(edit, Mapping) else edit
    settings = validated(Settings, normalize=normalize, run_tools=run_tools, live_after=live_after, edit=edit)
    if unknown := options.keys() - (Options.model_fields.keys() - {"resume", "all_chats", "fits_state"}):
        raise LamportError(f"replay has no option `{min(unknown)}`")
    return start_replay(agents, log, out, settings, options)


def start_replay(
    agents: Iterable[Any], log: StrPath, out: StrPath | None, settings: Settings, options: dict[str, Any]
) -> Run:
    recording = IntactLog(checked_path(log, "log"), "replay")
    if out is not None and os.path.exists(checked_path(out, "out")) and os.path.samefile(out, log):  # noqa: PTH110, PTH121
        raise LamportError(f"`out` must be another file than the recording, {recording.source}")

    options = {
        key: value for key, value in options.items() if value is not None or key not in ("approve", "repair")
    }

    def options_at(setting: Record) -> Options:
        return validated(Options, **(recorded_options(recording, setting) | options), log=out)

    part = replayed_part(recording, settings)
    recording.require_unerased("replay", part.records[-1]["seq"])
    chosen = options_at(recording.header)
    if settings.forks:
        last = next(one for one in reversed(part.records) if "writer" in one)
        if isinstance(lost := options_at(last).approve, LostFunction):
            raise lost.needed(recording.source)
        if recording.redacted and not chosen.allow_redacted:
            raise LamportError(
                f"{recording.source} is redacted, so the model would be sent redacted histories: "
                "pass allow_redacted=True to go live from it"
            )
    return start(
        agents, chosen, Replayer(recording, part, settings, options_at, has_own_commands="stop_on" in options)
    )
