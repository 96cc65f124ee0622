"""`Run`: what `attach` returns."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from ..log.checker import verdict
from ..log.files import StrPath, checked_path, log_path, write_new
from ..log.report import Report
from ..log.sinks import FileSink
from ..protocol.errors import LamportError, LogError
from ..protocol.findings import Finding
from ..protocol.stamps import Stamp
from ..protocol.usage import Usage
from ..protocol.values import safe_name
from . import nearby, transport
from .approvals import PendingApproval
from .commands import obey
from .open_runs import OPEN_RUNS
from .recorder import Recorder
from .reply_chain import ReplyChain
from .stops import Stop
from .unanswered_tools import InterruptedCall
from .watcher import watch


class Adapters(Protocol):
    """What a run needs from the layer that knows which hosts there are."""

    hosts: dict[str, Any]  # also once it is closed

    def host(self, name: Any) -> Any:
        """That host's part in this run."""

    def attach(self, agent: object) -> str:
        """Gives the agent's log name, or says why it cannot be attached."""

    def release(self) -> None:
        """Restores every agent."""


def _is_a_failure(error: BaseException | None) -> bool:
    return bool(error.code) if isinstance(error, SystemExit) else error is not None


class Run:
    """One recording. It is live from `attach` until `close()`, the end of its `with` block, or exit.

    Wherever an agent is asked for, the object or its name in the log will do.
    """

    def __init__(self, recorder: Recorder, adapters: Adapters) -> None:
        self._recorder = recorder
        self._journal = recorder.journal
        self._adapters = adapters
        self._end_watch: Callable[[], None] = lambda: None
        # A live log in memory has nothing to seal or report at exit, and may be garbage before.
        if self.path or not recorder.outcomes.is_live:
            OPEN_RUNS[id(self)] = self
        nearby.attached_here(recorder)
        sink = self._journal.sink
        if isinstance(sink, FileSink) and sink.path and recorder.outcomes.may_go_live:
            self._end_watch = watch(sink.path, sink.status(), partial(obey, recorder, self._stop))

    def __repr__(self) -> str:
        state = "closed" if self._journal.closed else "open"
        return f"<Run {self._journal.source}: {state}, {self._journal.count} records>"

    @property
    def path(self) -> Path | None:
        """The log file, or None if the log is in memory."""
        return self._journal.sink.path

    @property
    def checkpoint(self) -> str:
        """Pins the log so far. Take it after `close()`, and keep it where the log's holder cannot write."""
        with self._journal as journal, journal.lock:
            return str(self._journal.checkpoint)

    @property
    def findings(self) -> list[Finding]:
        """What the rules have found so far. A send counts as undelivered once the run is closed."""
        with self._journal as journal, journal.lock:
            return list(self._journal.findings)

    @property
    def usage(self) -> Usage:
        """The tokens and cost of the whole log, earlier processes included."""
        with self._journal as journal, journal.lock:
            return journal.rules.spending.usage()

    def clock(self, agent: Any) -> int:
        """The agent's Lamport clock, which is 0 before its first event."""
        with self._journal as journal, journal.lock:
            roster = self._recorder.roster
            name = roster.resolve(safe_name(agent)) if isinstance(agent, str) else roster.find(agent)
            if name is None and not isinstance(getattr(agent, "name", None), str):
                raise LamportError(f"expected an agent or its name, not {type(agent).__name__}")
            return self._journal.rules.clocks.get(name or "", 0)

    def note(self, agent: Any, label: str, data: Any = None) -> int:
        """Logs a local event of the agent's, and returns its clock."""
        if not isinstance(label, str):
            raise LamportError(f"a note's label must be a str, not {type(label).__name__}")
        self._await_turn(agent)
        with self._journal as journal, journal.lock:
            name = self._name(agent)
            fields = {} if data is None else {"body": journal.store_body({"content": data})}
            record = journal.draft_tick(
                "local",
                name,
                journal.place().chat_id,
                {"label": journal.masks.without_secrets(safe_name(label)), **fields},
            )
            return int(journal.append(record)["clock"])

    def send(self, sender: Any, recipient: Any, content: Any) -> Stamp:
        """Logs a send on your own transport. Carry the stamp beside the content."""
        self._await_turn(sender)
        with self._journal as journal, journal.lock:
            return transport.send(self._recorder, self._name(sender), self._name(recipient), content)

    def receive(
        self, recipient: Any, stamp: Stamp | dict[str, Any] | str | bytes, content: Any
    ) -> int | None:
        """Validates and logs a receive. Returns the new clock, or None for a retransmission: drop that."""
        self._await_turn(recipient)
        with self._journal as journal, journal.lock:
            return transport.receive(self._recorder, self._name(recipient), stamp, content)

    def stop(self, reason: str = "", by: Any = None, *, cancel: bool = False) -> None:
        """From now on no model call, tool, code or prompt starts. Safe in any thread, tool or signal handler.

        `by` is any agent, attached or not, or a name. The first stop holds until `clear_stop()`.
        With `cancel`, streams and async calls that are under way are cut short too.
        """
        if not isinstance(reason, str):
            raise LamportError(f"a stop's reason must be a str, not {type(reason).__name__}")

        self._journal.when_idle(lambda: self._stop(reason, by, cancel))

    def _stop(self, reason: str, by: Any, cancel: bool, account: str = "") -> None:
        recorder, name = self._recorder, None
        is_due = (
            not (self._journal.closed or recorder.stop_signal.is_logged)
            and recorder.outcomes.obeys_stop_call()
        )
        try:
            name = recorder.roster.mention(by) if is_due and by is not None else None
        finally:  # whatever is wrong with `by`, the run stops
            if is_due:
                recorder.stop_signal.stop(Stop(reason, name), account=account)
                recorder.renew_wrappers()
            if cancel and self.stopped and self._journal.usable and recorder.outcomes.is_live:
                recorder.calls.cut_short()

    @property
    def stopped(self) -> Stop | None:
        """The stop in force, with its `reason` and who it is `by`, or None."""
        return self._recorder.stop_signal.current

    def clear_stop(self) -> None:
        """Ends a stop, if there is one: chats can go on, and limits of the run's scope count afresh."""
        with self._journal as journal, journal.lock:
            self._recorder.stop_signal.clear()

    @property
    def pending_approvals(self) -> list[PendingApproval]:
        """The guarded calls that wait for a decision, and those that a resumed log left waiting."""
        with self._journal as journal, journal.lock:
            return self._recorder.approvals.pending()

    def approve(self, id: str, *, by: str) -> None:
        """Lets that one call run. Safe in any thread or task. `by` is a claim, and is not authenticated."""
        with self._journal as journal, journal.lock:
            self._recorder.approvals.decide(id, True, by)

    def deny(self, id: str, *, by: str, reason: str = "") -> None:
        """The call gets the denial and its reason as its result, and the chat goes on."""
        with self._journal as journal, journal.lock:
            self._recorder.approvals.decide(id, False, by, reason)

    def reply_chain(self, agent: Any) -> ReplyChain:
        """The agent's reply functions in order, with how often each was asked and answered in this run."""
        with self._journal as journal, journal.lock:
            name = agent if isinstance(agent, str) else self._recorder.roster.find(agent)
            chains = [host.reply_chain(name) for host in self._adapters.hosts.values()]
        chain: ReplyChain | None = next((chain for chain in chains if chain is not None), None)
        if chain is None:
            raise LamportError(
                f"{getattr(agent, 'name', agent)!r} is not a ConversableAgent attached to this run"
            )
        return chain

    @property
    def interrupted_calls(self) -> list[InterruptedCall]:
        """The tools that a resumed log shows as started and never finished. None is run again unasked."""
        resumption = self._recorder.resumption
        return resumption.tools.interrupted if resumption else []

    def allow_rerun(self, call: InterruptedCall) -> None:
        """Lets one of `interrupted_calls` run again, once you know that it had no effect."""
        if not self._recorder.resumption or call not in self.interrupted_calls:
            raise LamportError("allow_rerun takes one of `run.interrupted_calls`")
        self._recorder.resumption.tools.forget(call)

    def check(self) -> Report:
        """Checks the log as stored. An open run needs no seal."""
        with self._journal as journal, journal.lock:
            lines, count, still_open = journal.sink.contents(), journal.count, not journal.closed
        return verdict(
            [journal.verify(lines, count)],
            strict=False,
            allow_unclosed=still_open,
            writer_is_alive=still_open,
        )

    def export(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Writes the log so far to a new file. A copy of an open run gets a seal of its own."""
        target = log_path(checked_path(path, "path"), self._recorder.run_id)
        with self._journal as journal, journal.lock:
            seal = []
            if journal.usable:
                self._recorder.settle()
                seal.append(journal.snapshot_seal())
            lines = journal.sink.contents()
        if self.path and target.resolve() == self.path.resolve():
            raise LamportError(f"{target} is this run's own log: export to another file")
        write_new(target, itertools.chain(lines, seal), overwrite=overwrite)
        return target

    def close(self) -> None:
        """Seals the log and restores the agents. Closing twice does no harm.

        A replay raises `ReplayDivergence` here if it has diverged, or if its recording holds more.
        """
        self._end(_is_a_failure(sys.exc_info()[1]))  # as in a `finally`

    def _end(self, has_failed: bool) -> None:
        if divergence := self._close(interrupted=False, has_failed=has_failed):
            raise divergence

    def _close(self, interrupted: bool, has_failed: bool = True) -> Exception | None:
        try:
            return self._seal_and_release(interrupted, has_failed)
        except KeyboardInterrupt:  # each step may be repeated
            self._seal_and_release(True, True)
            raise
        finally:
            for close in list(
                self._recorder.on_close.values()
            ):  # without the journal's lock, which comes second
                close()

    def _seal_and_release(self, interrupted: bool, has_failed: bool) -> Exception | None:
        with self._journal as journal, journal.lock:
            if journal.closed:
                self._abandon()
                return None
            try:
                divergence = self._recorder.outcomes.end(interrupted)
                if not (journal.failure or journal.rules.is_sealed):
                    completed = self._recorder.has_completed and not has_failed
                    self._recorder.calls.give_up()
                    self._recorder.settle()
                    journal.seal(completed)
                    journal.report(journal.rules.deliveries.undelivered())
            except Exception:
                self._abandon()
                raise
            self._abandon()
        self._recorder.stop_signal.warn_of_unknown_names()
        return divergence

    def _leave_to_parent(self) -> None:
        """In a forked child. A replay's taps stay on, so that the child fails rather than goes live."""
        if self._recorder.outcomes.is_live:
            self._abandon()
            return
        del OPEN_RUNS[id(self)]
        self._journal.sink.close()
        self._journal.failure = LogError("a forked process is neither recorded nor replayed")

    def _abandon(self) -> None:
        OPEN_RUNS.pop(id(self), None)
        self._end_watch()
        self._end_watch = lambda: None  # it holds this run
        nearby.closed(self._recorder)
        self._recorder.stop_signal.cancel_timer()
        self._journal.close()
        self._recorder.approvals.wake_the_ended()
        self._adapters.release()

    def _await_turn(self, agent: object) -> None:
        self._recorder.outcomes.wait(agent if isinstance(agent, str) else self._recorder.roster.find(agent))

    def _name(self, agent: object) -> str:
        self._journal.require_open()
        return (
            self._recorder.roster.enrol_name(agent)
            if isinstance(agent, str)
            else self._adapters.attach(agent)
        )

    def __enter__(self) -> Run:
        nearby.entered_here(self._recorder)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        divergence = self._close(interrupted=error is not None, has_failed=_is_a_failure(error))
        # Whatever else was raised after a swallowed divergence is only its consequence.
        if divergence and divergence is not error and isinstance(error, Exception | None):
            raise divergence
        # The host or a tool may have swallowed it, and a log with a hole must not pass for whole.
        if error is None and self._journal.failure:
            raise self._journal.failure

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)
