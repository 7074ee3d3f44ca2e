"""Why a job waits, or how it ended."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sgetools.admin.diagnosis.endings import ending_reasons, requeue_reasons
from sgetools.admin.diagnosis.holds import rows_of
from sgetools.admin.diagnosis.job_errors import error_reasons
from sgetools.admin.diagnosis.reasons import Explanation, Reason, attempt
from sgetools.admin.diagnosis.started import started_reasons
from sgetools.admin.diagnosis.survey import Survey
from sgetools.admin.diagnosis.waiting import waiting_reasons
from sgetools.core.errors import InputError, NotFoundError
from sgetools.engine.accounting import AccountingFile, AccountingRecord
from sgetools.engine.cell import Cell
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import job_details, list_jobs
from sgetools.engine.request import HasId, job_id
from sgetools.engine.results import of_latest_job


def why(cell: Cell, job: int | str | HasId, task: int | None = None) -> Explanation:
    """Say why a job waits, is in error or is suspended, or how it ended. Nothing is changed.

    `job` is a job, its id, or `"ID.TASK"`. Raises `NotFoundError` if the cell knows no such job.
    """
    if isinstance(job, str) and (dotted := re.fullmatch(r"([0-9]+)\.([0-9]{1,18})", job)):
        job, task = dotted[1], int(dotted[2])
    number, survey = job_id(job), Survey(cell)
    # qstat would take a larger number for a name, or for another job.
    details = job_details(cell.runner, number) if 0 < number < 2**32 else None
    if details and task is not None and task not in (details.array or ()):
        has = f"the tasks {details.array}" if details.array else "no tasks"
        raise InputError(f"job {number} has {has}, and so no task {task}")
    with ThreadPoolExecutor(3) as pool:
        if details and (details.array or not details.tasks):
            survey.read_ahead(pool)  # A long list of jobs takes as long as all the rest.
        rows = rows_of(survey.jobs, number, task) if details else []
    if details and rows:
        return _listed(survey, details, task, rows)
    return _gone(survey, number, task, details)


def _listed(
    survey: Survey, job: JobDetails, task: int | None, rows: Sequence[JobRow]
) -> Explanation:
    waiting = [row for row in rows if row.is_pending]
    started = [row for row in rows if row.queue and not row.is_pending]
    reasons: list[Reason] = []
    never = False
    if any(row.is_error for row in rows):
        reasons += error_reasons(job, task)
    if waiting:
        found, never = waiting_reasons(survey, job, task, waiting)
        reasons += found
    if started:
        reasons += started_reasons(survey, job, started)
    if any("R" in row.state for row in rows):
        with attempt("why it was requeued", survey.unchecked):
            reasons += requeue_reasons(survey, _records(survey, job.id, task))
    states = {
        "error": any(row.is_error for row in rows),
        "deleting": any(row.is_being_deleted for row in rows),
        "suspended": any(row.is_suspended for row in started),
        "running": bool(started),
        "waiting": any(not row.is_held for row in waiting),
    }
    state = next((state for state, holds in states.items() if holds), "held")
    unchecked = tuple(dict.fromkeys(survey.unchecked))
    return Explanation(job.id, job.name, job.owner, state, (*reasons,), never, unchecked)


def _records(survey: Survey, number: int, task: int | None) -> list[AccountingRecord]:
    path = AccountingFile(survey.cell.common).path
    if not os.access(path, os.R_OK):
        survey.unchecked.append(f"the accounting file ({path} cannot be read on this host)")
        return []
    records = of_latest_job(survey.cell.accounting(number))
    return [record for record in records if task in (None, record.task)]


def _gone(survey: Survey, number: int, task: int | None, job: JobDetails | None) -> Explanation:
    if records := _records(survey, number, task):
        outcome, reasons = ending_reasons(survey, records)
        name, owner, unchecked = records[-1].name, records[-1].owner, (*survey.unchecked,)
        return Explanation(number, name, owner, outcome.value, (*reasons,), unchecked=unchecked)
    recent = rows_of(list_jobs(survey.cell.runner, ["*"], "z"), number, task)
    known = job or next(iter(recent), None)
    label = f"job {number}{'' if task is None else f'.{task}'}"
    if known is None:
        raise NotFoundError(
            f"{label} is not in the queue, and no accounting record of it was found. Check the id. "
            "It may have been deleted before it started, or have ended in the last few seconds."
            + "".join(f"\nNot checked: {text}" for text in survey.unchecked)
        )
    reason = Reason(
        "no-record",
        "It has no accounting record: it was deleted before it started, or it ended so lately "
        "that the record is not written yet.",
        "Ask again in a minute. If there is still none, it was deleted.",
    )
    unchecked = (*survey.unchecked,)
    return Explanation(number, known.name, known.owner, "unknown", (reason,), unchecked=unchecked)
