"""One request that a provider's SDK has sent for a model call, and what it has read of the answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True)
class Exchange:
    """A call has several if its client retries, falls back on another model, or asks more than one."""

    request: Any = None  # the HTTP library's, as is `response`
    asked_for: str = ""
    response: Any = None
    answered_by: str = ""  # the model, as the server named it
    chunks: list[str] = field(default_factory=list)  # of the text
    other_bytes: int = 0  # of the thinking and the tools' arguments
    reported: dict[str, int] = field(default_factory=dict)  # the tokens, as far as the provider has told
    is_in_mid_stream: bool = False
    is_counted: bool = False

    @property
    def is_billed(self) -> bool:
        return bool(self.reported or self.other_bytes or any(self.chunks))

    async def hang_up(self) -> None:
        """A host may leave its stream to the garbage collector, while the provider writes and bills on."""
        if hasattr(getattr(self.response, "stream", None), "__aiter__"):
            await self.response.aclose()
