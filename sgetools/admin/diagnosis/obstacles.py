"""Whether any queue can take a job: now, or ever."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sgetools.admin.diagnosis.limits import placements
from sgetools.admin.diagnosis.placement import (
    Limit,
    ever,
    is_global_count,
    now,
)
from sgetools.admin.diagnosis.queue_states import NO_QUEUE
from sgetools.admin.diagnosis.reasons import Reason
from sgetools.admin.diagnosis.survey import Survey
from sgetools.admin.diagnosis.wording import Wording
from sgetools.engine.job_details import JobDetails


@dataclass(frozen=True)
class Obstacles:
    reasons: Sequence[Reason] = ()
    lasting: bool = False
    """They would keep the job out of an idle, healthy cell too."""
    never: bool = False
    """They are lasting, and not just a global count, which a site's script may move."""


def find_obstacles(survey: Survey, job: JobDetails, *, lasting_only: bool = False) -> Obstacles:
    options = placements(survey, job, idle=lasting_only)
    if not options or not survey.instances:
        no_pe = Reason("pe", f"No PE matches {job.pe}.", "Ask for another: qconf -spl lists them.")
        return Obstacles([no_pe if survey.instances else NO_QUEUE], True, True)
    possible = [option for option in options if option.fits(ever)]
    if possible and (lasting_only or any(option.fits(now) for option in possible)):
        return Obstacles()
    reasons = [
        reason
        for option in possible or options
        for reason in Wording(survey, job, option, lasting=not possible).reasons()
    ]
    never = not possible and not any(option.fits(_with_any_count) for option in options)
    return Obstacles(list(dict.fromkeys(reasons)), not possible, never)


def _with_any_count(limit: Limit) -> float:
    return math.inf if is_global_count(limit) else limit.ever
