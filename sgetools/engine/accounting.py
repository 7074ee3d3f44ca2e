"""Accounting records, from the accounting file or from `qacct -j`, in every dialect."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sgetools.core.errors import ParseError
from sgetools.core.units import parse_size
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


# The columns of sge_accounting(5) that are used. Later dialects only append others.
_COLUMNS = {
    "qname": 0, "hostname": 1, "owner": 3, "job_name": 4, "job_number": 5, "submission_time": 8,
    "start_time": 9, "end_time": 10, "failed": 11, "exit_status": 12, "ru_wallclock": 13,
    "slots": 34, "task_number": 35, "cpu": 36,
}  # fmt: skip
_CATEGORY = 39
# A category may hold colons, so what follows it is found by its shape.
_AFTER_CATEGORY = re.compile(r".*?:\d+\.\d+:(?P<pe_taskid>[^:]+):(?P<maxvmem>[\d.]+)(?::|$)")
_QACCT_NAMES = {
    "jobname": "job_name",
    "jobnumber": "job_number",
    "taskid": "task_number",
    "qsub_time": "submission_time",
}
_JOB_ID = re.compile(rb'(?:\{.*?"job_number": ?|(?:[^:]*:){5})(\d+)')


def parse_accounting(data: bytes) -> list[AccountingRecord]:
    """Read lines of `accounting` or `accounting.jsonl`."""
    lines = data.decode(errors="replace").split("\n")
    return [_line(line) for line in map(str.strip, lines) if line and not line.startswith("#")]


def parse_qacct(data: bytes) -> list[AccountingRecord]:
    """Read the output of `qacct -j`."""
    records = []
    for block in re.split(r"(?m)^=+\s*$", data.decode(errors="replace")):
        pairs = re.findall(r"(?m)^(\w+)[ \t]+(.*\S)", block)
        fields = {_QACCT_NAMES.get(key, key): value for key, value in pairs}
        if "job_number" in fields:
            records.append(_record(fields, block))
    return records


def _line(line: str) -> AccountingRecord:
    try:
        if line.startswith("{"):
            entry = json.loads(line)
            for figures in entry.pop("usage", {}).values():
                entry.update(figures)
            return _record({key: str(value) for key, value in entry.items()}, line)
        columns = line.split(":", _CATEGORY)
        rest = _AFTER_CATEGORY.match(columns[_CATEGORY])
    except (ValueError, IndexError):
        rest = None
    if rest is None:
        raise _damaged(line)
    return _record({**{name: columns[i] for name, i in _COLUMNS.items()}, **rest.groupdict()}, line)


def _record(fields: Mapping[str, str], source: str) -> AccountingRecord:
    task, pe_task = fields.get("task_number", "0"), fields.get("pe_taskid", "NONE")
    try:
        return AccountingRecord(
            job_id=int(fields["job_number"]),
            task=None if task in ("0", "undefined") else int(task),
            is_array_task=task not in ("0", "undefined", "1" if source[0] == "{" else ""),
            pe_task=None if pe_task == "NONE" else pe_task,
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
            wallclock=float(fields.get("ru_wallclock", "0").rstrip("s")),
            cpu=float(fields.get("cpu", "0").rstrip("s")),
            maxvmem=parse_size(fields.get("maxvmem", "0")),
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
        position = start
        for path in self._since(start):
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                is_same = status.st_ino == start.inode and status.st_size >= start.offset
                offset = file.seek(start.offset if is_same else 0)
                for line in file:
                    if not line.endswith(b"\n"):
                        break  # Still being written.
                    offset += len(line)
                    if (found := _JOB_ID.match(line)) and int(found[1]) in job_ids:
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
