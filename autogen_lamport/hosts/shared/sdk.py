"""The last word on a request of the OpenAI SDK: none during a replay, and no fallback after a stop."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from ...run.stopping import Halted
from .patching import ClassPatches
from .scope import innermost
from .session import BaseSession


def guard_sdk(patches: ClassPatches, replaying: Callable[[], BaseSession | None]) -> None:
    def request(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = innermost()
        session = scope.session if scope else replaying()
        # Work that the replay lets run, such as a tool under run_tools=True, may do as it likes.
        if session and not (scope and scope.work) and not session.director.is_live:
            with session.journal:
                raise session.director.refuse_request()
        if scope and scope.work and scope.work.kind == "model":
            if scope.work.has_asked and scope.session.latch.current:  # the next entry of `config_list`
                raise Halted
            scope.work.has_asked = True
        return original(*args, **kwargs)

    # The SDK has no public hook that every kind of request passes.
    for name in ("SyncAPIClient", "AsyncAPIClient"):
        if kind := getattr(sys.modules.get("openai._base_client"), name, None):
            patches.add(kind, "request", request)
