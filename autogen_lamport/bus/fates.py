"""What became of a send, and how to say so."""

from __future__ import annotations

from typing import Literal

from .envelope import Parcel
from .errors import BusError, PayloadError, QueueFull, RunStopped
from .transport import Outcome, Rejection

Fate = Outcome | Literal["stopped"]
_WHY_NOT = {
    "full": "the recipient's queue is full",
    "absent": "no such endpoint has joined the bus",
    "offline": "the server cannot be reached",
    "unsure": "the server did not confirm it",
    "stopped": "the run was stopped",
}


def why_not(fate: Fate) -> str:
    return fate.why if isinstance(fate, Rejection) else _WHY_NOT[fate]


def is_unsure(fate: Fate) -> bool:
    return fate.unsure if isinstance(fate, Rejection) else fate == "unsure"


def failure(parcel: Parcel, fate: Fate, detail: str = "") -> BusError:
    header = parcel.header
    reached = "may not have reached" if is_unsure(fate) else "did not reach"
    text = f"""{header["sender"]}'s message on "{header["topic"]}" {reached} {header["recipient"]}"""
    kind = QueueFull if fate == "full" else RunStopped if fate == "stopped" else BusError
    if isinstance(fate, Rejection) and fate.too_large:
        kind = PayloadError
    return kind(f"{text}: {why_not(fate)}{detail}")
