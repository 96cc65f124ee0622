"""Workflows, tasks, shared state and arbitration, which a run logs and `check` verifies again."""

from .arbitration import Candidate, Verdict, arbitrate
from .claims import ClaimTimeout
from .shared_state import SharedState, Value
from .tasks import Task, Tasks
from .workflow import Workflow

__all__ = [
    "Candidate",
    "ClaimTimeout",
    "SharedState",
    "Task",
    "Tasks",
    "Value",
    "Verdict",
    "Workflow",
    "arbitrate",
]
