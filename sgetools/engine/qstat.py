"""The calls to qstat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from sgetools.engine.job_rows import JobRow, parse_jobs
from sgetools.engine.runner import Runner

if TYPE_CHECKING:
    from sgetools.engine.job_details import JobDetails


def qstat(runner: Runner, *options: str) -> bytes:
    # In UTC, times that come without a zone are never ambiguous.
    return runner.run("qstat", "-xml", *options, environ={"TZ": "UTC0"}).stdout


def list_jobs(
    runner: Runner, owners: Iterable[str], states: str = "a", options: Iterable[str] = ()
) -> list[JobRow]:
    """Users and states are always named, since an sge_qstat file may narrow the defaults."""
    return parse_jobs(qstat(runner, "-u", ",".join(owners), "-s", states, *options))


def job_details(runner: Runner, job_id: int) -> JobDetails | None:
    return next(details_of(runner, [job_id]), None)


def details_of(runner: Runner, job_ids: Sequence[int]) -> Iterator[JobDetails]:
    """Of those that exist. Unlike a list, `-j` cannot be narrowed by an sge_qstat file."""
    from sgetools.engine.job_details import parse_job_details  # A list starts faster without.

    for start in range(0, len(job_ids), 1000):
        batch = ",".join(map(str, job_ids[start : start + 1000]))
        yield from parse_job_details(qstat(runner, "-j", batch))


def existing_jobs(runner: Runner, job_ids: Sequence[int]) -> set[int]:
    return {job.id for job in details_of(runner, job_ids)}
