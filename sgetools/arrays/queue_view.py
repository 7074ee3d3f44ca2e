"""What Grid Engine says of an attempt's tasks, and deleting them."""

from __future__ import annotations

import re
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
from sgetools.engine.hosts import parse_queue_instances
from sgetools.engine.job import DONE
from sgetools.engine.job_details import JobDetails, parse_job_details
from sgetools.engine.job_rows import JobRow
from sgetools.engine.patience import Patience
from sgetools.engine.qstat import job_details, list_jobs, qstat

SUBMISSION_TIME = 60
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

    def refresh(self, patience: Patience | None = None) -> None:
        self._runner = patience.limit(self.cell.runner) if patience else self.cell.runner
        self._listings: dict[str, list[JobRow]] = {}
        self._unreachable: set[str | None] | None = None
        self._answers: dict[str, bool] = {}

    def tasks(self, manifest: Manifest, attempt: Attempt) -> Tasks:
        if attempt.token in self._gone:
            return Tasks()
        if attempt.job is None and not self.recover_id(manifest, attempt):
            age = time.time() - (attempt.folder / "attempt.json").stat().st_mtime
            return Tasks(is_hidden=age < SUBMISSION_TIME)
        assert attempt.job is not None
        if manifest.owner not in self._listings:
            self._listings[manifest.owner] = list_jobs(self._runner, [manifest.owner])
        listed = [row for row in self._listings[manifest.owner] if row.id == attempt.job]
        rows = {task: row for row in listed for ids in row.tasks for task in ids}
        in_error = [task for task, row in rows.items() if row.is_error]
        errors = {}
        if in_error or not rows or attempt.token not in self._confirmed:
            details = job_details(self._runner, attempt.job)
            if details is None or not _is_attempt(details, manifest, attempt):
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

    def recover_id(self, manifest: Manifest, attempt: Attempt) -> bool:
        """For an attempt whose submitter has not noted the id, and may have died."""
        attempt.job = read_job(attempt.folder)
        if attempt.job is None:
            # qstat takes a list of expressions, in which a name's punctuation would have a meaning.
            pattern = re.sub(r"\W", "?", manifest.name)
            for details in parse_job_details(qstat(self._runner, "-j", pattern)):
                if attempt.job is None and _is_attempt(details, manifest, attempt):
                    attempt.note_job(details.id)
        return attempt.job is not None

    def _lost(self, hosts: Collection[str]) -> set[str]:
        if hosts and self._unreachable is None:
            queues = parse_queue_instances(qstat(self._runner, "-f", "-s", "r"))
            self._unreachable = {queue.host for queue in queues if queue.is_unreachable}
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


def _is_attempt(details: JobDetails, manifest: Manifest, attempt: Attempt) -> bool:
    """Anyone can read a token in qstat, and write it into a folder or a job of their own."""
    has_token = details.environment.get(TOKEN_VARIABLE) == attempt.token
    return has_token and details.owner == manifest.owner
