"""What `replay` was asked for, and the options that it takes over from the recording."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ...log.intact import IntactLog
from ...protocol.errors import LamportError, LogError
from ...protocol.records.base import Record
from ...protocol.values import decode
from ..limits import Limits
from ..options import recorded_guards


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    normalize: Callable[[str], str] | None = None
    run_tools: bool = False
    live_after: Annotated[int, Field(ge=0)] | None = None
    edit: dict[int, str] | None = None
    reruns_program: bool = False  # the command's, which starts a script once for each recorded process

    @model_validator(mode="after")
    def _require_one_fork(self) -> Settings:
        if self.edit is not None and len(self.edit) != 1:
            raise LamportError(
                f"`edit` takes one event, not {len(self.edit)}, since all after it is live: "
                "to edit another as well, fork the fork's log"
            )
        if self.edit and self.live_after is not None:
            raise LamportError("give either `edit` or `live_after`: a replay goes live at its edit")
        return self

    @property
    def forks(self) -> bool:
        return bool(self.edit) or self.live_after is not None

    def normalized(self, text: str) -> str:
        result = self.normalize(text) if self.normalize else text
        if not isinstance(result, str):
            raise LamportError(f"normalize must return a str, not {type(result).__name__}")
        return result


def recorded_options(recording: IntactLog, setting: Record) -> dict[str, Any]:
    """Those of the header or a `resume`. No function is stored, so its stops count as from outside."""
    try:
        stored = decode(setting["options"])
        options = {
            key: stored[key]
            for key in ("on_violation", "all_agents", "stop_from", "stop_reply", "prices", "renamed")
            if key in stored
        } | recorded_guards(setting)
        options["fits_state"] = "renamed" in stored
        if "limits" in stored:
            options["limits"] = Limits(**stored["limits"])
        if "stop_on" in stored:
            options["stop_on"] = [
                matcher["text"] if "text" in matcher else re.compile(matcher["pattern"], matcher["flags"])
                for matcher in stored["stop_on"]
                if "function" not in matcher
            ]
    except (KeyError, TypeError, ValueError, re.error, LamportError) as error:
        raise LogError(
            f"{recording.source}: the {setting['kind']}'s options cannot be read ({error})"
        ) from None
    return options
