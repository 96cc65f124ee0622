"""A task after its dependency, and a verdict after its candidates, by agents who have never talked."""

from autogen_lamport.coordination import Candidate, Tasks, arbitrate


def coordinate(run):
    tasks = Tasks(run)
    first = tasks.assign("Count", sender="lead", assignee="analyst")
    second = tasks.assign("Write", sender="lead", assignee="writer", dependencies=[first])
    tasks.start(first, by="analyst")
    tasks.complete(first, by="analyst", outputs={"total": 42})
    tasks.start(second, by="writer")
    reviews = [
        Candidate(by="analyst", result="no", confidence=0.4),
        Candidate(by="writer", result="yes", confidence=0.9),
    ]
    arbitrate(run, reviews, "confidence", by="judge")
