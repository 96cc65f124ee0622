"""What all kinds of record are made of."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, with_config
from typing_extensions import NotRequired, TypedDict

from .stamps import MAX_CLOCK

Count = Annotated[int, Field(ge=1, le=MAX_CLOCK)]
Index = Annotated[int, Field(ge=0, le=MAX_CLOCK)]
Span = Annotated[list[Index], Field(min_length=2, max_length=2)]
STRICT = ConfigDict(strict=True, extra="allow")


@with_config(STRICT)
class AnyRecord(TypedDict):
    """What every record has.

    `bodies` holds the bodies that it is the first to use, by number. `within` is the record of the
    work, such as a tool, that it happened as part of.
    """

    seq: Count
    time: Annotated[float, Field(ge=0, le=1e11)]
    within: NotRequired[Count]
    source_line: NotRequired[Count]
    bodies: NotRequired[dict[Annotated[str, Field(pattern=r"^[1-9][0-9]{0,15}$")], dict[str, Any]]]
    hash: str


class Tick(AnyRecord):
    """An event on an agent's timeline."""

    agent: str
    clock: Count
    chat_id: NotRequired[str]


@with_config(STRICT)
class StoredMessage(TypedDict):
    """A message: the number of its body, and its role and name where it gives them."""

    body: Count
    role: NotRequired[str]
    name: NotRequired[str]
