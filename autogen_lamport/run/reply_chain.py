"""What `run.reply_chain(agent)` returns."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ReplyFunction:
    """One reply function. `shadowed_by` names the earlier ones that kept it from ever being reached."""

    position: int
    name: str
    trigger: str
    asked: int
    answered: int
    shadowed_by: tuple[str, ...] = ()

    def __str__(self) -> str:
        counts = f"asked {self.asked}, answered {self.answered}"
        line = f"{self.position:>2}  {self.name} (trigger {self.trigger}): {counts}"
        if not self.shadowed_by:
            return line
        earlier = " or ".join(self.shadowed_by)
        return (
            f"{line}\n    never reached: {earlier} always answered first; register it at an earlier position"
        )


class ReplyChain(list[ReplyFunction]):
    """An agent's reply functions, in the order in which they are asked. Print it for a table."""

    @property
    def shadowed(self) -> list[ReplyFunction]:
        return [function for function in self if function.shadowed_by]

    def __str__(self) -> str:
        return "\n".join(map(str, self))
