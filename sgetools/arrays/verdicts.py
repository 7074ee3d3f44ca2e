"""Deciding each row's state, from the journal and from what became of its task."""

from __future__ import annotations

import signal
from collections.abc import Callable, Mapping
from functools import cache

from sgetools.arrays.folder import Attempt
from sgetools.arrays.journal import FAILED, STARTED, SUCCEEDED, UNSTARTED, Journal
from sgetools.arrays.queue_view import Tasks
from sgetools.arrays.status import Cause, Failure, exit_failure
from sgetools.engine.accounting import AccountingRecord
from sgetools.engine.results import judge

_KILL, _SOFT_LIMIT = 128 + signal.SIGKILL, 128 + signal.SIGUSR1
_HOST_LOST = (19, 21, 22)
_AT_LIMIT, _SIGNALLED = 37, 100

_DELETED = Failure(Cause.DELETED, "was deleted")
_TIMED_OUT = Failure(Cause.TIME_LIMIT, "reached its time limit")
_UNEXPLAINED = Failure(Cause.KILLED, "was deleted, or killed at a limit or with its host")
_UNSUBMITTED = Failure(Cause.KILLED, "was not submitted: the submission was interrupted")

Records = Callable[[], Mapping[int, AccountingRecord]]


class Verdicts:
    """Starts from the journal's word, which `settle` corrects for one attempt at a time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.states = bytearray(journal.marks)
        self.failures: list[Failure | None] = [None] * len(self.states)
        index = -1
        while (index := self.states.find(FAILED, index + 1)) >= 0:
            is_memory = index in journal.out_of_memory
            self.failures[index] = exit_failure(journal.exit_statuses[index], is_memory)

    def settle(self, attempt: Attempt, tasks: Tasks, records: Records) -> None:
        """`tasks` must be older than the journal. `records` is asked only for a cause."""
        if tasks.is_hidden:
            return
        journal, number = self._journal, attempt.number
        marks, owners = journal.marks, journal.attempts
        is_cancelled = attempt.cancel_mark.exists()
        for task, indexes in attempt.groups():
            listed = tasks.rows.get(task)
            is_alive = listed and task not in tasks.errors and task not in tasks.lost
            if listed and is_alive and "R" not in listed.state:
                continue
            rows = [i for i in indexes if marks[i] != SUCCEEDED and owners[i] == number]
            if not rows:
                continue
            if listed and is_alive:  # Requeued: whatever has not succeeded runs again.
                host = (listed.host or "").partition(".")[0]
                for index in rows:
                    if (journal.hosts[index] or "").partition(".")[0] != host:
                        self.states[index], self.failures[index] = UNSTARTED, None
                continue

            is_late = (number, task) in journal.out_of_time
            failure = None
            if task in tasks.errors:
                failure = Failure(Cause.EQW, f"is in Eqw: {tasks.errors[task]}")
            elif listed:
                failure = Failure(Cause.HOST_LOST, f"was lost with its host {listed.host}")
            elif is_late:
                failure = _TIMED_OUT
            for index in rows:
                if marks[index] == FAILED:
                    # The script may live just long enough to see its row killed.
                    if is_late and journal.exit_statuses[index] in (_KILL, _SOFT_LIMIT):
                        self.failures[index] = _TIMED_OUT
                    continue
                if failure is None:
                    has_begun = any(marks[i] != UNSTARTED for i in indexes)
                    failure = _explain(attempt, records().get(task), has_begun)
                    if failure is _UNEXPLAINED and is_cancelled:
                        failure = _DELETED
                self.states[index] = FAILED
                is_own = marks[index] == STARTED or failure.cause is Cause.EQW or not attempt.job
                self.failures[index] = failure if is_own else _before_start(failure)


def _explain(attempt: Attempt, record: AccountingRecord | None, has_begun: bool) -> Failure:
    """Why a task left the queue with rows unfinished."""
    if record is None:
        return _UNEXPLAINED if has_begun else _DELETED if attempt.job else _UNSUBMITTED
    if record.failed in _HOST_LOST:
        return Failure(Cause.HOST_LOST, f"was lost with its host {record.host}")
    if record.failed == _AT_LIMIT:
        return Failure(Cause.MEMORY_LIMIT, "reached its memory limit, or another of its limits")
    if record.failed == _SIGNALLED and record.exit_status == _KILL:
        return _DELETED
    return Failure(Cause.KILLED, f"was in a task that {judge(record).reason or 'left no result'}")


@cache
def _before_start(failure: Failure) -> Failure:
    return Failure(failure.cause, f"did not start: its task {failure.reason}")
