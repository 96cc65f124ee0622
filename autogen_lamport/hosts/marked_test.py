"""The run of one test that is marked for replay."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..log.files import StrPath
from ..protocol.errors import LamportError, LogError
from ..run.options import Options, validated
from ..run.outcomes import OutcomeSource
from ..run.replay.replayer import Replayer
from ..run.replay.settings import Settings
from ..run.run import Run
from .adapters import start
from .attach import attach
from .replay import PLACEHOLDER_KEYS, start_replay

_FOR_REPLAY = ("normalize", "run_tools")
_NOT_FOR_A_TEST = {"resume", "overwrite", "all_agents", "all_chats"}
_LONGEST_NAME = 100


def recording_path(test_file: Path, test_name: str, chosen: StrPath | None) -> Path:
    if chosen is not None:
        return test_file.parent / chosen
    name = test_name.replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name)[:_LONGEST_NAME]
    if safe != name:  # two tests must never share a file
        safe += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return test_file.parent / "recordings" / test_file.stem / f"{safe}.jsonl"


class MarkedTest:
    def __init__(
        self,
        path: Path,
        mode: str,
        options: dict[str, Any],
        set_environment: Callable[[str, str], None],
        divergence: str | None,
    ) -> None:
        """`divergence` is what a replay in another process has come to."""
        self.path, self.is_saved = path, False
        self.missing = mode == "none" and not path.exists()
        self.records = mode == "all" or bool(divergence) or (mode != "none" and not path.exists())
        self._lack = divergence if path.exists() else "it had no recording"
        self._replayer: OutcomeSource | None = None
        settings = validated(Settings, **{key: options.pop(key) for key in _FOR_REPLAY if key in options})
        if unknown := options.keys() - (Options.model_fields.keys() - _NOT_FOR_A_TEST):
            raise LamportError(f"@pytest.mark.lamport has no option `{min(unknown)}`")
        options |= {"all_agents": True, "all_chats": True}
        if self.missing:
            self.run = self._offline()  # the test is about to fail, but its fixtures run first
        elif not self.records:
            try:
                self.run = start_replay((), path, None, settings, options)
                self._replayer = self.run._recorder.outcomes
            except LogError as error:
                if mode != "diverged":
                    raise
                self.records, self._lack = True, str(error)
        if self.records:
            self.run = start((), validated(Options, **options), OutcomeSource())
            return
        for name, placeholder in PLACEHOLDER_KEYS.items():
            if not (mode == "diverged" and os.environ.get(name)):  # a shared fixture may keep it
                set_environment(name, placeholder)

    @property
    def why_stale(self) -> str | None:
        """Why its recording would not do, if it would not."""
        divergence = self._replayer.divergence if isinstance(self._replayer, Replayer) else None
        return str(divergence) if divergence else self._lack

    def _offline(self) -> Run:
        """The replay of an empty log, in which any chat is a divergence."""
        with tempfile.TemporaryDirectory() as folder:
            nothing = Path(folder, self.path.name)
            attach(log=nothing).close()
            return start_replay((), nothing, None, Settings(), {"all_chats": True})

    def end(self, error: BaseException | None, failed: bool) -> None:
        """Call it after the test's body."""
        try:
            self.run.__exit__(None, error, None)
        finally:
            if not self.records:
                self.run = self._offline()  # for the fixtures' teardown
        # A failed test must not replace a good recording, and what it cost to make is not thrown away.
        if self.records and (failed or error is None):
            kept = self.path.with_suffix(".failed.jsonl")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.run.export(kept if failed else self.path, overwrite=True)
            if not failed:
                self.is_saved = True
                kept.unlink(missing_ok=True)

    def abandon(self) -> None:
        self.run._close(interrupted=True)
