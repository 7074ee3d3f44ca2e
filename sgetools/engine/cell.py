"""The front door: one Grid Engine cell."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sgetools.core.errors import unknown
from sgetools.core.files import StrPath
from sgetools.core.tasks import TaskRange
from sgetools.engine.accounting import AccountingRecord, Position
from sgetools.engine.config import Config
from sgetools.engine.hosts import (
    ClusterQueue,
    Host,
    QueueInstance,
    parse_cluster_queues,
    parse_hosts,
    parse_queue_instances,
)
from sgetools.engine.job import DONE, Job, delete_all, wait_for
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import job_details, list_jobs, qstat
from sgetools.engine.request import HasId, JobRequest, job_id
from sgetools.engine.results import JobResult, of_latest_job
from sgetools.engine.runner import Launcher, Runner
from sgetools.engine.waiting import Watcher
from sgetools.engine.watched import Watched

if TYPE_CHECKING:
    from sgetools.engine.qrsh import CommandResult, RemoteCommand, Session
    from sgetools.engine.qsub import Submission

_STATES = {"all": "a", "pending": "p", "started": "rs"}


class Cell:
    """A cell, found from `root` and `name`, else SGE_ROOT and SGE_CELL, else PATH.

    `timeout` limits each Grid Engine command: by default SGETOOLS_TIMEOUT, or 30 s. `environ`
    adds variables for those commands, such as SGE_QMASTER_PORT.
    """

    def __init__(
        self,
        root: StrPath | None = None,
        name: str | None = None,
        *,
        timeout: float | None = None,
        environ: Mapping[str, str] | None = None,
        launcher: Launcher | None = None,
    ) -> None:
        self.runner = Runner(root, name, timeout, environ or {}, launcher)
        """Runs any other Grid Engine command: `cell.runner.run("qquota")`."""
        self.config = Config(self.runner)
        self._watcher = Watcher(self.runner)

    @property
    def root(self) -> Path:
        return self.runner.location.root

    @property
    def name(self) -> str:
        return self.runner.location.name

    @property
    def common(self) -> Path:
        return self.runner.location.common

    def __repr__(self) -> str:
        return f"Cell({str(self.root)!r}, {self.name!r})"

    def jobs(
        self,
        owner: str = "*",
        *,
        state: Literal["all", "pending", "started"] = "all",
        requests: bool = False,
    ) -> list[JobRow]:
        """qstat's rows. `requests` adds each job's hard requests, which costs the qmaster more."""
        if state not in _STATES:
            raise unknown("state", state, _STATES)
        return list_jobs(self.runner, [owner], _STATES[state], ["-r"] if requests else [])

    def hosts(self) -> list[Host]:
        return parse_hosts(self.runner.run("qhost", "-q", "-xml").stdout)

    def queues(self) -> list[ClusterQueue]:
        return parse_cluster_queues(qstat(self.runner, "-g", "c"))

    def queue_instances(self, *, resources: bool = False) -> list[QueueInstance]:
        options = ("-F" if resources else "-f", "-s", "r")
        return parse_queue_instances(qstat(self.runner, *options))

    def enable(self, queue: str) -> None:
        """Open a queue, or an instance such as `all.q@node1`, to new jobs."""
        self.runner.run("qmod", "-e", queue)

    def disable(self, queue: str) -> None:
        self.runner.run("qmod", "-d", queue)

    def clear_error(self, queue: str) -> None:
        self.runner.run("qmod", "-cq", queue, harmless=DONE)

    def submit(
        self, command: Sequence[StrPath], request: JobRequest | None = None, **options: Any
    ) -> Job:
        """Run a command as a job, in the caller's folder and environment.

        `options` are the fields of `JobRequest`, and override those of `request`.
        """
        return self.prepare(command, request, **options).send()

    def prepare(
        self, command: Sequence[StrPath], request: JobRequest | None = None, **options: Any
    ) -> Submission:
        """Check a job and make its script, without submitting it."""
        from sgetools.engine.qsub import Submission

        return Submission(self.runner, self._watcher, command, _request(request, options))

    def job(self, job: int | HasId, *, tasks: TaskRange | None = None) -> Job:
        """A job that was submitted elsewhere. An array that has ended needs its `tasks`."""
        number = job_id(job)
        if details := job_details(self.runner, number):
            watched = Watched(number, details.owner, details.array, Position(), details.submitted)
        else:
            records = of_latest_job(self.accounting(number))
            first = min((r.submitted for r in records if r.submitted), default=None)
            owner = records[-1].owner if records else "*"
            watched = Watched(number, owner, tasks, Position(), first)
            watched.was_seen = False
        return Job(self.runner, self._watcher, watched)

    def wait(
        self, jobs: Iterable[Job], timeout: float | None = None, *, grace: float | None = None
    ) -> list[JobResult]:
        """`Job.wait` for many jobs, at the cost of one."""
        return wait_for(list(jobs), timeout, grace)

    def delete(self, jobs: Iterable[int | HasId] | int | HasId) -> None:
        """qdel many jobs in few calls. Those that have already ended are passed over."""
        delete_all(self.runner, jobs)

    def accounting(self, job: int | HasId) -> list[AccountingRecord]:
        """A job's records in the current accounting file: one per task and attempt."""
        return self._watcher.accounting.read({job_id(job)}, Position())[0]

    def run(
        self,
        command: Sequence[StrPath],
        request: JobRequest | None = None,
        *,
        stdin: str = "",
        timeout: float | None = None,
        **options: Any,
    ) -> CommandResult:
        """Run a command through qrsh as soon as a slot is free, and return what it printed."""
        return self._remote(command, _request(request, options)).run(stdin, timeout)

    def session(
        self,
        command: Sequence[StrPath] = ("/bin/sh",),
        request: JobRequest | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Session:
        """Start an interactive program through qrsh. `timeout` limits the wait for a slot."""
        remote = self._remote(command, _request(request, options))
        return remote.open_session(timeout)

    def _remote(self, command: Sequence[StrPath], request: JobRequest) -> RemoteCommand:
        from sgetools.engine.qrsh import RemoteCommand

        return RemoteCommand(self.runner, command, request)


def _request(request: JobRequest | None, options: Mapping[str, Any]) -> JobRequest:
    return (request or JobRequest()).changed(**options)
