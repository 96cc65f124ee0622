"""What the participants are asked. Each prompt can be replaced, by its name.

Users' recordings hold these words, and would diverge from others: a default can never be reworded.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ..protocol.errors import LamportError
from ..protocol.records.base import listed

# No format is valid JSON as it stands, or a model that repeats it would be taken to have answered.
_ONLY_JSON = "Answer with one JSON object and nothing else, in this form:\n"
CRITIQUE_FORMAT = (
    _ONLY_JSON + '{"score": <number from 0 to 1>, "flaws": [{"severity": <"critical", "major" or "minor">, '
    '"issue": <what is wrong>, "evidence": <where it shows>}]}\n'
    "A score of 1 means that nothing needs to change. A flaw is critical if the work cannot be used with it. "
    "If you find no flaw, give an empty list."
)
PLAN_FORMAT = (
    _ONLY_JSON + '{"tasks": [{"id": "a", "task": <what to do first>, "needs": <one capability>, '
    '"dependencies": []}, {"id": "b", "task": <what to do with the result of a>, "needs": <one capability>, '
    '"dependencies": ["a"]}]}\n'
    "Give as many tasks as it takes. Dependencies are the ids of other tasks whose results a task needs. "
    "If the task is not worth splitting, give an empty list of tasks."
)

_RETRY = "{prompt}\n\nYour last answer was:\n{answer}\n\nIt cannot be used: {error}. Answer again.\n{format}"
_DEFAULTS = {
    "reflect": {
        "draft": "{task}\n\nAnswer with the finished work only.",
        "critique": "Find the flaws in a draft for this task.\n\nTask:\n{task}\n\nDraft:\n{draft}\n\n"
        "{evidence}{format}",
        "revise": "{task}\n\nYour last draft:\n{draft}\n\n{feedback}\n\n"
        "Answer with the whole revised work only.",
    },
    "review": {"review": "Review this work, and find its flaws.\n\nWork:\n{artifact}\n\n{format}"},
    "delegate": {
        "plan": "Split this task among your workers. Each sees only the text of its own task and the results "
        "of its dependencies, so put all that it needs in that text.\n\nTask:\n{task}\n\n"
        "The workers' capabilities: {capabilities}\n\n{format}",
        "work": "{task}{inputs}",
        "integrate": "{task}\n\nYou gave parts of this to your workers.\n\n{results}\n\n"
        "Now give the final answer. If a part is missing, say so.",
        "alone": "{task}",
    },
    "market": {
        "propose": "Propose your best approach to this task. It is judged on {criteria}.\n\nTask:\n{task}",
        "score": "Score one proposal for this task.\n\nTask:\n{task}\n\nProposal:\n{proposal}\n\n{format}",
        "merge": "These proposals for a task scored about the same. Merge them into one that keeps the best "
        "of each, and answer with that only.\n\nTask:\n{task}\n\n{proposals}",
    },
}
_OPTIONAL = {"format", "criteria", "capabilities", "answer"}  # a prompt may say these in its own words
_WITH_MORE_THAN_THE_TASK = ("critique", "revise", "integrate", "score", "merge")
_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")


def scores_format(criteria: list[str]) -> str:
    def each(what: str) -> str:
        return ", ".join(f'"{name}": <{what}>' for name in criteria)

    form = f'{{"scores": {{{each("number from 0 to 1")}}}, "reasons": {{{each("why")}}}}}'
    return f"{_ONLY_JSON}{form}\nHigher is always better: a low cost or a low risk gets a high score."


class Prompts:
    def __init__(self, pattern: str, replaced: Mapping[str, str] | None, unused: Iterable[str]) -> None:
        defaults = _DEFAULTS[pattern] | {"retry": _RETRY}
        if not isinstance(replaced, Mapping | None):
            raise LamportError(f"`prompts` must be a dict of texts, by these names: {listed(defaults)}")
        self.replaced = dict(replaced or {})
        for name, text in self.replaced.items():
            if name not in defaults:
                raise LamportError(f"{pattern} has no prompt {name!r}: choose from {listed(defaults)}")
            if not (isinstance(text, str) and text.strip()):
                raise LamportError(f"the prompt {name!r} must be a text")
            known = _PLACEHOLDER.findall(defaults[name])
            if unknown := [word for word in _PLACEHOLDER.findall(text) if word not in known]:
                places = listed(f"{{{word}}}" for word in known)
                raise LamportError(
                    f"the prompt {name!r} has no place for {{{unknown[0]}}}, only for {places}"
                )
            optional = _OPTIONAL | {*unused} | ({"task"} if name in _WITH_MORE_THAN_THE_TASK else set())
            if missing := [word for word in known if word not in optional and f"{{{word}}}" not in text]:
                raise LamportError(f"the prompt {name!r} needs the place {{{missing[0]}}}")
        self._texts = defaults | self.replaced

    def fill(self, name: str, **values: Any) -> str:
        """In one pass, so that braces in a value, or in an example of JSON, stay as they are."""
        return _PLACEHOLDER.sub(lambda place: str(values[place[1]]), self._texts[name]).rstrip()
