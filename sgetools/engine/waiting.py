"""Waiting for jobs without loading the qmaster.

The accounting file is watched closely, since that costs the qmaster nothing. qstat is asked ever
more rarely, once for all jobs and threads, and early only when the records say that all is over.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from sgetools.core.units import parse_duration
from sgetools.engine.accounting import AccountingFile
from sgetools.engine.cell_limits import UNKNOWN, reporting_params
from sgetools.engine.job_rows import JobRow
from sgetools.engine.patience import LONGEST_POLL_INTERVAL, TICK, Patience
from sgetools.engine.qstat import job_details, list_jobs
from sgetools.engine.runner import Runner
from sgetools.engine.watched import Watched


class Watcher:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.accounting = AccountingFile(runner.location.common)
        self._lock = threading.RLock()
        self._owners: set[str] = set()
        self._rows: dict[int, list[JobRow]] = {}
        self._polled = -math.inf
        self._reporting: Mapping[str, str] | None = None

    @property
    def listed(self) -> Collection[int]:
        """The ids in the latest poll."""
        return self._rows.keys()

    def rows(
        self, jobs: Sequence[Watched], max_age: float, runner: Runner
    ) -> dict[int, list[JobRow]]:
        """qstat's rows by job id, from a poll that began after these jobs last changed."""
        with self._lock:
            now = time.monotonic()
            oldest_usable = max(now - max_age, *(job.known_since for job in jobs))
            owners = self._owners | {job.owner for job in jobs}
            if self._polled < oldest_usable or owners != self._owners:
                rows = defaultdict(list)
                for row in list_jobs(runner, sorted(owners)):
                    rows[row.id].append(row)
                self._rows, self._polled, self._owners = dict(rows), now, owners
            return self._rows

    def wait(self, jobs: Sequence[Watched], patience: Patience, grace: float | None) -> None:
        """Return once every job has its `result`."""
        last_progress, news_at = 0, time.monotonic()
        while open_jobs := [job for job in jobs if job.result is None]:
            # Another thread may hold the lock while it waits for a qmaster that hangs.
            if self._lock.acquire(timeout=1):
                try:
                    self._read_records(open_jobs)
                    now, progress = time.monotonic(), min(job.progress for job in open_jobs)
                    if progress != last_progress:
                        last_progress, news_at = progress, now
                    max_age = max(0.2 if progress else 1.0, (now - news_at) / 2)
                    if patience.may_poll:
                        with patience.polling():
                            self._settle(open_jobs, max_age, patience.limit(self._runner), grace)
                finally:
                    self._lock.release()
            if unfinished := [job.id for job in open_jobs if job.result is None]:
                if patience.is_late:
                    raise patience.expired(unfinished[0])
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

    def _settle(
        self, jobs: Sequence[Watched], max_age: float, runner: Runner, grace: float | None
    ) -> None:
        rows = self.rows(jobs, min(max_age, LONGEST_POLL_INTERVAL), runner)
        for job in jobs:
            its_rows = rows.get(job.id, ())
            if job.tasks and job.concurrency is None and any(r.is_error for r in its_rows):
                details = job_details(runner, job.id)
                job.concurrency = details.concurrency if details else 0
            job.see_rows(its_rows)
            if job.over_since is not None:
                self._conclude(job, time.monotonic() - job.over_since, runner, grace)

    def _conclude(self, job: Watched, waited: float, runner: Runner, grace: float | None) -> None:
        details, conclusive = None, False
        if not job.is_recorded:
            if self._reporting is None:
                self._reporting = reporting_params(runner)
            usual_grace = _usual_grace(self._reporting)
            if waited < (usual_grace if grace is None else grace):
                return
            conclusive = (
                waited >= usual_grace
                and self._reporting.get("accounting", "true").lower() not in ("false", UNKNOWN)
                and os.access(self.accounting.path, os.R_OK)
            )
        if job.in_error or not job.is_recorded:
            details = job_details(runner, job.id)
            if details and not job.in_error:
                job.over_since = None  # An sge_qstat file hides it from the list.
                return
        job.result = job.conclude(details, waited, conclusive)


def _usual_grace(reporting: Mapping[str, str]) -> float:
    flush = reporting.get("accounting_flush_time", reporting.get("flush_time", "15"))
    return 2 * parse_duration(flush) + 3
