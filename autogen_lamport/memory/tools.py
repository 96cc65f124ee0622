"""A memory as tools. The hosts read these functions' annotations, which therefore are not postponed."""

from collections.abc import Callable
from typing import Annotated, Any

from ..coordination.state_tools import answered
from .quoting import note


def tools_for(memory: Any) -> list[Callable[..., str]]:
    recorder = memory._logbook.steps.recorder

    def remember(
        text: Annotated[str, "One fact, in a sentence that stands on its own."],
        key: Annotated[
            str, "A name for a fact that may change, such as 'deploy-day'. It replaces the old value."
        ] = "",
        private: Annotated[bool, "Whether only you may recall it."] = False,
    ) -> str:
        """Keep a fact for later conversations."""

        def act(caller: str) -> Any:
            item = memory.remember(text, by=caller, key=key or None, private=private)
            return {"remembered": item.id, "status": item.status}

        return answered(recorder, act)

    def recall(query: Annotated[str, "What you want to know, in words that the answer may have."]) -> str:
        """Search what has been remembered."""
        return answered(
            recorder, lambda caller: note(*memory._recall(query, caller, 5)) or "Nothing was found."
        )

    return [remember, recall]
