"""How a job ended."""

from __future__ import annotations

import enum
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sgetools.engine.accounting import AccountingRecord

NO_STATUS = -1
"""The exit status of a task that has none. Unlike None, no caller can take it for success."""

KILLED_BY_LIMIT, KILLED = 37, 100
REQUEUED = (24, 25)
"""Values of a record's `failed`."""

_RENEWAL_DELAY = timedelta(days=1)  # The qmaster may have been down when an attempt ended.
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
    return record.failed in (0, KILLED_BY_LIMIT, KILLED)


def is_at_limit(record: AccountingRecord) -> bool:
    """Whether Grid Engine says that it enforced a hard limit."""
    return record.failed == KILLED_BY_LIMIT


def first_submission(records: Sequence[AccountingRecord], submitted: datetime) -> datetime:
    """When a job was first submitted, given the time that it has now.

    A requeue of any task renews that time, but leaves a record that ends then and has the old
    time or, if its host was lost, none.
    """
    is_broken = False
    for record in reversed(records):
        if not record.submitted:
            is_broken |= record.failed in REQUEUED
        elif record.submitted < submitted and not record.pe_task:
            is_near = not record.ended or record.ended + _RENEWAL_DELAY >= submitted
            if is_broken or (record.failed in REQUEUED and is_near):
                submitted, is_broken = record.submitted, False
    return submitted


def of_latest_job(records: Sequence[AccountingRecord]) -> list[AccountingRecord]:
    """Of one id's records, those of the last job to have had it, less a PE's remote tasks."""
    own: list[AccountingRecord] = []
    ended: set[int | None] = set()
    for record in (record for record in records if not record.pe_task):
        if record.task in ended or (own and record.owner != own[-1].owner):
            own, ended = [], set()
        own.append(record)
        if is_last_attempt(record):
            ended.add(record.task)
    if times := [record.submitted for record in own if record.submitted]:
        first = first_submission(own, max(times))
        return [record for record in own if (record.submitted or first) >= first]
    return own


def judge(record: AccountingRecord, *, deleted: bool = False) -> TaskResult:
    """What the last record of a task that has left the queue means."""
    status, failed = record.exit_status, record.failed
    if failed == 0 and status == 0:
        return TaskResult(record.task, Outcome.SUCCEEDED, 0, "", record)
    if failed in REQUEUED:
        reason = "was requeued, and left the queue before it ran again"
        return TaskResult(record.task, Outcome.DELETED, NO_STATUS, reason, record)
    if failed == KILLED_BY_LIMIT:
        outcome, reason = Outcome.KILLED, "was killed at its time, CPU or memory limit"
    elif deleted and failed == KILLED:
        outcome, reason = Outcome.DELETED, "was deleted while it ran"
    elif failed == KILLED:
        name = signal_name(status) or "a signal"
        hint = ", as by qdel or a limit" if name == "SIGKILL" else ""
        outcome, reason = Outcome.KILLED, f"was killed by {name}{hint}"
    elif failed:
        cause = _FAILURES.get(failed, "see sge_status(5)")
        outcome, reason = Outcome.FAILED, f"failed with Grid Engine's code {failed}: {cause}"
    else:
        outcome, reason = Outcome.FAILED, f"exited with status {status}"
    return TaskResult(record.task, outcome, status or NO_STATUS, reason, record)


def signal_name(status: int) -> str:
    """Of the signal that gives this exit status; empty if none does."""
    return next((each.name for each in signal.Signals if each + 128 == status), "")
