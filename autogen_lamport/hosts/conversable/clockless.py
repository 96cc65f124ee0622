"""Agents that only stand for somebody. They are never attached, and so have no clock."""

from __future__ import annotations

from typing import Any

from ..port import STANDS_IN
from .internals import ConversableAgent


class Clockless(ConversableAgent):  # type: ignore[misc]
    """Stands for an agent of another process."""

    def __init__(self, host: Any, name: str, **options: Any) -> None:
        setattr(self, STANDS_IN, host)
        super().__init__(name, llm_config=False, human_input_mode="NEVER", **options)


class Asker(Clockless):
    """Stands for a pattern in one question. What it asks is in the log already."""
