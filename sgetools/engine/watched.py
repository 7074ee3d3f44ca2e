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
    REQUEUED,
    JobResult,
    Outcome,
    TaskResult,
    first_submission,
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
    earlier: list[AccountingRecord] = field(default_factory=list)
    """Those records. A requeue's may yet show that they are this job's after all."""
    known_since: float = field(default_factory=time.monotonic)
    records: dict[int | None, AccountingRecord] = field(default_factory=dict)
    retried: set[int | None] = field(default_factory=set)
    """Tasks whose latest record need not be their last."""
    started: set[int | None] = field(default_factory=set)
    in_error: set[int | None] = field(default_factory=set)
    held_back: set[int | None] = field(default_factory=set)
    """Tasks that cannot start, since those in error take all the places that -tc allows."""
    concurrency: int | None = None
    """Its -tc, or 0 for none, once that has been asked."""
    was_seen: bool = True
    """False if it had left the queue, or never existed, when it was picked up."""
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
        if record.pe_task:
            return
        if not self.submitted or (record.submitted and self.is_own(record)):
            self._take(record)
            return
        self.earlier.append(record)
        if record.failed in REQUEUED:
            self.submitted = first_submission(self.earlier, self.submitted)
        elif record.submitted:
            return
        earlier, self.earlier = self.earlier, []
        for each in earlier:
            (self._take if self.is_own(each) else self.earlier.append)(each)

    def _take(self, record: AccountingRecord) -> None:
        if record.task and not self.tasks and not self.was_seen and record.is_array_task:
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
        in_error = {task for row in rows if row.is_error for task in _tasks_of(row)}
        others = [row for row in rows if not row.is_error]
        is_stuck = 0 < (self.concurrency or 0) <= len(in_error) and all(
            r.is_pending for r in others
        )
        if others and not is_stuck:
            self.in_error, self.held_back, self.over_since = set(), set(), None
            return
        if in_error != self.in_error or self.over_since is None:
            self.over_since = time.monotonic()
        self.in_error = in_error
        self.held_back = {task for row in others for task in _tasks_of(row)}

    def see_qdel(self, answer: str) -> None:
        self.deleted = True
        self.deleted_unstarted = not self.tasks and "has deleted job" in answer

    def reopen(self) -> None:
        self.result, self.over_since, self.known_since = None, None, time.monotonic()

    @property
    def is_recorded(self) -> bool:
        """Whether every task that is not in error has its last record."""
        finished = len(self.records) - len(self.retried | (self.in_error & self.records.keys()))
        listed = len(self.in_error) + len(self.held_back)
        return self.deleted_unstarted or finished + listed >= len(self.task_ids)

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
            if task in self.held_back:
                reason = "cannot start while tasks in error take all the places that -tc allows"
                return TaskResult(task, Outcome.ERROR, NO_STATUS, reason)
            if self.deleted_unstarted or (not record and self.deleted):
                return TaskResult(task, Outcome.DELETED, NO_STATUS, "was deleted")
            if record:
                return judge(record, deleted=self.deleted)
            if conclusive and self.was_seen and task not in self.started:
                reason = f"was deleted before it started ({silence})"
                return TaskResult(task, Outcome.DELETED, NO_STATUS, reason)
            reason = (
                f"is not in the queue, and {silence}: it never started, "
                "or this host cannot read the cell's accounting file"
            )
            return TaskResult(task, Outcome.UNKNOWN, NO_STATUS, reason)

        return JobResult(self.id, tuple(map(result, self.task_ids)))


def _tasks_of(row: JobRow) -> list[int | None]:
    return [task for tasks in row.tasks for task in tasks] or [None]
