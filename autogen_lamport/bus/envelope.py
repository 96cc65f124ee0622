"""A message as it is on the wire: three lines, which hold its header, its payload and its signature."""

from functools import cache
from hashlib import sha256
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import to_json
from typing_extensions import NotRequired, TypedDict

from ..log.parsing import json_object
from ..protocol.stamps import MAX_FOREIGN_STAMP
from . import payloads
from .settings import LONGEST_NAME
from .trust import Trust, Untrusted

PROTOCOL = 1
CONTROLS = ("stop", "clear")

_Name = Annotated[str, Field(min_length=1, max_length=6 * LONGEST_NAME)]  # room for escapes
_MessageId = Annotated[str, Field(pattern=r"^[0-9a-f]{12}-[1-9][0-9]{0,15}$")]


@with_config(ConfigDict(strict=True))
class Header(TypedDict):
    protocol: int
    kind: Literal["request", "reply", "publish", "broadcast", "stop", "clear"]
    id: _MessageId
    sender: _Name
    recipient: _Name
    clock: Annotated[int, Field(ge=1, le=MAX_FOREIGN_STAMP)]
    digest: str
    topic: _Name
    hops: NotRequired[Annotated[int, Field(ge=0, le=2**31)]]
    answers: NotRequired[_MessageId]
    error: NotRequired[_Name]
    relay: NotRequired[bool]
    cleared: NotRequired[list[_MessageId]]


class Envelope(NamedTuple):
    header: Header
    payload: Any
    payload_bytes: bytes


class Parcel(NamedTuple):
    """A logged send, ready for the wire."""

    header: Header
    data: bytes


class Unacceptable(Exception):
    def __init__(self, why: str, code: str = "bad-stamp") -> None:
        super().__init__(why)
        self.code = code


def digest_of(payload_bytes: bytes) -> str:
    return sha256(payload_bytes).hexdigest()


def pack(header: Header, payload_bytes: bytes, trust: Trust) -> bytes:
    return trust.signed(b"%b\n%b" % (to_json(header), payload_bytes))


def unpack(data: bytes, trust: Trust) -> Envelope:
    """Raises `Unacceptable`. Nothing is parsed before the signature over these very bytes holds."""
    try:
        content, key = trust.verified(data)
        header_bytes, _, payload_bytes = content.partition(b"\n")
        header = _header(header_bytes)
        if header["kind"] not in CONTROLS:
            trust.require_owner(header["sender"], key)
    except Untrusted as error:
        raise Unacceptable(str(error)) from None
    if header["digest"] != digest_of(payload_bytes):
        raise Unacceptable("its content changed on the way")
    try:
        return Envelope(header, payloads.parse(payload_bytes), payload_bytes)
    except ValueError:
        raise Unacceptable("it is malformed: its payload is not JSON") from None


def _header(data: bytes) -> Header:
    try:
        header: Header = _validator().validate_json(data)
    except ValidationError as error:
        _require_protocol((json_object(data) or {}).get("protocol", PROTOCOL))
        first = error.errors()[0]
        raise Unacceptable(f"it is malformed: {(first['loc'] or ['header'])[0]}: {first['msg']}") from None
    _require_protocol(header["protocol"])
    if (header["kind"] == "reply") != ("answers" in header):
        raise Unacceptable("it is malformed: a reply, and only a reply, names what it `answers`")
    return header


def _require_protocol(version: object) -> None:
    if version != PROTOCOL:
        raise Unacceptable(f"its protocol version is {version!r:.20}, and this release speaks {PROTOCOL}")


@cache
def _validator() -> Any:
    return TypeAdapter(Header).validator
