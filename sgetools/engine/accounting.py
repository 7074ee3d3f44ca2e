"""Accounting records, from the accounting file or from `qacct -j`, in every dialect."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sgetools.core.errors import ParseError
from sgetools.core.units import parse_size
from sgetools.engine.accounting_blocks import Blocks, JobFinder
from sgetools.engine.times import parse_time


@dataclass(frozen=True)
class AccountingRecord:
    """One attempt at one task. Durations are seconds, and sizes bytes."""

    job_id: int
    task: int | None
    pe_task: str | None
    """Set in the records of a tight parallel job's remote tasks."""
    name: str
    owner: str
    queue: str
    host: str
    slots: int
    submitted: datetime | None
    started: datetime | None
    ended: datetime | None
    failed: int
    """Grid Engine's own failure code, as in sge_status(5)."""
    exit_status: int
    wallclock: float
    cpu: float
    maxvmem: int
    is_array_task: bool
    """False too where it cannot be told: JSON records number a plain job's task 1."""
    group: str = ""
    account: str = ""
    project: str | None = None
    pe: str | None = None
    category: str = ""
    """What the job asked for, as qsub options. `requests` reads it."""
    utime: float = 0
    stime: float = 0
    mem: float = 0
    """Virtual memory over CPU time, in gigabyte-seconds. Like `io` and `iow`, 0 from qacct."""
    io: float = 0
    """Gigabytes."""
    iow: float = 0

    @property
    def requests(self) -> dict[str, str]:
        """Its hard resource requests, by the complexes' full names."""
        return hard_requests(self.category)


# The columns of sge_accounting(5) that are used. Later dialects only append others.
COLUMNS = {
    "qname": 0, "hostname": 1, "group": 2, "owner": 3, "job_name": 4, "job_number": 5,
    "account": 6, "submission_time": 8, "start_time": 9, "end_time": 10, "failed": 11,
    "exit_status": 12, "ru_wallclock": 13, "ru_utime": 14, "ru_stime": 15, "project": 31,
    "department": 32, "granted_pe": 33, "slots": 34, "task_number": 35, "cpu": 36, "mem": 37,
    "io": 38, "category": 39, "iow": 40, "pe_taskid": 41, "maxvmem": 42,
}  # fmt: skip
SOFT = r"(?:^| )-soft "
"""In a category, the soft requests come after this."""

# A category may hold colons, so what follows it is found by its shape. Where nothing is appended
# that is the line's end, which no request can imitate.
_FROM_CATEGORY = (
    re.compile(r"(.*):(\d+\.\d+):(NONE|\d+\.[^:]*[^\d:][^:]*):([\d.]+):(\d+):(\d+)$"),
    re.compile(r"(.*?):(\d+\.\d+):([^:]+):([\d.]+):(\d+):(\d+)(?::|$)"),
)
_QACCT_NAMES = {
    "jobname": "job_name",
    "jobnumber": "job_number",
    "taskid": "task_number",
    "qsub_time": "submission_time",
}


def parse_accounting(data: bytes) -> list[AccountingRecord]:
    """Read lines of `accounting` or `accounting.jsonl`."""
    lines = data.decode(errors="replace").split("\n")
    return [_line(line) for line in map(str.strip, lines) if line and not line.startswith("#")]


def hard_requests(category: str) -> dict[str, str]:
    return dict(re.findall(r"[ ,]([^ ,=]+)=([^ ,]*)", re.split(SOFT, category)[0]))


def split_record(line: str) -> list[str]:
    """The 45 columns that every colon-separated dialect has."""
    *columns, rest = line.split(":", COLUMNS["category"])
    match = _FROM_CATEGORY[0].match(rest) or _FROM_CATEGORY[1].match(rest)
    if not match:
        raise _damaged(line)
    return [*columns, *match.groups()]


def parse_qacct(data: bytes) -> list[AccountingRecord]:
    """Read the output of `qacct -j`."""
    records = []
    for block in re.split(r"(?m)^=+\s*$", data.decode(errors="replace")):
        pairs = re.findall(r"(?m)^(\w+)[ \t]+(.*\S)", block)
        fields = {_QACCT_NAMES.get(key, key): value for key, value in pairs}
        if "job_number" in fields:
            for name in ("mem", "io", "iow"):  # Rounded, and in units that vary.
                fields.pop(name, None)
            records.append(_record(fields, block))
    return records


def _line(line: str) -> AccountingRecord:
    if not line.startswith("{"):
        columns = split_record(line)
        return _record({name: columns[index] for name, index in COLUMNS.items()}, line)
    try:
        entry = json.loads(line)
        for figures in entry.pop("usage", {}).values():
            entry.update(figures)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise _damaged(line) from None
    return _record({key: str(value) for key, value in entry.items() if value is not None}, line)


def _record(fields: Mapping[str, str], source: str) -> AccountingRecord:
    def optional(name: str) -> str | None:
        return None if fields.get(name) in (None, "", "NONE") else fields[name]

    def figure(name: str) -> float:
        number = float(fields.get(name, "0").rstrip("s"))
        if not math.isfinite(number):
            raise ValueError(name)
        return number

    task = fields.get("task_number", "0")
    try:
        return AccountingRecord(
            job_id=int(fields["job_number"]),
            task=None if task in ("0", "undefined") else int(task),
            is_array_task=task not in ("0", "undefined", "1" if source[0] == "{" else ""),
            pe_task=optional("pe_taskid"),
            name=fields["job_name"],
            owner=fields["owner"],
            queue=fields["qname"],
            host=fields["hostname"],
            slots=int(fields["slots"]),
            submitted=parse_time(fields.get("submission_time")),
            started=parse_time(fields.get("start_time")),
            ended=parse_time(fields.get("end_time")),
            failed=int(fields["failed"].split()[0]),
            exit_status=int(fields["exit_status"].split()[0]),
            wallclock=figure("ru_wallclock"),
            cpu=figure("cpu"),
            maxvmem=parse_size(fields.get("maxvmem", "0")),
            group=fields.get("group", ""),
            account=fields.get("account", ""),
            project=optional("project"),
            pe=optional("granted_pe"),
            category=optional("category") or "",
            utime=figure("ru_utime"),
            stime=figure("ru_stime"),
            mem=figure("mem"),
            io=figure("io"),
            iow=figure("iow"),
        )
    except (KeyError, ValueError, IndexError, OverflowError):
        raise _damaged(source) from None


def _damaged(text: str) -> ParseError:
    return ParseError(f"this accounting record is damaged: {text[:300]}", output=text)


@dataclass(frozen=True, order=True)
class Position:
    """A place in the accounting file. The inode tells when the file was rotated."""

    inode: int = 0
    offset: int = 0


class AccountingFile:
    """A cell's accounting file, read from a known position so that its size costs nothing."""

    def __init__(self, common: Path) -> None:
        self._common = common

    @property
    def path(self) -> Path:
        classic, lines = self._common / "accounting", self._common / "accounting.jsonl"
        present = [path for path in (classic, lines) if path.exists()]
        return max(present, key=os.path.getmtime, default=classic)

    def end(self) -> Position:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return Position()
        return Position(status.st_ino, status.st_size)

    def read(
        self, job_ids: Collection[int], start: Position
    ) -> tuple[list[AccountingRecord], Position]:
        """These jobs' records from `start` on, and where to go on next time."""
        records: list[AccountingRecord] = []
        position, finder = start, JobFinder(job_ids)
        for path in self._since(start):
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                is_same = status.st_ino == start.inode and status.st_size >= start.offset
                offset = file.seek(start.offset if is_same else 0)
                for block in Blocks(file):
                    offset += block.end
                    for line in finder.lines(block):
                        records += parse_accounting(line)
            position = Position(status.st_ino, offset)
        return records, position

    def _since(self, start: Position) -> Iterator[Path]:
        """The current file, after the one that `start` is in if that has been renamed."""
        current = self.path
        if start.inode and start.inode != self.end().inode:
            rotated = self._common.glob("accounting*")
            yield from (p for p in rotated if p != current and p.stat().st_ino == start.inode)
        if os.access(current, os.R_OK):
            yield current
