"""The records of a guarded call's wait for a person."""

from ..messages import as_text
from .base import OPTIONAL, Act, Body, Event, Flag, Id, Name, said

CODE = "code"  # the tool that code blocks go by


class ApprovalRequested(Act, tag="approval_request"):
    """The body is the arguments. The call, or the `cancelled` that takes its place, is `within` this record.

    A call that is made anew, as after a resume, repeats its `approval_id`. If the body is `masked`, a
    resume cannot make the call that was approved.
    """

    row = "approval"

    approval_id: Id
    tool: Name
    body: Body
    call_id: Id = OPTIONAL
    masked: Flag = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"waits for approval of {event.details['tool']}({as_text(event.data)})"


class ApprovalDecided(Act, tag="approval_decision", kw_only=True):
    """It is on the timeline of the agent that waited. The body is the reason; a timeout is `by` nobody.

    One that came from the command line has the `account` that it was run under.
    """

    row = "approval"

    approval_id: Id
    tool: Name
    approved: bool
    by: Name = OPTIONAL
    account: Name = OPTIONAL
    body: Body = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        by = f" by {details['by']}" if "by" in details else ""
        return f"has {details['tool']} {'approved' if details['approved'] else 'denied'}{by}{said(event)}"
