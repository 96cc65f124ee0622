"""The structured answers of a pattern's participants, as the live run and the checker both read them."""

from __future__ import annotations

import graphlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

_KEY = re.compile(r'"([^"{}\n]*)"\s*:')
_OBJECT_START = re.compile(r"\{\s*" + _KEY.pattern)
_NOTHING_ELSE = re.compile(r"\s*(?:```\w*\s*)?\{(?:[^{}]|\{[^{}]*\})*\}\s*(?:```\s*)?")
_HEAD = 200  # of a broken object: enough to tell an answer from a scrap of code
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


def _alone(given: Any) -> Any:
    """Small models put it in a list."""
    return given[0] if isinstance(given, list) and len(given) == 1 else given


_Score = Annotated[float, BeforeValidator(_not_a_truth_value), Field(ge=0, le=1)]
_Text = Annotated[str, Field(pattern=r"\S")]
_TaskId = Annotated[str, Field(pattern=r"\S", max_length=100, coerce_numbers_to_str=True)]


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def facts(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What the log keeps in its chain. Raises `Unusable` if the answer does not suit this pattern."""
        return {}

    def cleaned(self, clean: Callable[[str], str]) -> _Answer:
        return self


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
    needs: Annotated[str, BeforeValidator(_alone)]
    dependencies: list[_TaskId] = []


class Plan(_Answer):
    tasks: list[PlannedTask]

    def cleaned(self, clean: Callable[[str], str]) -> Plan:
        ids = (
            {"id": clean(one.id), "dependencies": list(map(clean, one.dependencies))} for one in self.tasks
        )
        return Plan(tasks=[one.model_copy(update=new) for one, new in zip(self.tasks, ids, strict=True)])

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


def read_answer(
    what: str, said: Any, settings: Mapping[str, Any], asked: str = "", clean: Callable[[str], str] = str
) -> tuple[Any, dict[str, Any]]:
    """Its value and its facts. `said` is an agent's text, or the list that a user's function gave.

    `clean` is applied to the words that a model has chosen and that stay in the chain.
    """
    if what in ("failures", "evidence") and isinstance(said, list):
        return said, {"count": len(said)}
    if not (isinstance(said, str) and said.strip()):
        raise Unusable("it is blank")
    if what not in SHAPES:
        return said, {}
    answer = parsed(SHAPES[what], said, asked).cleaned(clean)
    return answer, answer.facts(settings)


def parsed(shape: type[_Answer], text: str, asked: str = "") -> _Answer:
    """JSON within prose may be a quotation: none is chosen of several, nor one from the question."""
    text = text.rpartition("</think>")[2] if text.lstrip().startswith("<think>") else text
    required = {name for name, field in shape.model_fields.items() if field.is_required()}
    found, broken = _objects_in(text, required)
    if broken and (broken[0] or not any(required <= one.keys() for one in found)):
        raise Unusable(broken[1])
    nearest = sorted(found, key=lambda one: len(required - one.keys()))[:1]
    complete = [one for one in found if required <= one.keys()]
    try:
        answers = list(map(shape.model_validate, complete or nearest))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise Unusable("; ".join(itertools.islice(faults, _MOST_FAULTS_NAMED))) from None
    if not answers:
        raise Unusable("it holds no JSON object")
    if any(answer != answers[0] for answer in answers):
        raise Unusable("it holds several JSON answers that differ")
    if not _NOTHING_ELSE.fullmatch(text) and complete[0] in _as_quoted(asked, required):
        raise Unusable("its JSON is quoted from the question: give your own, and no other words")
    return answers[0]


def _objects_in(text: str, required: set[str]) -> tuple[list[dict[str, Any]], tuple[bool, str] | None]:
    """The outermost ones. And the worst fault of any other, with whether that was meant as an answer."""
    decoder, at = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats), 0
    found: list[dict[str, Any]] = []
    faults: list[tuple[bool, str]] = []
    while start := _OBJECT_START.search(text, at):
        if len(found) + len(faults) == _MOST_STARTS:
            return found, (True, "it holds too many JSON objects")
        try:
            one, at = decoder.raw_decode(text, start.start())
            found.append(one)
        except (ValueError, RecursionError) as error:
            at = max(getattr(error, "pos", 0), start.end())
            head = text[start.end() : start.end() + _HEAD].partition("{")[0]
            keys = {start[1], *_KEY.findall(head)}
            is_meant = required <= keys or "flaws" in keys & required
            faults.append((is_meant, str(error) if isinstance(error, Unusable) else _BROKEN))
    return found, max(faults, key=lambda fault: fault[0], default=None)


def _as_quoted(text: str, required: set[str]) -> Iterator[Any]:
    """At any depth, and however Python or a string within JSON spells their quotation marks."""
    plain = re.sub(r"""\\*["']""", '"', text)
    for each in (text, plain):
        starts = (start for start in _OBJECT_START.finditer(each) if start[1] in required)
        for start in itertools.islice(starts, _MOST_STARTS):
            with suppress(ValueError, RecursionError):
                yield json.JSONDecoder(strict=False).raw_decode(each, start.start())[0]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A second `flaws` would hide the first."""
    if len(fields := dict(pairs)) < len(pairs):
        raise Unusable("an object has the same key twice")
    return fields
