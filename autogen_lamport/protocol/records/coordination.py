"""The records of coordination. `piece` is the name of the workflow, the tasks or the shared state."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from ..messages import as_text
from .base import (
    OPTIONAL,
    Body,
    Bookkeeping,
    Count,
    Event,
    Id,
    Index,
    Name,
    Seq,
    Tick,
    Volatile,
    listed,
    said,
)


class Step(Tick, kw_only=True):
    """It takes the highest clock of the step that it `follows` and those it comes `after` as its `stamp`."""

    row = "state"

    piece: Name
    follows: Seq = OPTIONAL
    stamp: Volatile[Index] = OPTIONAL
    body: Body = OPTIONAL


class Definition(Bookkeeping, kw_only=True):
    piece: Name


class WorkflowDefined(Definition, tag="workflow"):
    """For each state, its successors, each with who may move there, or null for anybody."""

    start: Name
    table: dict[Name, dict[Name, list[Name] | None]]


class Selected(Bookkeeping, tag="selection"):
    """The workflow has chosen its state's speaker, in a history of this many `messages`."""

    piece: Name
    messages: Index


class Moved(Step, tag="move"):
    """The body is the reason."""

    row = "workflow"

    was: Id
    to: Name

    @classmethod
    def describe(cls, event: Event) -> str:
        return 'moves "{piece}" from {was} to {to}'.format_map(event.details) + said(event)


class Concluded(Step, tag="conclusion"):
    """The speaker of a workflow's final state has had its turn."""

    row = "workflow"

    @classmethod
    def describe(cls, event: Event) -> str:
        return f'concludes "{event.details["piece"]}"'


class TaskAdded(Step, tag="task"):
    """The agent hands the task `subject` to its `peer`. The body is the rest of the task."""

    row = "task"

    subject: Name
    peer: Name
    dependencies: list[Name]

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        after = f", after {listed(details['dependencies'])}" if details["dependencies"] else ""
        task = event.data.get("task") if isinstance(event.data, dict) else event.data
        return f'gives {event.peer} the task "{details["subject"]}"{after}: {as_text(task)}'


class TaskMoved(Step, tag="task_move"):
    """The body is the outputs, or the reason."""

    row = "task"

    subject: Name
    was: Id
    to: Name

    @classmethod
    def describe(cls, event: Event) -> str:
        return 'makes the task "{subject}" {to}'.format_map(event.details) + said(event)


class StateDefined(Definition, tag="state"):
    owners: dict[Name, Name]
    unowned: Literal["allow", "refuse"]


class Written(Step, tag="write"):
    """The body is the value of the key `subject`, unless it `deletes` that. Null `readers` are everybody."""

    subject: Name
    based_on: Index
    version: Count
    readers: list[Name] | None
    deletes: bool = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        what, readers = '"{subject}" (version {version}'.format_map(event.details), event.details["readers"]
        audience = "" if readers is None else f", shared with {listed(readers)}" if readers else ", private"
        return (
            f"deletes {what})" if event.details.get("deletes") else f"writes {what}{audience}){said(event)}"
        )


class Read(Step, tag="read"):
    subject: Name
    version: Index

    @classmethod
    def describe(cls, event: Event) -> str:
        return 'reads "{subject}" (version {version})'.format_map(event.details)


class Approved(Step, tag="approval"):
    """The owner lets `peer` write the key's next version."""

    subject: Name
    peer: Name

    @classmethod
    def describe(cls, event: Event) -> str:
        return f'lets {event.peer} write "{event.details["subject"]}"'


class Claimed(Step, tag="claim"):
    verb: ClassVar[str] = "claims"

    subjects: list[Name]

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"{cls.verb} {listed(event.details['subjects'])}"


class Released(Claimed, tag="release"):
    verb = "releases"


class ClaimTimedOut(Claimed, tag="claim_timeout"):
    verb = "gives up waiting for"


class CandidateFacts(Struct):
    """`evidence` is a count. `agrees_with` is the index of the first candidate that has the same result."""

    by: str
    confidence: Annotated[float, Meta(ge=0, le=1)] | None
    evidence: Index
    agrees_with: Index


class Arbitrated(Step, tag="arbitration"):
    """One index in `best` is the winner; several are a tie. The body has the results and the evidence."""

    row = "arbitration"

    strategy: Name
    candidates: list[CandidateFacts]
    best: list[Index]

    @classmethod
    def describe(cls, event: Event) -> str:
        details = event.details
        candidates, results = details["candidates"], event.data if isinstance(event.data, list) else []
        names = [candidate["by"] for index, candidate in enumerate(candidates) if index in details["best"]]
        outcome = f"a tie of {listed(names)}" if names[1:] else f"{listed(names, 'nobody')} wins"
        lines = [f'settles "{details["piece"]}" by {details["strategy"]}: {outcome}']
        for candidate, given in zip(candidates, results, strict=False):
            confidence = (
                "" if candidate["confidence"] is None else f"confidence {candidate['confidence']:g}, "
            )
            result = as_text(given.get("result") if isinstance(given, dict) else given)
            lines.append(f"{candidate['by']} ({confidence}evidence {candidate['evidence']}): {result}")
        return "\n".join(lines)
