"""Waiting for jobs without loading the qmaster.

The accounting file is watched closely, since that costs the qmaster nothing. qstat is asked ever
more rarely, once for all jobs and threads, and early only when the records say that all is over.
"""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from sgetools.core import errors
from sgetools.core.units import parse_duration
from sgetools.engine.accounting import AccountingFile
from sgetools.engine.field_values import split_assignments
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qconf import Qconf
from sgetools.engine.qstat import job_details, list_jobs
from sgetools.engine.runner import Runner
from sgetools.engine.watched import Watched

log = logging.getLogger(__name__)

TICK = 0.1
LONGEST_POLL_INTERVAL = 30.0
LONGEST_OUTAGE = 300.0


class Watcher:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.accounting = AccountingFile(runner.location.common)
        self._lock = threading.RLock()
        self._owners: set[str] = set()
        self._rows: dict[int, list[JobRow]] = {}
        self._polled = -math.inf

    def rows(self, jobs: Sequence[Watched], max_age: float) -> dict[int, list[JobRow]]:
        """qstat's rows by job id, from a poll that began after these jobs last changed."""
        with self._lock:
            now = time.monotonic()
            oldest_usable = max(now - max_age, *(job.known_since for job in jobs))
            owners = self._owners | {job.owner for job in jobs}
            if self._polled < oldest_usable or owners != self._owners:
                rows = defaultdict(list)
                for row in list_jobs(self._runner, sorted(owners)):
                    rows[row.id].append(row)
                self._rows, self._polled, self._owners = dict(rows), now, owners
            return self._rows

    def wait(self, jobs: Sequence[Watched], timeout: float | None, grace: float | None) -> None:
        """Return once every job has its `result`."""
        began = time.monotonic()
        retry_at = news_at = began
        last_progress, failing_since = 0, None
        while open_jobs := [job for job in jobs if job.result is None]:
            now = time.monotonic()
            with self._lock:
                self._read_records(open_jobs)
            progress = min(job.progress for job in open_jobs)
            if progress != last_progress:
                last_progress, news_at = progress, now
            max_age = max(0.2 if progress else 1.0, (now - news_at) / 2)
            if now >= retry_at:
                try:
                    self._settle(open_jobs, min(max_age, LONGEST_POLL_INTERVAL), grace)
                    failing_since = None
                except (errors.QmasterUnreachableError, errors.ParseError) as error:
                    # A failed poll says nothing about the jobs, and a restart is soon over.
                    if failing_since is None:
                        failing_since = now
                        log.warning("%s\nStill waiting; trying for %g s.", error, LONGEST_OUTAGE)
                    if now - failing_since > LONGEST_OUTAGE or _is_past(began, timeout):
                        raise
                    retry_at = time.monotonic() + min(10.0, 1 + (now - failing_since) / 2)
            if unfinished := [job.id for job in open_jobs if job.result is None]:
                if failing_since is None and _is_past(began, timeout):
                    raise errors.WaitTimeoutError(
                        f"job {unfinished[0]} has not ended after {timeout:g} s, and goes on"
                    )
                time.sleep(TICK)

    def _read_records(self, jobs: Sequence[Watched]) -> None:
        # The earliest position in each file covers every job that starts in it.
        by_file = defaultdict(list)
        for job in jobs:
            by_file[job.position.inode].append(job)
        for group in by_file.values():
            start = min(job.position for job in group)
            records, end = self.accounting.read({job.id for job in group}, start)
            by_id = defaultdict(list)
            for record in records:
                by_id[record.job_id].append(record)
            for job in group:
                for record in by_id.get(job.id, ()):
                    job.see_record(record)
                job.position = end

    def _settle(self, jobs: Sequence[Watched], max_age: float, grace: float | None) -> None:
        with self._lock:
            rows = self.rows(jobs, max_age)
            for job in jobs:
                its_rows = rows.get(job.id, ())
                if job.tasks and job.concurrency is None and any(r.is_error for r in its_rows):
                    details = job_details(self._runner, job.id)
                    job.concurrency = details.concurrency if details else 0
                job.see_rows(its_rows)
                if job.over_since is not None:
                    self._conclude(job, time.monotonic() - job.over_since, grace)

    def _conclude(self, job: Watched, waited: float, grace: float | None) -> None:
        if not job.is_recorded and waited < (self._usual_grace if grace is None else grace):
            return
        details = None
        if job.in_error or not job.is_recorded:
            details = job_details(self._runner, job.id)
            if details and not job.in_error:
                job.over_since = None  # An sge_qstat file hides it from the list.
                return
        conclusive = (
            not job.is_recorded
            and waited >= self._usual_grace
            and self._reporting.get("accounting", "true").lower() != "false"
            and os.access(self.accounting.path, os.R_OK)
        )
        job.result = job.conclude(details, waited, conclusive)

    @cached_property
    def _reporting(self) -> dict[str, str]:
        return split_assignments(Qconf(self._runner).get("config").get("reporting_params", ""))

    @cached_property
    def _usual_grace(self) -> float:
        flush = self._reporting.get(
            "accounting_flush_time", self._reporting.get("flush_time", "15")
        )
        return 2 * parse_duration(flush) + 3


def _is_past(began: float, timeout: float | None) -> bool:
    return timeout is not None and time.monotonic() - began >= timeout
