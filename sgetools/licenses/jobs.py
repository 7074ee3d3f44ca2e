"""Grid Engine's jobs, as far as they bear on licences."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sgetools.core.errors import InputError
from sgetools.core.units import parse_size
from sgetools.engine.job_rows import JobRow, parse_jobs
from sgetools.engine.qstat import list_jobs
from sgetools.engine.runner import Runner
from sgetools.licenses.report import short_host


class JobUse(NamedTuple):
    """A started job or task, or a waiting job with all its tasks."""

    id: str
    """`12`, or `12.3` for a started task."""
    owner: str
    requests: tuple[tuple[str, str], ...]
    slots: int = 1
    hosts: tuple[str, ...] = ()
    """Short names, the master's first. None while it waits."""
    tasks: int = 1
    started: float = 0
    """Only for comparing jobs of one listing."""

    def tokens(self, request: str, per_slot: bool) -> int:
        """What a request for this many comes to."""
        try:
            amount = float(request) if request[-1:].isdigit() else parse_size(request)
            return max(0, int(amount * (self.slots if per_slot else 1) + 0.5)) * self.tasks
        except (InputError, ValueError, OverflowError):
            return 0


class Queue:
    """The waiting jobs, with those that are alike as one, so that a long queue counts quickly."""

    def __init__(self, jobs: Iterable[JobUse]) -> None:
        self._tasks: Counter[JobUse] = Counter()
        self._kinds: dict[str, JobUse] = {}
        shared: dict[JobUse, JobUse] = {}
        for job in jobs:
            if not job.hosts:
                kind = JobUse("", job.owner, job.requests, job.slots)
                self._kinds[job.id] = shared.setdefault(kind, kind)
                self._tasks[kind] += job.tasks

    def without(self, started: Iterable[JobUse]) -> list[JobUse]:
        """Less the jobs that have started since. An array's tasks stay until the next listing."""
        left = self._tasks - Counter(self._kinds[j.id] for j in started if j.id in self._kinds)
        return [kind._replace(tasks=tasks) for kind, tasks in left.items()]


def qstat_arguments(states: str) -> list[str]:
    return ["-u", "*", "-xml", "-r", "-s", states]


def read_jobs(runner: Runner, states: str) -> tuple[list[JobUse], bytes]:
    """The jobs in these states of qstat's, and its listing of them."""
    listing = runner.run("qstat", *qstat_arguments(states)).stdout
    rows = parse_jobs(listing)
    # With -g t in the first call, every slot would repeat all its job's requests.
    owners = {row.owner for row in rows if row.slots > 1 and row.queue}
    return job_uses(rows, list_jobs(runner, owners, "rs", ["-g", "t"]) if owners else ()), listing


def job_uses(rows: Iterable[JobRow], slots: Iterable[JobRow] = ()) -> list[JobUse]:
    """`slots` are rows of `qstat -g t`, which tell a parallel job's other hosts."""
    hosts: dict[str, dict[str, None]] = defaultdict(dict)
    for row in slots:
        hosts[_started_id(row)][short_host(row.host or "")] = None
    uses = []
    for row in rows:
        if "q" not in row.state and "w" not in row.state:
            job = _started_id(row)
            places = tuple({short_host(row.host or ""): None, **hosts.get(job, {})})
            started = row.started.timestamp() if row.started else 0
            uses.append(JobUse(job, row.owner, row.requests, row.slots, places, 1, started))
        elif row.requests:
            uses.append(JobUse(str(row.id), row.owner, row.requests, row.slots, (), row.task_count))
    return uses


def _started_id(row: JobRow) -> str:
    return f"{row.id}.{row.tasks[0].first}" if row.tasks else str(row.id)
