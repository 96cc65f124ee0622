"""Which calls need a person's approval, those that wait for one, and the decisions."""

from __future__ import annotations

import copy
import re
import warnings
from collections.abc import Callable, Container
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ..protocol.errors import LamportError
from ..protocol.messages import canonical_arguments, parsed_arguments
from ..protocol.records.approvals import CODE
from ..protocol.records.base import Record
from ..protocol.rules.approvals import Request, matches
from ..protocol.rules.sessions import fits
from ..protocol.stamps import message_id
from ..protocol.values import encode, safe_name
from .journal import CURRENT, Journal
from .listener import TELLING
from .outcomes import OutcomeSource

CALLBACK, CONSOLE = "(callback)", "(console)"  # whom their decisions are by


@dataclass(frozen=True)
class PendingApproval:
    """A call that has not run. `agent` is the log name of the one that would run it."""

    id: str
    tool: str
    arguments: Any
    agent: str


def is_guarded(approve: Any, agent: str, tool: str, arguments: Any) -> bool:
    if not callable(approve):
        return matches(tool, approve or ())
    try:
        return bool(approve(PendingApproval("", tool, parsed_arguments(copy.deepcopy(arguments)), agent)))
    except Exception as error:
        text = f"`approve` raised {error!r}, so this call of {tool} waits for approval"
        warnings.warn(text, RuntimeWarning, stacklevel=2)
        return True


def misspelling_of(tool: str, approve: Any) -> str | None:
    """A name among these that would match, but for its case, its separators or a plural."""

    def plainly(name: str) -> str:
        return re.sub(r"[-_. ]|s$", "", name.casefold())

    for name in () if callable(approve) else approve or ():
        if plainly(name) == plainly(tool) or matches(tool.casefold(), [name.casefold()]):
            return str(name)
    return None


class Approvals:
    """The rules keep the requests. Callers hold the journal's lock."""

    def __init__(
        self, journal: Journal, outcomes: OutcomeSource, logged_body: Callable[[int], Record]
    ) -> None:
        self._journal, self._outcomes, self._logged_body = journal, outcomes, logged_body
        self._texts: dict[str, Any] = {}  # the arguments of each request, before any redaction
        self._reasons: dict[str, str] = {}
        self.waits: dict[str, Future[None]] = {}

    @property
    def open(self) -> dict[str, Request]:
        return self._journal.rules.approvals.open

    def pending(self) -> list[PendingApproval]:
        return [self.shown(key) for key, request in self.open.items() if not request.decision]

    def shown(self, key: str) -> PendingApproval:
        record = self.open[key].record
        arguments = parsed_arguments(copy.deepcopy(self._arguments(key)))
        if record["tool"] == CODE and isinstance(arguments, list):  # a log has each pair as a list
            arguments = [tuple(one) if isinstance(one, list) else one for one in arguments]
        return PendingApproval(key, record["tool"], arguments, record["agent"])

    def _arguments(self, key: str) -> Any:
        if key not in self._texts:
            self._texts[key] = self._logged_body(self.open[key].record["body"]).get("content")
        return self._texts[key]

    def left_waiting(self, agent: str, chat_id: str | None, tool: str, arguments: Any) -> str | None:
        """The ID of a request for this very call, which nobody is waiting on any more."""
        session = self._journal.rules.approvals.sessions.of(chat_id)
        for key, request in self.open.items():
            is_like = (request.record["agent"], request.record["tool"]) == (agent, tool)
            is_like = is_like and key not in self.waits and fits(request.session, session)
            if is_like and canonical_arguments(self._arguments(key)) == canonical_arguments(arguments):
                return key
        return None

    def request(
        self, agent: str, chat_id: str | None, tool: str, arguments: Any, call_id: str | None
    ) -> Record:
        journal, fields = (
            self._journal,
            {"agent": agent, "tool": tool} | ({"call_id": call_id} if call_id else {}),
        )
        if key := self.left_waiting(agent, chat_id, tool, arguments):
            body = self.open[key].record["body"]
        else:
            key = message_id(journal.rules.deliveries.run_id, journal.count + 1)
            body = journal.store_body({"content": arguments})
        self._texts = {each: text for each, text in self._texts.items() if each in self.open} | {
            key: arguments
        }
        record = journal.draft_in(chat_id, "approval_request", {**fields, "approval_id": key, "body": body})
        if encode(arguments, journal.masks.cleaner()) != encode(arguments):
            record["masked"] = True
        return journal.append(record)

    def is_left_unanswered(self, call_ids: Container[str]) -> bool:
        """Whether one of these calls was held, and neither runs nor waits."""
        waiting = [self.open[key].call for key in self.waits if key in self.open]
        calls = self._journal.rules.tool_calls.all_open()
        return any(call.is_held and call.key.id in call_ids and call not in waiting for call in calls)

    def decide(self, key: object, approved: bool, by: object, reason: object = "", account: str = "") -> None:
        """For the program's own call."""
        if not isinstance(reason, str):
            raise LamportError(f"a denial's reason must be a str, not {type(reason).__name__}")
        self._require_a_person(by)
        if not isinstance(key, str):
            raise LamportError(
                f"expected the `id` of one of run.pending_approvals, not a {type(key).__name__}"
            )
        self._journal.require_open()
        if not self._outcomes.may_go_live:  # a replay serves the recorded decisions
            return
        if (request := self.open.get(key)) is None:
            is_stopped = self._journal.rules.is_stopped
            why = "the run was stopped" if is_stopped else "it was decided or has lapsed, or is another run's"
            raise LamportError(f"no call waits for the approval {key!r}: {why}. This decision has no effect")
        if request.decision:
            raise LamportError(
                f"{key!r} has been {'approved' if request.decision['approved'] else 'denied'} already"
            )
        self.log_decision(key, approved, self._journal.masks.without_secrets(safe_name(by)), reason, account)

    def _require_a_person(self, by: object) -> None:
        if not isinstance(by, str) or by.strip() in ("", CALLBACK, CONSOLE):
            raise LamportError("`by` must be the name of the person who decides")
        if self._journal.rules.approvals.is_an_agent(safe_name(by)):
            raise LamportError(f'"{by}" is an agent of this run, and no agent may decide on an approval')
        scope = CURRENT.get()
        if (
            scope
            and scope is not TELLING.get()
            and not scope.journal.closed
            and (scope.turns() or scope.is_in_call)
        ):
            raise LamportError("an approval cannot be decided from within an agent's turn or tool")

    def log_decision(self, key: str, approved: bool, by: str | None, reason: str, account: str = "") -> None:
        journal, request = self._journal, self.open[key].record
        fields = {
            "agent": request["agent"],
            "approval_id": key,
            "tool": request["tool"],
            "approved": approved,
        }
        fields |= {key: name for key, name in (("by", by), ("account", account)) if name}
        fields |= {"body": journal.store_body({"content": reason})} if reason else {}
        record = journal.draft_in(request.get("chat_id"), "approval_decision", fields)
        record.pop("within", None)  # it comes from outside, in whatever thread it is logged
        self._reasons[key] = reason
        journal.append(record)
        self.wake(key)

    def denial(self, decision: Record) -> str:
        """What the model is told."""
        reason = self._reasons.pop(decision["approval_id"], None)
        if reason is None and "body" in decision:
            reason = self._logged_body(decision["body"]).get("content")
        by = f" by {decision['by']}" if "by" in decision else ""
        text = f"Denied{by}, and not run{f': {reason}' if reason else '.'}"
        return text.encode(errors="replace").decode()  # no SDK can send a stray byte from a terminal

    def wake(self, key: str) -> None:
        if (wait := self.waits.get(key)) and not wait.done():
            wait.set_result(None)

    def wake_the_ended(self) -> None:
        """Those whose chat or run is over."""
        for key in list(self.waits):
            if self._journal.closed or key not in self.open or self.open[key].left_at:
                self.wake(key)
