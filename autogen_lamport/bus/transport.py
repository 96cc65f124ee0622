"""What a bus needs of whatever carries its bytes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple, Protocol

Acknowledge = Callable[[], Awaitable[None]]
# A message counts towards its queue's size until it is acknowledged.
Deliver = Callable[[bytes, Acknowledge], Awaitable[None]]
Fail = Callable[[BaseException], None]
PATIENCE = 0.5  # seconds for a server to show that it is there


class Rejection(NamedTuple):
    """The server will not take a message, and waiting would not help. If `unsure`, it may have it already."""

    why: str
    too_large: bool = False
    unsure: bool = False


# "unsure": it went out, and no confirmation came back.
Outcome = Literal["accepted", "full", "absent", "offline", "unsure"] | Rejection


class Transport(Protocol):
    networked: bool

    @property
    def max_bytes(self) -> int:
        """The largest envelope, as of now."""

    @property
    def trouble(self) -> str:
        """What is known to keep messages from moving, if anything."""

    async def open(self, learn: Callable[[bytes], None], deliver_to_run: Deliver, fail: Fail) -> None:
        """`learn` gets the directory's entries, and `fail` what a delivery raises."""

    async def answers(self) -> bool:
        """Whether the server shows within `PATIENCE` that it is there."""

    async def close(self) -> None:
        """Ends every call that is under way, and does not wait for a server that is down."""

    async def refresh(self) -> None:
        """Brings the directory up to date."""

    @property
    def may_be_behind(self) -> bool:
        """Whether this process may have missed a poke, having been blocked or disconnected."""

    async def catch_up(self, timeout: float) -> None:
        """Callers go on in the order that they came."""

    async def is_listened_to(self, endpoint: str) -> bool:
        """Whether some process reads the endpoint's queue."""

    async def announce(self, key: str, entry: bytes, exclusive: bool = False) -> bool:
        """Stores an entry. If `exclusive`, only if nobody has changed it since the last `refresh`."""

    async def poke(self, run_id: str) -> bool:
        """Has another run refresh its directory, and says whether that run is alive."""

    async def listen(self, endpoint: str, size: int, deliver: Deliver) -> None:
        """Opens the endpoint's queue."""

    async def remove(self, endpoint: str) -> None:
        """Deletes the endpoint's queue, with all in it."""

    async def offer(self, endpoint: str, data: bytes, timeout: float) -> Outcome: ...

    async def offer_to_run(self, run_id: str, data: bytes, timeout: float) -> Outcome:
        """Replies and stops have a way of their own, so that a full queue cannot hold them up."""

    async def wait_for_change(self, endpoint: str, waited: float, timeout: float) -> None:
        """Returns when another offer is worth making."""

    async def backlog(self, endpoint: str | None) -> int:
        """The unacknowledged messages for one of this run's endpoints or, given None, for the run."""

    async def unhandled_elsewhere(self) -> list[str]:
        """Other runs' endpoints that have not yet acknowledged all that this run sent them."""
