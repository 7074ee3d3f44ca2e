"""What is known of one job between polls, and what follows from it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sgetools.core.errors import InputError
from sgetools.core.tasks import TaskRange
from sgetools.engine.accounting import AccountingRecord, Position
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow
from sgetools.engine.results import (
    NO_STATUS,
    JobResult,
    Outcome,
    TaskResult,
    is_last_attempt,
    judge,
)


@dataclass
class Watched:
    id: int
    owner: str
    tasks: TaskRange | None
    position: Position
    """Its accounting records come after this."""
    submitted: datetime | None = None
    """Records from before this belong to an older job with the same id."""
    known_since: float = field(default_factory=time.monotonic)
    records: dict[int | None, AccountingRecord] = field(default_factory=dict)
    retried: set[int | None] = field(default_factory=set)
    """Tasks whose latest record need not be their last."""
    started: set[int | None] = field(default_factory=set)
    in_error: set[int | None] = field(default_factory=set)
    deleted: bool = False
    deleted_unstarted: bool = False
    over_since: float | None = None
    """When it was first seen to be gone, or to have only tasks in error left."""
    result: JobResult | None = None

    @property
    def task_ids(self) -> Sequence[int | None]:
        return self.tasks.ids if self.tasks else [None]

    def is_own(self, record: AccountingRecord) -> bool:
        return not (record.submitted and self.submitted and record.submitted < self.submitted)

    def see_record(self, record: AccountingRecord) -> None:
        if record.pe_task or not self.is_own(record):
            return
        if record.task and not self.tasks and record.task > 1:
            raise InputError(
                f"job {self.id} was an array and has left the queue, so its range is not "
                f"known: give it, as in cell.job({self.id}, tasks=TaskRange(1, 10))"
            )
        task = record.task if self.tasks else None  # Some dialects number a plain job's task 1.
        self.records[task] = record
        (self.retried.discard if is_last_attempt(record) else self.retried.add)(task)

    def see_rows(self, rows: Sequence[JobRow]) -> None:
        self.deleted |= any(row.is_being_deleted for row in rows)
        self.started.update(task for row in rows if row.started for task in _tasks_of(row))
        if all(row.is_error for row in rows):
            self.in_error = {task for row in rows for task in _tasks_of(row)}
            self.over_since = self.over_since or time.monotonic()
        else:
            self.in_error, self.over_since = set(), None

    @property
    def is_recorded(self) -> bool:
        """Whether every task that is not in error has its last record."""
        finished = len(self.records) - len(self.retried | (self.in_error & self.records.keys()))
        return self.deleted_unstarted or finished + len(self.in_error) >= len(self.task_ids)

    @property
    def progress(self) -> int:
        """1 once every task has a record, and 2 once each has its last: then qstat has news."""
        return 2 if self.is_recorded else int(len(self.records) >= len(self.task_ids))

    def conclude(self, details: JobDetails | None, waited: float, conclusive: bool) -> JobResult:
        """`conclusive` says that a record would have appeared by now, had a task started."""
        errors = {task.number: task.errors for task in details.tasks} if details else {}
        silence = f"no accounting record appeared within {waited:.0f} s"

        def result(task: int | None) -> TaskResult:
            record = self.records.get(task)
            if task in self.in_error:
                reason = "; ".join(errors.get(task or 1, ())) or "qstat -j gives no reason"
                status = (record and record.exit_status) or NO_STATUS
                return TaskResult(task, Outcome.ERROR, status, f"is in error: {reason}", record)
            if self.deleted_unstarted or (not record and self.deleted):
                return TaskResult(task, Outcome.DELETED, NO_STATUS, "was deleted")
            if record:
                return judge(record, deleted=self.deleted)
            if conclusive and task not in self.started:
                reason = f"was deleted before it started ({silence})"
                return TaskResult(task, Outcome.DELETED, NO_STATUS, reason)
            reason = (
                f"has left the queue, but {silence}: it was deleted before it started, "
                "or this host cannot read the cell's accounting file"
            )
            return TaskResult(task, Outcome.UNKNOWN, NO_STATUS, reason)

        return JobResult(self.id, tuple(map(result, self.task_ids)))


def _tasks_of(row: JobRow) -> list[int | None]:
    return [task for tasks in row.tasks for task in tasks] or [None]
