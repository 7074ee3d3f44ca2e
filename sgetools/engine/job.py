"""A job, and what can be done with it."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from sgetools.core.errors import CommandError, NotFoundError, SgeToolsError
from sgetools.core.tasks import TaskRange
from sgetools.engine.accounting import AccountingRecord
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow
from sgetools.engine.patience import Patience
from sgetools.engine.private_files import PrivateFile, remove_ended
from sgetools.engine.qstat import job_details
from sgetools.engine.request import HasId, as_jobs, job_id
from sgetools.engine.results import JobResult, first_submission
from sgetools.engine.runner import Runner
from sgetools.engine.waiting import Watcher
from sgetools.engine.watched import Watched

# qmod and qdel can say these and still exit 1.
DONE = "cleared error state|is already|has deleted job|for deletion|changed state of"


class Job:
    """Made by `Cell.submit` and `Cell.job`."""

    def __init__(
        self,
        runner: Runner,
        watcher: Watcher,
        watched: Watched,
        warnings: tuple[str, ...] = (),
        file: PrivateFile | None = None,
    ) -> None:
        self._runner, self._watcher, self._watched, self._file = runner, watcher, watched, file
        self._first_position = watched.position
        self.warnings = warnings
        """What qsub or a site's hook printed beside the id."""

    @property
    def id(self) -> int:
        return self._watched.id

    @property
    def tasks(self) -> TaskRange | None:
        return self._watched.tasks

    def __repr__(self) -> str:
        return f"<Job {self.id}{f' tasks {self.tasks}' if self.tasks else ''}>"

    def status(self) -> list[JobRow]:
        """Its rows in qstat, at most a second old; none once it has left the queue."""
        return list(self._watcher.rows([self._watched], 1, self._runner).get(self.id, ()))

    def done(self) -> bool:
        """Whether it has left the queue, or has only tasks in error left."""
        rows = self.status()
        return all(row.is_error for row in rows) if rows else self.details() is None

    def details(self) -> JobDetails | None:
        """What `qstat -j` says, or None once it has left the queue."""
        return job_details(self._runner, self.id)

    def accounting(self) -> list[AccountingRecord]:
        """Its records so far: one per task, attempt and remote task."""
        records, _ = self._watcher.accounting.read({self.id}, self._first_position)
        if not self._watched.submitted:
            return records
        first = first_submission(records, self._watched.submitted)
        return [record for record in records if (record.submitted or first) >= first]

    def wait(self, timeout: float | None = None, *, grace: float | None = None) -> JobResult:
        """Wait until it ends or is in error. A requeued job is waited for again.

        `grace` is how long an accounting record may take to appear; by default, twice the
        cell's flush time and 3 s. After `timeout`, `WaitTimeoutError` leaves the job as it is.
        """
        return wait_for([self], timeout, grace)[0]

    def delete(self) -> None:
        """qdel. A job that has already ended is left as it is."""
        with suppress(NotFoundError):
            self._watched.see_qdel(self._change("qdel"))

    def hold(self) -> None:
        self._change("qhold")

    def release(self) -> None:
        self._change("qrls")

    def alter(self, *options: str) -> None:
        """qalter with these options. As in Grid Engine, `-l` replaces all requests."""
        self._change("qalter", *options)

    def suspend(self) -> None:
        self._change("qmod", "-sj")

    def resume(self) -> None:
        self._change("qmod", "-usj")

    def requeue(self) -> None:
        """Stop a running job that may be rerun, and queue it again."""
        answer = self._change("qmod", "-rj")
        if re.search("not (rerun|restart)", answer):  # qmod exits 0 all the same.
            raise CommandError(f"qmod: {answer}\nSubmit it with rerun=True.", output=answer)

    def clear_error(self) -> None:
        """Let a job in Eqw try again."""
        self._change("qmod", "-cj")

    def _change(self, *command: str) -> str:
        answer = self._runner.run(*command, str(self.id), harmless=DONE).said
        self._watched.known_since = time.monotonic()
        return answer


def wait_for(jobs: Sequence[Job], timeout: float | None, grace: float | None) -> list[JobResult]:
    for job in jobs:
        if job._watched.in_error:  # It may have been cleared since the last wait.
            job._watched.reopen()
    patience = Patience(timeout)
    for watcher in {job._watcher for job in jobs}:
        its = [job for job in jobs if job._watcher is watcher]
        watcher.wait([job._watched for job in its], patience, grace)
        if files := [job._file for job in its if job._file and not job._watched.in_error]:
            with suppress(OSError, SgeToolsError):
                remove_ended(files, watcher.listed, patience.limit(its[0]._runner))
    results = []
    for job in jobs:
        assert job._watched.result is not None
        results.append(job._watched.result)
    return results


def delete_all(runner: Runner, jobs: Iterable[int | str | HasId] | int | str | HasId) -> None:
    many = as_jobs(jobs)
    ids = sorted(set(map(job_id, many)))
    answer = ""
    for start in range(0, len(ids), 1000):
        listed = ",".join(map(str, ids[start : start + 1000]))
        answer += runner.run("qdel", listed, harmless=f"{DONE}|does not exist").said + "\n"
    lines = {int(found[1]): found[0] for found in re.finditer(r"(?m)^.* has .*?(\d+).*", answer)}
    for job in many:
        if isinstance(job, Job) and job.id in lines:
            job._watched.see_qdel(lines[job.id])
