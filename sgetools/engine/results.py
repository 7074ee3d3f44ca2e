"""How a job ended."""

from __future__ import annotations

import enum
import signal
from dataclasses import dataclass
from datetime import datetime

from sgetools.engine.accounting import AccountingRecord

NO_STATUS = -1
"""The exit status of a task that has none. Unlike None, no caller can take it for success."""

_KILLED_BY_LIMIT, _KILLED = 37, 100
_REQUEUED = (24, 25)
_FAILURES = {
    8: "the prolog failed",
    10: "the parallel environment's start script failed",
    13: "the parallel environment's stop script failed",
    15: "the epilog failed",
    19: "its host or shepherd was lost",
    26: "its output file could not be opened",
    27: "the requested shell was not found",
    28: "its folder could not be entered",
    30: "it exited with 100, which puts a job in error",
}


class Outcome(str, enum.Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    """By a signal: a limit, a crash, or a qdel that was not seen."""
    DELETED = "deleted"
    ERROR = "error"
    """In state Eqw: the job stays listed until it is cleared or deleted."""
    UNKNOWN = "unknown"
    """Gone, and no accounting record appeared."""


@dataclass(frozen=True)
class TaskResult:
    task: int | None
    outcome: Outcome
    exit_status: int
    """The program's own, 128 + N after signal N, or -1 if it has none. 0 only on success."""
    reason: str = ""
    record: AccountingRecord | None = None


@dataclass(frozen=True)
class JobResult:
    """How a job ended. For an array, the properties describe the first task that failed."""

    id: int
    tasks: tuple[TaskResult, ...]

    @property
    def failures(self) -> tuple[TaskResult, ...]:
        return tuple(task for task in self.tasks if task.outcome is not Outcome.SUCCEEDED)

    @property
    def succeeded(self) -> bool:
        return not self.failures

    @property
    def outcome(self) -> Outcome:
        return self._telling.outcome

    @property
    def exit_status(self) -> int:
        return self._telling.exit_status

    @property
    def reason(self) -> str:
        return self._telling.reason

    @property
    def host(self) -> str | None:
        return record.host if (record := self._telling.record) else None

    @property
    def started(self) -> datetime | None:
        return record.started if (record := self._telling.record) else None

    @property
    def ended(self) -> datetime | None:
        return record.ended if (record := self._telling.record) else None

    @property
    def _telling(self) -> TaskResult:
        return (self.failures or self.tasks)[0]


def is_last_attempt(record: AccountingRecord) -> bool:
    """After any other failure the task may have been tried again."""
    return record.failed in (0, _KILLED_BY_LIMIT, _KILLED)


def judge(record: AccountingRecord, *, deleted: bool = False) -> TaskResult:
    """What the last record of a task that has left the queue means."""
    status, failed = record.exit_status, record.failed
    if failed == 0 and status == 0:
        return TaskResult(record.task, Outcome.SUCCEEDED, 0, "", record)
    if failed in _REQUEUED:
        reason = "was requeued, and left the queue before it ran again"
        return TaskResult(record.task, Outcome.DELETED, NO_STATUS, reason, record)
    if failed == _KILLED_BY_LIMIT:
        outcome, reason = Outcome.KILLED, "was killed at its time, CPU or memory limit"
    elif deleted and failed == _KILLED:
        outcome, reason = Outcome.DELETED, "was deleted while it ran"
    elif failed == _KILLED:
        outcome, reason = Outcome.KILLED, f"was killed by {_signal_name(status)}"
    elif failed:
        cause = _FAILURES.get(failed, "see sge_status(5)")
        outcome, reason = Outcome.FAILED, f"failed with Grid Engine's code {failed}: {cause}"
    else:
        outcome, reason = Outcome.FAILED, f"exited with status {status}"
    return TaskResult(record.task, outcome, status or NO_STATUS, reason, record)


def _signal_name(status: int) -> str:
    try:
        name = signal.Signals(status - 128).name
    except ValueError:
        return "a signal"
    return f"{name}, as by qdel or a limit" if name == "SIGKILL" else name
