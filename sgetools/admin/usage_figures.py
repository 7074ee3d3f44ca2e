"""What jobs used, and what they had asked for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from sgetools.core.errors import InputError
from sgetools.core.units import parse_size
from sgetools.engine.accounting import AccountingRecord
from sgetools.engine.results import REQUEUED, is_last_attempt, judge

MEMORY_REQUESTS = ("h_vmem", "s_vmem", "m_mem_free", "h_rss", "virtual_free", "mem_free", "h_data")
"""Of those that a job names, the first is its request."""

AS_IN_QACCT = ("wallclock", "utime", "stime", "cpu", "mem", "io", "iow")
"""The figures that are plain sums over all records."""

PerSlot = Callable[[str], bool]
"""Whether a request for this complex holds for each slot."""


@dataclass(frozen=True)
class Usage:
    """What some jobs used. Times are seconds."""

    keys: Mapping[str, str | None] = field(default_factory=dict)
    """Whose it is, such as `{"user": "ada"}`."""
    jobs: int = 0
    """Jobs and array tasks, each once, however many records it left."""
    failed: int = 0
    """Those whose last run failed, was killed, or exited with a status other than 0."""
    reruns: int = 0
    """Runs that were followed by another. What they used is counted."""
    running: int = 0
    wallclock: float = 0
    """As in qacct, like `cpu`, `utime`, `stime`, `mem`, `io` and `iow`."""
    slot_time: float = 0
    """Each run's length times its slots."""
    cpu: float = 0
    utime: float = 0
    stime: float = 0
    mem: float = 0
    io: float = 0
    iow: float = 0
    maxvmem: int = 0
    """The highest peak in any record, in bytes."""
    memory_used: float = 0
    """Peak bytes times seconds, of the runs that asked for memory."""
    memory_requested: float = 0
    """The bytes that they asked for, times seconds."""
    license_time: float = 0
    """Licences times seconds, in totals by licence."""

    @property
    def cpu_efficiency(self) -> float | None:
        """1 if every slot was busy all the time."""
        return self.cpu / self.slot_time if self.slot_time else None

    @property
    def memory_efficiency(self) -> float | None:
        """1 if every run's peak was what it had asked for; None if none asked."""
        return self.memory_used / self.memory_requested if self.memory_requested else None


FIGURES = tuple(figure.name for figure in fields(Usage))[1:]


@dataclass(frozen=True)
class RunUsage:
    """One attempt at a job, or at a task of an array."""

    record: AccountingRecord
    usage: Usage
    """With that of a tight parallel job's remote tasks."""
    memory_request: int | None
    """Bytes, for all its slots."""

    @property
    def result(self) -> str:
        """How it ended, in words."""
        if self.record.pe_task:
            return "is a remote task of a run that has no record yet"
        if self.record.failed in REQUEUED:
            return "was requeued"
        return judge(self.record).reason or "succeeded"


@dataclass(frozen=True)
class JobUsage:
    """What one job used."""

    id: int
    name: str
    owner: str
    runs: tuple[RunUsage, ...]
    """By task, and then in the order of time."""
    total: Usage
    records: tuple[AccountingRecord, ...]


def amount(request: str) -> float:
    """The number in a request; 0 if it has none."""
    try:
        return float(request) if request.replace(".", "", 1).isdecimal() else parse_size(request)
    except InputError:
        return 0


def memory_request(requests: Mapping[str, str]) -> tuple[str, float] | None:
    sizes = ((name, amount(requests[name])) for name in MEMORY_REQUESTS if name in requests)
    return next(((name, size) for name, size in sizes if size), None)


def job_usage(records: Sequence[AccountingRecord], per_slot: PerSlot) -> JobUsage:
    by_task = defaultdict(list)
    for record in records:
        by_task[record.task or 0].append(record)
    runs: list[RunUsage] = []
    for _, own in sorted(by_task.items()):
        attempts = _attempts(own)
        runs += (_run(parts, parts is attempts[-1], per_slot) for parts in attempts)
    last = runs[-1].record
    total = _sum(run.usage for run in runs)
    return JobUsage(last.job_id, last.name, last.owner, tuple(runs), total, tuple(records))


def _attempts(records: Sequence[AccountingRecord]) -> list[list[AccountingRecord]]:
    """A task's records by run: the master's, then those of its remote tasks."""
    attempts: list[list[AccountingRecord]] = []
    remote: list[AccountingRecord] = []
    for record in records:
        if record.pe_task:
            remote.append(record)
        else:
            attempts.append([record, *remote])
            remote = []
    if attempts and is_last_attempt(attempts[-1][0]):  # They were reported after their master.
        attempts[-1] += remote
        return attempts
    return [*attempts, remote] if remote else attempts


def _run(records: Sequence[AccountingRecord], is_last: bool, per_slot: PerSlot) -> RunUsage:
    master, size = records[0], 0.0
    if request := memory_request(master.requests):
        size = request[1] * (master.slots if master.slots > 1 and per_slot(request[0]) else 1)
    is_whole = not master.pe_task
    length = master.wallclock * is_whole
    has_failed = bool(master.failed or master.exit_status) and master.failed not in REQUEUED
    summed: dict[str, Any] = {name: sum(getattr(r, name) for r in records) for name in AS_IN_QACCT}
    usage = Usage(
        jobs=int(is_whole and is_last),
        failed=int(is_whole and is_last and has_failed),
        reruns=int(is_whole and not is_last),
        slot_time=length * master.slots,
        maxvmem=max(record.maxvmem for record in records),
        memory_used=sum(r.maxvmem * r.wallclock for r in records) if size else 0,
        memory_requested=size * length,
        **summed,
    )
    return RunUsage(master, usage, round(size) or None)


def _sum(parts: Iterable[Usage]) -> Usage:
    rows = list(map(vars, parts))
    summed: dict[str, Any] = {name: sum(row[name] for row in rows) for name in FIGURES}
    return Usage(**{**summed, "maxvmem": max(row["maxvmem"] for row in rows)})
