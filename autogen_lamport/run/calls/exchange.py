"""One request that a provider's SDK has sent for a model call, and what it has read of the answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True)
class Exchange:
    """A call has several if its client retries, falls back on another model, or asks more than one."""

    request: Any = None  # the HTTP library's, as is `response`
    sdk: Any = None
    asked_for: str = ""
    is_for_an_answer: bool = True  # as against an embedding or a moderation, which a client may ask besides
    response: Any = None
    answered_by: str = ""  # the model, as the server named it
    chunks: list[str] = field(default_factory=list)  # of the text
    other_bytes: int = 0  # of the thinking and the tools' arguments, or of a whole answer without usage
    reported: dict[str, int] = field(default_factory=dict)  # the tokens, as far as the provider has told
    is_in_mid_stream: bool = False
    is_counted: bool = False

    @property
    def is_billed(self) -> bool:
        return bool(self.reported or self.other_bytes or any(self.chunks))

    def asks_for(self, model: object) -> bool:
        """A host leaves the dots out of an Azure deployment's name."""
        return bool(self.asked_for) and self.asked_for.replace(".", "") == str(model).replace(".", "")

    async def hang_up(self) -> None:
        """A host may leave its stream to the garbage collector, while the provider writes and bills on."""
        if hasattr(getattr(self.response, "stream", None), "__aiter__"):
            await self.response.aclose()
