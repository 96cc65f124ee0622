"""Four ways for a team to work, each in one call, whose rules `check` verifies from the log."""

from .delegation import a_delegate, delegate
from .overlap import overlaps
from .proposals import a_market, market
from .reflection import a_reflect, reflect
from .reviewing import a_review, review

__all__ = [
    "a_delegate",
    "a_market",
    "a_reflect",
    "a_review",
    "delegate",
    "market",
    "overlaps",
    "reflect",
    "review",
]
