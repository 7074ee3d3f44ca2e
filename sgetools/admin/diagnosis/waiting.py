"""Why a job has not started: our own reckoning, held against Grid Engine's where it gives one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from sgetools.admin.diagnosis.dry_run import interpret, lasting_objections, objections
from sgetools.admin.diagnosis.holds import count_reasons, hold_reasons, time_reasons
from sgetools.admin.diagnosis.obstacles import Obstacles, find_obstacles
from sgetools.admin.diagnosis.phrases import counted, listed
from sgetools.admin.diagnosis.reasons import Reason, attempt
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.job_details import JobDetails
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import details_of

_JOBS_AHEAD_READ = 100


def waiting_reasons(
    survey: Survey, job: JobDetails, task: int | None, rows: Sequence[JobRow]
) -> tuple[list[Reason], bool]:
    """For a job's waiting rows: the reasons, and whether it can never start."""
    is_held = all(row.is_held for row in rows)
    reasons = [*hold_reasons(survey, job, task)] if any(row.is_held for row in rows) else []
    gates = [*time_reasons(survey, job), *(() if is_held else count_reasons(survey, job))]
    obstacles = Obstacles()
    if not job.advance_reservation:  # That has set its own resources aside.
        with attempt("whether a queue can take it", survey.unchecked):
            obstacles = find_obstacles(survey, job, lasting_only=is_held or bool(gates))
        obstacles = obstacles if is_held else _held_against_dry_run(survey, job, obstacles)
    reasons += [*gates, *obstacles.reasons]
    if not (is_held or gates or obstacles.reasons):
        reasons += _with_room(survey, job)
    elif obstacles.reasons and not obstacles.lasting and (ahead := _ahead(survey, job)):
        reasons.append(_priority(ahead))
    if not reasons:
        reasons.append(Reason("unknown", "It was held a moment ago, and is no longer."))
    return reasons, obstacles.never


def _held_against_dry_run(survey: Survey, job: JobDetails, found: Obstacles) -> Obstacles:
    if found.lasting:
        # If it finds room, the cell has just changed or this release has other rules.
        return Obstacles() if objections(survey, job) == [] else found
    if _may_be_wrong(survey, job) and (lines := lasting_objections(survey, job)):
        return Obstacles([interpret(survey, job, lines)], lasting=True, never=True)
    return found


def _may_be_wrong(survey: Survey, job: JobDetails) -> bool:
    """We let a PE's master, which a JOB consumable binds, be anywhere. A scheduler may not."""
    if not survey.has_config:
        return True
    rows = (row for name, row in survey.objects("complex").items() if name in job.requests)
    return bool(job.pe) and any(row["consumable"] == "JOB" for row in rows)


def _with_room(survey: Survey, job: JobDetails) -> Iterator[Reason]:
    """For a job in whose way we found nothing."""
    if survey.has_config and not scheduler_runs(survey):
        yield NO_SCHEDULER
        return
    if lines := objections(survey, job):
        yield interpret(survey, job, lines)
        return
    if lines is None:
        survey.unchecked.append(
            f"Grid Engine's own dry run, which is for {job.owner} and managers on a submit host"
        )
    ahead = _ahead(survey, job)
    if reserving := _reserving(survey, ahead):
        yield Reason(
            "reservation",
            f"There is room for it, but most likely that is being saved for job "
            f"{listed(reserving)}, which has a higher priority and a reservation (-R y).",
            "It waits for its turn. With a short h_rt it may fit in before that.",
        )
        return
    if interval := survey.scheduler.get("schedule_interval"):
        text = f"The scheduler, which runs every {interval}, may not have come round to it."
    else:
        text = "The scheduler may not have come round to it, or may limit each user's jobs."
    yield Reason(
        "scheduler",
        f"No obstacle was found. {text}",
        "Ask again later. If it still waits, an admin can have the scheduler log its next run "
        "with qconf -tsm.",
    )
    if ahead:
        yield _priority(ahead)


NO_SCHEDULER = Reason(
    "no-scheduler",
    "The scheduler is not running, so no job starts.",
    "An admin can run:",
    "qconf -at scheduler",
)


def scheduler_runs(survey: Survey) -> bool:
    none = "no scheduling host"
    return none not in survey.cell.runner.run("qconf", "-sss", harmless=none).said


def _ahead(survey: Survey, job: JobDetails) -> list[JobRow]:
    waiting = (row for row in survey.jobs if row.is_pending and not row.is_held)
    return list(takewhile(lambda row: row.id != job.id, waiting))


def _priority(ahead: Sequence[JobRow]) -> Reason:
    count = counted(len({row.id for row in ahead}), "waiting job")
    first = listed(row.id for row in ahead[:3])
    text = f"The scheduler considers {count} before it, beginning with {first}."
    return Reason("priority", text, "They get the first chance at whatever becomes free.")


def _reserving(survey: Survey, ahead: Sequence[JobRow]) -> list[int]:
    if not ahead or survey.scheduler.get("max_reservation") == "0":
        return []
    others = details_of(survey.cell.runner, [row.id for row in ahead[:_JOBS_AHEAD_READ]])
    return [other.id for other in others if other.reserves]
