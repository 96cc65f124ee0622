"""The records of coordination. `piece` is the name of the workflow, the tasks or the shared state."""

from typing import Annotated, Literal

from pydantic import Field, with_config
from typing_extensions import NotRequired, TypedDict

from ..record_parts import STRICT, AnyRecord, Count, Index, Tick


class Step(Tick):
    """One that `follows` another's step takes that one's clock as its `stamp`, as a receive would."""

    piece: str
    follows: NotRequired[Count]
    stamp: NotRequired[Count]
    body: NotRequired[Count]


class WorkflowDefined(AnyRecord):
    """For each state, its successors, each with who may move there, or null for anybody."""

    kind: Literal["workflow"]
    piece: str
    start: str
    table: dict[str, dict[str, list[str] | None]]


class Moved(Step):
    """The body is the reason."""

    kind: Literal["move"]
    was: str
    to: str


class Concluded(Step):
    """The speaker of a workflow's final state has had its turn."""

    kind: Literal["conclusion"]


class TaskAdded(Step):
    """The agent hands the task `subject` to its `peer`. The body is the rest of the task."""

    kind: Literal["task"]
    subject: str
    peer: str
    dependencies: list[str]


class TaskMoved(Step):
    """The body is the outputs, or the reason."""

    kind: Literal["task_move"]
    subject: str
    was: str
    to: str


class StateDefined(AnyRecord):
    kind: Literal["state"]
    piece: str
    owners: dict[str, str]
    unowned: Literal["allow", "refuse"]


class Written(Step):
    """The body is the value of the key `subject`, unless it `deletes` that. Null `readers` are everybody."""

    kind: Literal["write"]
    subject: str
    based_on: Index
    version: Count
    readers: list[str] | None
    deletes: NotRequired[bool]


class Read(Step):
    kind: Literal["read"]
    subject: str
    version: Index


class Approved(Step):
    """The owner lets `peer` write the key's next version."""

    kind: Literal["approval"]
    subject: str
    peer: str


class Claimed(Step):
    kind: Literal["claim", "release", "claim_timeout"]
    subjects: list[str]


@with_config(STRICT)
class CandidateFacts(TypedDict):
    """`evidence` is a count. `agrees_with` is the index of the first candidate that has the same result."""

    by: str
    confidence: Annotated[float, Field(ge=0, le=1)] | None
    evidence: Index
    agrees_with: Index


class Arbitrated(Step):
    """One index in `best` is the winner; several are a tie. The body has the results and the evidence."""

    kind: Literal["arbitration"]
    strategy: str
    candidates: list[CandidateFacts]
    best: list[Index]


CoordinationRecord = (
    WorkflowDefined
    | Moved
    | Concluded
    | TaskAdded
    | TaskMoved
    | StateDefined
    | Written
    | Read
    | Approved
    | Claimed
    | Arbitrated
)
DEFINITIONS = frozenset({"workflow", "state"})
STEPS = frozenset(
    {
        "move",
        "conclusion",
        "task",
        "task_move",
        "write",
        "read",
        "approval",
        "claim",
        "release",
        "claim_timeout",
        "arbitration",
    }
)
