"""The steps of workflows, tasks, shared state and arbitration, in words."""

from __future__ import annotations

from ..protocol.coordination.parts import listed
from ..protocol.events import Event
from .content import as_text

ROW_KINDS = {
    "move": "workflow",
    "conclusion": "workflow",
    "task": "task",
    "task_move": "task",
    "arbitration": "arbitration",
}
ROW_KINDS |= dict.fromkeys(("write", "read", "approval", "claim", "release", "claim_timeout"), "state")
_CLAIMS = {"claim": "claims", "release": "releases", "claim_timeout": "gives up waiting for"}


def describe_step(event: Event) -> str:
    kind, details = event.kind, event.details
    subject, said = details.get("subject"), "" if event.data is None else f": {as_text(event.data)}"
    if kind == "move":
        return f'moves "{details["piece"]}" from {details["was"]} to {details["to"]}{said}'
    if kind == "conclusion":
        return f'concludes "{details["piece"]}"'
    if kind == "task":
        after = f", after {listed(details['dependencies'])}" if details["dependencies"] else ""
        task = event.data.get("task") if isinstance(event.data, dict) else event.data
        return f'gives {event.peer} the task "{subject}"{after}: {as_text(task)}'
    if kind == "task_move":
        return f'makes the task "{subject}" {details["to"]}{said}'
    if kind == "write":
        if details.get("deletes"):
            return f'deletes "{subject}" (version {details["version"]})'
        readers = details["readers"]
        audience = "" if readers is None else f", shared with {listed(readers)}" if readers else ", private"
        return f'writes "{subject}" (version {details["version"]}{audience}){said}'
    if kind == "read":
        return f'reads "{subject}" (version {details["version"]})'
    if kind == "approval":
        return f'lets {event.peer} write "{subject}"'
    if kind in _CLAIMS:
        return f"{_CLAIMS[kind]} {listed(details['subjects'])}"
    return _describe_verdict(event)


def _describe_verdict(event: Event) -> str:
    details = event.details
    candidates, results = details["candidates"], event.data if isinstance(event.data, list) else []
    names = [candidate["by"] for index, candidate in enumerate(candidates) if index in details["best"]]
    outcome = f"a tie of {listed(names)}" if names[1:] else f"{listed(names, 'nobody')} wins"
    lines = [f'settles "{details["piece"]}" by {details["strategy"]}: {outcome}']
    for candidate, said in zip(candidates, results, strict=False):
        confidence = "" if candidate["confidence"] is None else f"confidence {candidate['confidence']:g}, "
        result = as_text(said.get("result") if isinstance(said, dict) else said)
        lines.append(f"{candidate['by']} ({confidence}evidence {candidate['evidence']}): {result}")
    return "\n".join(lines)
