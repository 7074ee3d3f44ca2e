"""What a job that has started is doing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sgetools.admin.diagnosis.holds import task_words
from sgetools.admin.diagnosis.phrases import listed, local_time
from sgetools.admin.diagnosis.queue_states import state_kinds, state_reasons
from sgetools.admin.diagnosis.reasons import Reason
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow

_SUSPENDING = ("queue-suspended", "subordinated", "calendar", "load")


def started_reasons(survey: Survey, job: JobDetails, rows: Sequence[JobRow]) -> Iterator[Reason]:
    def subject(some: Sequence[JobRow]) -> str:
        return task_words(some).capitalize() or "It"

    def instances(kind: str, some: Sequence[JobRow]) -> list[QueueInstance]:
        numbers = {task for row in some for tasks in row.tasks for task in tasks} or {1}
        names = {row.queue for row in some}
        names.update(q for task in job.tasks if task.number in numbers for q in task.slots_by_queue)
        return [q for q in survey.instances if q.name in names and kind in state_kinds(q)]

    if lost := instances("unreachable", rows):
        yield from state_reasons(survey, "unreachable", lost)
    if dying := [row for row in rows if row.is_being_deleted]:
        text = f"{subject(dying)} was deleted, and its host has not yet reported its end."
        force = ("If the host is gone for good, a manager can run:", f"qdel -f {_ids(job, dying)}")
        yield Reason("deleting", text, *(force if lost else ()))
    if by_hand := [row for row in rows if "s" in row.state]:
        text = f"{subject(by_hand)} was suspended with qmod."
        yield Reason("suspended", text, "To let it go on:", f"qmod -usj {_ids(job, by_hand)}")
    if by_queue := [row for row in rows if "S" in row.state or "T" in row.state]:
        text = (
            f"{subject(by_queue)} was suspended by its queue, {listed(r.queue for r in by_queue)}."
        )
        yield Reason("suspended", text)
        for kind in _SUSPENDING:
            letters = {"calendar": "C", "load": "A"}.get(kind, "")
            if found := [each for each in instances(kind, by_queue) if letters in each.state]:
                yield from state_reasons(survey, kind, found)
    if running := [row for row in rows if row.is_running and not row.is_being_deleted]:
        since = min((row.started for row in running if row.started), default=None)
        text = f"{subject(running)} started in {listed(row.queue for row in running)}"
        yield Reason("running", text + (f" at {local_time(since)}." if since else "."))


def _ids(job: JobDetails, rows: Sequence[JobRow]) -> str:
    """For a command that must leave the array's other tasks alone."""
    tasks = (f"{job.id}.{task}" for row in rows for tasks in row.tasks for task in tasks)
    return " ".join(tasks) or str(job.id)
