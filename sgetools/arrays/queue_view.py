"""What Grid Engine says of an attempt's tasks, and deleting them."""

from __future__ import annotations

import socket
import subprocess
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from sgetools.arrays.folder import TOKEN_VARIABLE, Attempt, Manifest, read_job
from sgetools.core.errors import CommandError, NoCellError
from sgetools.core.process import run_process
from sgetools.engine.cell import Cell
from sgetools.engine.job import DONE
from sgetools.engine.job_details import JobDetails, parse_job_details
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import job_details, qstat

_SUBMISSION_TIME = 60
_PING_TIME = 2


@dataclass
class Tasks:
    """An attempt's tasks that are still in the queue."""

    rows: dict[int, JobRow] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    is_hidden: bool = False
    """The job exists, or is about to, but qstat lists no task of it."""

    @property
    def is_active(self) -> bool:
        return self.is_hidden or len(self.rows) > len(self.errors) + len(self.lost)


class QueueView:
    """Any number of runs may share one, and then share its calls of qstat."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._confirmed: set[str] = set()
        self._gone: set[str] = set()
        self.refresh()

    def refresh(self) -> None:
        self._listings: dict[str, list[JobRow]] = {}
        self._unreachable: set[str | None] | None = None
        self._answers: dict[str, bool] = {}

    def tasks(self, manifest: Manifest, attempt: Attempt) -> Tasks:
        if attempt.token in self._gone:
            return Tasks()
        if attempt.job is None and not self._recover_id(manifest, attempt):
            age = time.time() - (attempt.folder / "attempt.json").stat().st_mtime
            return Tasks(is_hidden=age < _SUBMISSION_TIME)
        assert attempt.job is not None
        if manifest.owner not in self._listings:
            self._listings[manifest.owner] = self.cell.jobs(manifest.owner)
        listed = [row for row in self._listings[manifest.owner] if row.id == attempt.job]
        rows = {task: row for row in listed for ids in row.tasks for task in ids}
        in_error = [task for task, row in rows.items() if row.is_error]
        errors = {}
        if in_error or not rows or attempt.token not in self._confirmed:
            details = job_details(self.cell.runner, attempt.job)
            if details is None or not _is_attempt(details, attempt):
                self._gone.add(attempt.token)
                return Tasks()
            self._confirmed.add(attempt.token)
            said = {task.number: "; ".join(task.errors) for task in details.tasks}
            errors = {task: said.get(task) or "qstat -j gives no reason" for task in in_error}
        lost_hosts = self._lost({row.host for row in listed if row.host and not row.is_error})
        lost = {task for task, row in rows.items() if lost_hosts and row.host in lost_hosts}
        return Tasks(rows, errors, lost - errors.keys(), is_hidden=not rows)

    def delete(self, attempt: Attempt, tasks: Iterable[int], *, force: bool = False) -> None:
        """`force` is for tasks whose host is lost. Where the cell forbids it, they stay listed."""
        step = attempt.tasks.step
        spans: list[list[int]] = []
        for task in sorted(tasks):
            if spans and spans[-1][1] + step == task:
                spans[-1][1] = task
            else:
                spans.append([task, task])
        for start in range(0, len(spans), 500):
            names = [f"{attempt.job}.{a}-{b}:{step}" for a, b in spans[start : start + 500]]
            if force:
                with suppress(CommandError):
                    self.cell.runner.run("qdel", "-f", *names)
                    continue
            self.cell.runner.run("qdel", *names, harmless=f"{DONE}|does not exist")

    def _recover_id(self, manifest: Manifest, attempt: Attempt) -> bool:
        """For an attempt whose submitter has not noted the id, and may have died."""
        attempt.job = read_job(attempt.folder)
        if attempt.job is None:
            named = parse_job_details(qstat(self.cell.runner, "-j", manifest.name))
            for details in (details for details in named if _is_attempt(details, attempt)):
                with suppress(OSError):
                    attempt.save_job(details.id)
        return attempt.job is not None

    def _lost(self, hosts: Collection[str]) -> set[str]:
        if hosts and self._unreachable is None:
            self._unreachable = {q.host for q in self.cell.queue_instances() if q.is_unreachable}
        suspects = [host for host in hosts if host in (self._unreachable or ())]
        if unasked := [host for host in suspects if host not in self._answers]:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(min(len(unasked), 64)) as pool:
                self._answers.update(zip(unasked, pool.map(self._execd_answers, unasked)))
        return {host for host in suspects if not self._answers[host]}

    def _execd_answers(self, host: str) -> bool:
        """After a restart, the qmaster lists healthy hosts as unreachable for a while."""
        runner = self.cell.runner
        try:
            port = runner.environ.get("SGE_EXECD_PORT") or str(socket.getservbyname("sge_execd"))
            argv = runner.argv(["qping", "-info", host, port, "execd", "1"])
            return run_process(argv, timeout=_PING_TIME, environ=runner.environ).status == 0
        except (subprocess.TimeoutExpired, NoCellError, OSError):
            return False


def _is_attempt(details: JobDetails, attempt: Attempt) -> bool:
    return details.environment.get(TOKEN_VARIABLE) == attempt.token
