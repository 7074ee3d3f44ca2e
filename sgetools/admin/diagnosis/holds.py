"""What keeps a waiting job from being considered at all: holds, times and counts of jobs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

from sgetools.admin.diagnosis.phrases import counted, listed, local_time
from sgetools.admin.diagnosis.reasons import Reason, attempt
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import list_jobs
from sgetools.engine.xml import parse_xml

_HOLDS = {
    "u": ("a user hold", "Its owner"),
    "o": ("an operator hold", "An operator"),
    "s": ("a system hold", "A manager"),
}


def rows_of(rows: Iterable[JobRow], job: int, task: int | None) -> list[JobRow]:
    return [
        row
        for row in rows
        if row.id == job and (task is None or any(task in tasks for tasks in row.tasks))
    ]


def task_words(rows: Iterable[JobRow]) -> str:
    """`task 3` or `tasks 1-4, 7`; empty for a plain job."""
    ranges = sorted((tasks for row in rows for tasks in row.tasks), key=lambda tasks: tasks.first)
    words = (
        f"{r.first}-{r.last}{f':{r.step}' if r.step > 1 else ''}" if len(r) > 1 else r.first
        for r in ranges
    )
    return f"task{'s' if sum(map(len, ranges)) > 1 else ''} {listed(words)}" if ranges else ""


def hold_reasons(survey: Survey, job: JobDetails, task: int | None) -> Iterator[Reason]:
    def held(kind: str) -> list[JobRow]:
        return rows_of(list_jobs(survey.cell.runner, [job.owner], f"h{kind}"), job.id, task)

    with ThreadPoolExecutor(len(_HOLDS)) as pool:
        found = dict(zip(_HOLDS, pool.map(held, _HOLDS)))
    for kind, (hold, who) in _HOLDS.items():
        if found[kind]:
            tasks = task_words(found[kind]) if task is None else ""
            text = f"It has {hold}{tasks and ' on ' + tasks}."
            command = f"qrls -h {kind} {job.id}{f'.{task}' if task else ''}"
            yield Reason("hold", text, f"{who} can release it:", command)
    dependencies = (
        ("-hold_jid", job.predecessors, "It waits for the end of"),
        ("-hold_jid_ad", job.array_predecessors, "Each task waits for its counterpart in"),
    )
    for option, numbers, waits in dependencies:
        if numbers:
            yield _dependency(survey, numbers, f"{waits} {{}} ({option}).")


def _dependency(survey: Survey, numbers: Sequence[int], text: str) -> Reason:
    wanted = set(numbers)
    rows = [row for row in survey.jobs if row.id in wanted]
    rows.sort(key=lambda row: (not row.is_error, not row.is_held))  # Those that need a hand.
    jobs = listed(f"job {row.id} ({row.name}, {_state(row)})" for row in rows)
    first = rows[0].id if rows else numbers[0]
    remedy = "To see what that job waits for:"
    return Reason(
        "dependency", text.format(jobs or f"job {first}"), remedy, f"sgetools why {first}"
    )


def _state(row: JobRow) -> str:
    if row.is_pending:
        return "held" if row.is_held else "waiting"
    return "in error" if row.is_error else "suspended" if row.is_suspended else "running"


def time_reasons(survey: Survey, job: JobDetails) -> Iterator[Reason]:
    if job.start_after and job.start_after > datetime.now(timezone.utc):
        text = f"It may not start before {local_time(job.start_after)} (-a)."
        command = f'qalter -a "$(date +%Y%m%d%H%M.%S)" {job.id}'
        yield Reason("start-time", text, "To let it start now:", command)
    if job.advance_reservation:
        with attempt(f"advance reservation {job.advance_reservation}", survey.unchecked):
            done = survey.cell.runner.run("qrstat", "-ar", str(job.advance_reservation), "-xml")
            found = parse_xml(done.stdout, "qrstat")
            if found.findtext(".//state", "").lower() == "w":
                start = found.findtext(".//start_time", "").replace("T", " ")
                text = f"Its advance reservation {job.advance_reservation} begins at {start}."
                yield Reason("advance-reservation", text, "It waits until then.")


def count_reasons(survey: Survey, job: JobDetails) -> Iterator[Reason]:
    started = [row for row in survey.jobs if row.queue and row.owner == job.owner]
    tasks = sum(row.id == job.id for row in started)
    run = f"It has {counted(tasks, 'task')} running"
    if 0 < job.concurrency <= tasks:
        text = f"{run}, and allows itself {job.concurrency} at once (-tc)."
        command = f"qalter -tc {2 * tasks} {job.id}"
        yield Reason("task-limit", text, "The next starts when one ends. To run more:", command)
    if tasks and 0 < _whole(survey.config.get("max_aj_instances", "")) <= tasks:
        text = f"{run}, the most that the cell allows one array (max_aj_instances)."
        yield Reason("task-limit", text, "The next starts when one ends.")
    if 0 < (most := _whole(survey.scheduler.get("maxujobs", ""))) <= len(started):
        yield Reason(
            "user-limit",
            f"{job.owner} has {counted(len(started), 'job')} running, and the scheduler allows "
            f"each user {most} (maxujobs).",
            "It waits until one ends, or an admin raises that with qconf -msconf.",
        )


def _whole(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]+", text) else 0
