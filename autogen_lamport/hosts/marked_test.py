"""The run of one test that is marked for replay."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..log.files import StrPath
from ..protocol.errors import LamportError
from ..run.options import Options, validated
from ..run.outcomes import OutcomeSource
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
        self, path: Path, mode: str, options: dict[str, Any], set_environment: Callable[[str, str], None]
    ) -> None:
        self.path = path
        self.missing = mode == "none" and not path.exists()
        self._records = mode == "all" or (mode == "once" and not path.exists())
        settings = validated(Settings, **{key: options.pop(key) for key in _FOR_REPLAY if key in options})
        if unknown := options.keys() - (Options.model_fields.keys() - _NOT_FOR_A_TEST):
            raise LamportError(f"@pytest.mark.lamport has no option `{min(unknown)}`")
        options |= {"all_agents": True, "all_chats": True}
        if self._records:
            self.run = start((), validated(Options, **options), OutcomeSource())
            return
        for name, placeholder in PLACEHOLDER_KEYS.items():
            set_environment(name, placeholder)
        if not self.missing:
            self.run = start_replay((), path, None, settings, options)
            return
        self.run = self._offline()  # the test is about to fail, but its fixtures run first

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
            if not self._records:
                self.run = self._offline()  # for the fixtures' teardown
        # A failed test must not replace a good recording, and what it cost to make is not thrown away.
        if self._records and (failed or error is None):
            kept = self.path.with_suffix(".failed.jsonl")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.run.export(kept if failed else self.path, overwrite=True)
            if not failed:
                kept.unlink(missing_ok=True)

    def abandon(self) -> None:
        self.run._close(interrupted=True)
