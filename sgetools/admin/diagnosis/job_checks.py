"""The check for waiting jobs that are in error, or can never run."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.obstacles import find_obstacles
from sgetools.admin.diagnosis.phrases import counted, listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.engine.qstat import details_of, qstat

_KINDS_OF_JOB_READ = 500
_FINDINGS_ON_JOBS = 20
_ROW = re.compile(r"<job_list.*?<JB_job_number>(\d+)<(.*?)</job_list>", re.DOTALL)
_REQUEST = re.compile(r"<(?:JB_owner|JB_project|hard_req|master_hard|requested_pe)[^<]*")
_CHECKPOINT = re.compile(r"Checkpoint Env\.: +(\S+)")


def _checkpoints(survey: Survey) -> dict[str, str]:
    """By waiting job, its -ckpt, which qstat's XML leaves out."""
    if survey.has_config and not survey.objects("checkpoint"):
        return {}
    listing = survey.cell.runner.run("qstat", "-u", "*", "-s", "p", "-r").said
    jobs = re.findall(r"(?m)^ *(\d+) .*((?:\n +[^\d ].*)*)", listing)
    return {job: found[1] for job, rest in jobs if (found := _CHECKPOINT.search(rest))}


def check_jobs(survey: Survey) -> Iterator[Finding]:
    listing = qstat(survey.cell.runner, "-u", "*", "-s", "p", "-r", "-ext").decode(errors="replace")
    alike, errors = defaultdict(list), []
    checkpoints = _checkpoints(survey)
    for number, row in _ROW.findall(listing):
        alike[checkpoints.get(number), "".join(_REQUEST.findall(row))].append(number)
        errors += [number] if re.search(r"<state>\w*E", row) else []
    if errors:
        text = f"In error, and staying so until someone acts: job {listed(errors)}."
        yield warning("job-error", text, "To see the cause:", f"sgetools why {errors[0]}")
    # Jobs that ask for the same stand or fall together, so one of each kind is read.
    groups = {int(jobs[0]): list(dict.fromkeys(jobs)) for jobs in alike.values()}
    firsts = sorted(groups)[:_KINDS_OF_JOB_READ]
    if rest := len(groups) - len(firsts):
        survey.unchecked.append(f"the {counted(rest, 'newest kind')} of waiting job (too many)")
    found = 0
    for job in details_of(survey.cell.runner, firsts):
        if job.advance_reservation:
            continue
        if found == _FINDINGS_ON_JOBS:
            survey.unchecked.append(f"waiting jobs after {job.id} (too many can never run)")
            break
        obstacles = find_obstacles(survey, job, lasting_only=True)
        if obstacles.lasting:
            found += 1
            verdict = "can never run" if obstacles.never else "cannot run at the present counts"
            reasons = " ".join(reason.text for reason in obstacles.reasons)
            best = max(obstacles.reasons, key=lambda reason: bool(reason.command))
            text = f"Job {listed(groups[job.id])} of {job.owner} {verdict}. {reasons}"
            yield warning("impossible-job", text, best.remedy, best.command)
