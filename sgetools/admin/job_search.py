"""One job's records, from the newest file back to where the job began."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from io import BufferedIOBase

from sgetools.admin.accounting_files import (
    CLOCK_SKEW,
    HistoryFile,
    sound_records,
    warn_of_damage,
    whole_blocks,
    written_at,
)
from sgetools.engine.accounting import AccountingRecord
from sgetools.engine.accounting_blocks import LONGEST_LINE, Blocks, JobFinder

STRETCH = 8 << 20
"""Records can arrive late. The search ends only after this many bytes of older ones."""


def find_job(
    files: Sequence[HistoryFile], job_id: int, until: float = math.inf
) -> list[AccountingRecord]:
    """The records of the last job that had this id, of those written before `until`."""
    job, finder = _Job(until), JobFinder({job_id})
    sources: dict[bytes, HistoryFile] = {}
    for file in reversed(files):
        if file.ends_before(job.submitted):
            break
        with file.open() as stream:
            for blocks in _stretches(stream, file):
                lines, samples = [], []
                for block in whole_blocks(blocks):
                    lines += finder.lines(block)
                    samples.append(block.last_line())
                for line in reversed(lines):
                    if sources.setdefault(line.strip(), file) is not file:
                        continue  # The files overlap.
                    if not (records := sound_records([line])):
                        warn_of_damage(file.path, 1, line)
                    elif not job.take(records[0]):
                        return job.records[::-1]
                if job.records and job.is_after(samples):
                    break
    return job.records[::-1]


class _Job:
    """Collects records from the last to the first, and knows those of an earlier job.

    A requeue gives a job a new submission time, but leaves a record then that has the old one,
    or has none.
    """

    def __init__(self, until: float) -> None:
        self._until = until
        self.records: list[AccountingRecord] = []
        self.submitted = 0.0
        """No record of it is older. 0 while that is not known."""

    def take(self, record: AccountingRecord) -> bool:
        """False if it is of an earlier job, from before the ids wrapped around."""
        if written_at(record) >= self._until:
            return True
        if self.records and record.owner != self.records[0].owner:
            return False
        if record.ended and self._is_older(record):
            return False
        self.records.append(record)
        if not record.submitted:
            self.submitted = 0
        elif not record.pe_task:  # A remote task has the time of its own qrsh.
            self.submitted = min(self.submitted or math.inf, record.submitted.timestamp())
        return True

    def is_after(self, lines: Sequence[bytes]) -> bool:
        dated = list(filter(written_at, sound_records(lines)))
        return bool(dated) and all(map(self._is_older, dated))

    def _is_older(self, record: AccountingRecord) -> bool:
        return written_at(record) < self.submitted - CLOCK_SKEW


def _stretches(stream: BufferedIOBase, file: HistoryFile) -> Iterator[Blocks]:
    """From the last to the first. A compressed file can only be read as one."""
    if file.is_compressed:
        yield Blocks(stream)
        return
    end = file.status.st_size
    for offset in range(end - STRETCH, 0, -STRETCH):
        stream.seek(offset)
        start = min(end, offset + len(stream.readline(LONGEST_LINE)))
        yield Blocks(stream, end - start)
        end = start
    stream.seek(0)
    yield Blocks(stream, end)
