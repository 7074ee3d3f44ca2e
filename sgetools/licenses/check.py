"""The check just before a job starts, for tokens that were taken since the last round."""

from __future__ import annotations

import dataclasses
import logging
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from sgetools.core.errors import InputError, LicenseServerError, NotFoundError
from sgetools.core.plan import Plan, note
from sgetools.core.render import render
from sgetools.engine.cell import Cell
from sgetools.engine.prolog import REQUEUE_VERDICT, plan_add_hook, plan_remove_hook
from sgetools.licenses import requeue
from sgetools.licenses.rounds import take_round
from sgetools.licenses.settings import LicenseSettings

log = logging.getLogger(__name__)


def hook_path(cell: Cell) -> Path:
    return cell.common / "sgetools" / "license-check" / "check.sh"


def plan_check(cell: Cell, settings: LicenseSettings, *, replace: bool = False) -> Plan:
    """Set the check up, or take it away, as the settings have it."""
    names = [n for n, lic in sorted(settings.licenses.items()) if lic.is_contested]
    if not (settings.check and names):
        return plan_remove_hook(cell.config, hook_path(cell))
    script = render(
        "license/check.sh",
        root=cell.root,
        cell=cell.name,
        binaries=os.path.dirname(cell.runner.argv(["qstat"])[-1]),
        port=cell.runner.environ.get("SGE_QMASTER_PORT"),
        python=sys.executable,
        names=names,
        verdict=REQUEUE_VERDICT,
        limit=int(settings.timeout) + requeue.LONGEST_PAUSE + 60,
    )
    plan = plan_add_hook(cell.config, hook_path(cell), script, replace=replace)
    may_ask = {*cell.config.names("admin_host"), *cell.config.names("submit_host"), "global"}
    if refused := sorted(set(cell.config.names("host")) - may_ask):
        plan += note(
            "Jobs start without their licence check on a node that is neither a submit nor an "
            f"admin host. To mend that: qconf -as {','.join(refused)}"
        )
    return plan


def check_job(cell: Cell, environ: Mapping[str, str] = os.environ) -> int:
    """The exit status for the present job's prolog: 0 to start, or 99 after a pause.

    It raises where it cannot tell, and the job should then start.
    """
    job_id = requeue.present_job(environ)
    if not job_id:
        raise InputError("JOB_ID is not set: this check is for a job's prolog")
    taken = take_round(cell, values=False)
    job = next((job for job in taken.jobs if job.id == job_id), None)
    if job is None:
        raise NotFoundError(f"qstat does not list job {job_id} as started")
    # Later jobs leave room for this one. If all made way for each other, none would start.
    earlier = [other for other in taken.jobs if (other.started, other.id) < (job.started, job.id)]
    counts = dataclasses.replace(taken, jobs=earlier).counts
    faults = [cause for s in taken.report.sections if s.is_local_fault for cause in s.failures]
    short = []
    for name, request in job.requests:
        count = counts.get(name)
        if count and count.license.is_contested:
            needed = job.tokens(request, count.license.per_slot)
            if needed > count.free:
                if count.problem and faults:
                    raise LicenseServerError("; ".join(faults))
                cause = f", as {count.problem}" if count.problem else ""
                short.append(f"needs {needed} of {name}, and finds {count.free} free{cause}")
    attempts = requeue.Attempts("check", environ)
    if short:
        shortage = f"job {job_id} {'; '.join(short)}"
        if not requeue.can_requeue(environ):
            log.warning("%s. It cannot be requeued, so it starts.", shortage)
        elif (attempt := attempts.add()) <= (bound := taken.settings.tries):
            log.warning("%s. It is requeued (%d of at most %d times).", shortage, attempt, bound)
            time.sleep(requeue.pause(attempt))  # The daemon lowers the count meanwhile.
            return requeue.REQUEUE
        else:
            log.warning("%s. It has been requeued %d times, so it starts.", shortage, bound)
    attempts.forget()
    return 0
