"""The structured answers of a pattern's participants, as the live run and the checker both read them."""

from __future__ import annotations

import graphlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

_OBJECT_START = re.compile(r'\{\s*"')
_MOST_STARTS = 1000  # each failed one costs a pass over the text
_MOST_FAULTS_NAMED = 5
# Python's own words differ between its versions, and would make a replay diverge.
_BROKEN = "its JSON is not valid: check its quotes, commas and brackets"


class Unusable(ValueError):
    """Its text goes back to the participant."""


def _not_a_truth_value(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("it must be a number from 0 to 1")
    return given


_Score = Annotated[float, BeforeValidator(_not_a_truth_value), Field(ge=0, le=1)]
_Text = Annotated[str, Field(pattern=r"\S")]
_TaskId = Annotated[str, Field(pattern=r"\S", max_length=100, coerce_numbers_to_str=True)]


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def facts(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What the log keeps in its chain. Raises `Unusable` if the answer does not suit this pattern."""
        return {}


class Flaw(_Answer):
    severity: Literal["critical", "major", "minor"]
    issue: _Text
    evidence: str | None = None

    @field_validator("severity", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given

    def __str__(self) -> str:
        return f"{self.severity}: {self.issue}" + (f" (evidence: {self.evidence})" if self.evidence else "")


class Critique(_Answer):
    score: _Score
    flaws: list[Flaw]

    def facts(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"score": self.score, "critical": sum(flaw.severity == "critical" for flaw in self.flaws)}

    def __str__(self) -> str:
        return "\n".join(map(str, self.flaws))


class Scores(_Answer):
    scores: dict[str, _Score]
    reasons: dict[str, Any] = {}

    def facts(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        criteria = settings.get("criteria", {})
        if missing := [name for name in criteria if name not in self.scores]:
            raise Unusable(f"scores: there is none for {', '.join(missing)}")
        return {"scores": {name: self.scores[name] for name in criteria}}

    def __str__(self) -> str:
        return "\n".join(f"{name}: {reason}" for name, reason in self.reasons.items())


class PlannedTask(_Answer):
    id: _TaskId
    task: _Text
    needs: str
    dependencies: list[_TaskId] = []


class Plan(_Answer):
    tasks: list[PlannedTask]

    def facts(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        offered = list(dict.fromkeys(itertools.chain(*settings.get("capabilities", {}).values())))
        graph = {task.id: task.dependencies for task in self.tasks}
        if len(graph) < len(self.tasks):
            raise Unusable("two tasks have the same id")
        for task in self.tasks:
            if task.needs not in offered:
                known = ", ".join(offered)
                raise Unusable(f'the task "{task.id}" needs "{task.needs}", which nobody has (only: {known})')
            if unknown := [other for other in task.dependencies if other not in graph]:
                raise Unusable(f'the task "{task.id}" depends on "{unknown[0]}", and there is no such task')
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            raise Unusable(f"the dependencies form a cycle: {' -> '.join(error.args[1])}") from None
        return {"needs": {task.id: task.needs for task in self.tasks}}

    def __str__(self) -> str:
        return ""


SHAPES: dict[str, type[_Answer]] = {"critique": Critique, "review": Critique, "scores": Scores, "plan": Plan}


def read_answer(what: str, said: Any, settings: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Its value and its facts. `said` is an agent's text, or the list that a user's function gave."""
    if what in ("failures", "evidence") and isinstance(said, list):
        return said, {"count": len(said)}
    if not (isinstance(said, str) and said.strip()):
        raise Unusable("it is blank")
    if what not in SHAPES:
        return said, {}
    answer = parsed(SHAPES[what], said)
    return answer, answer.facts(settings)


def parsed(shape: type[_Answer], text: str) -> _Answer:
    """Of several that differ, none is chosen: one may be quoted from the work under review."""
    required = {name for name, field in shape.model_fields.items() if field.is_required()}
    found = list(_objects_in(text.rpartition("</think>")[2] if text.lstrip().startswith("<think>") else text))
    try:
        answers = [
            shape.model_validate(each)
            for each in [one for one in found if required & one.keys()] or found[:1]
        ]
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise Unusable("; ".join(itertools.islice(faults, _MOST_FAULTS_NAMED))) from None
    if not answers:
        raise Unusable("it holds no JSON object")
    if any(answer != answers[0] for answer in answers):
        raise Unusable("it holds several JSON answers that differ")
    return answers[0]


def _objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The outermost ones. What was inside a broken one is no answer of its own."""
    decoder, at = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats), 0
    for _ in range(_MOST_STARTS):
        if not (start := _OBJECT_START.search(text, at)):
            return
        try:
            found, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if re.match(r'\{\s*"(score|flaws|scores|reasons|tasks)"', text[start.start() :][:100]):
                raise Unusable(_BROKEN) from None
            at = max(error.pos, start.end())
        except Unusable:
            raise
        except (ValueError, RecursionError):
            raise Unusable(_BROKEN) from None
        else:
            yield found
    raise Unusable("it holds too many JSON objects")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second `flaws` would hide the first."""
    if len(fields := dict(pairs)) < len(pairs):
        raise Unusable("an object has the same key twice")
    return fields
