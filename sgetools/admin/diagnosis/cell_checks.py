"""The checks of a cell's queues, parallel environments, licences and jobs."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.host_checks import on_this_host
from sgetools.admin.diagnosis.obstacles import find_obstacles
from sgetools.admin.diagnosis.placement import ONE_HOST
from sgetools.admin.diagnosis.queue_states import state_kinds, state_reasons
from sgetools.admin.diagnosis.reasons import counted, listed
from sgetools.admin.diagnosis.survey import Survey
from sgetools.admin.diagnosis.waiting import NO_SCHEDULER, scheduler_runs
from sgetools.core.errors import InputError, NotAuthorizedError
from sgetools.engine.field_values import split_list
from sgetools.engine.hosts import QueueInstance
from sgetools.engine.job_details import parse_job_details
from sgetools.engine.qstat import qstat
from sgetools.licenses.settings import load_settings
from sgetools.licenses.status import read_status
from sgetools.parallel.manifest import installed_in

_CALLING_QRSH = ("mpich", "openmpi")
"""The profiles whose launchers need no wrapper."""
_FAULTS = ("unreachable", "queue-error", "ambiguous")
_KINDS_OF_JOB_READ = 500
_FINDINGS_ON_JOBS = 20
_ROW = re.compile(r"<job_list.*?<JB_job_number>(\d+)<(.*?)</job_list>", re.DOTALL)
_REQUEST = re.compile(r"<(?:JB_owner|JB_project|hard_req|master_hard|requested_pe)[^<]*")
_CHECKPOINT = re.compile(r"Checkpoint Env\.: +(\S+)")
_PROFILES = {
    **dict.fromkeys(("sh", "bash", "dash", "ksh"), "/etc/profile"),
    **dict.fromkeys(("csh", "tcsh"), "/etc/csh.login"),
    "zsh": "/etc/zsh/zprofile",
}
_PATH_RESET = re.compile(
    r"\s*(export\s+PATH=|PATH=|setenv\s+PATH\s|set\s+path\s*=)(?!.*\$\{?path)", re.I
)


def check_scheduler(survey: Survey) -> Iterator[Finding]:
    if not scheduler_runs(survey):
        yield Finding(**vars(NO_SCHEDULER))


def check_queues(survey: Survey) -> Iterator[Finding]:
    for kind in _FAULTS:
        if found := [each for each in survey.instances if kind in state_kinds(each)]:
            yield from (Finding(**vars(each)) for each in state_reasons(survey, kind, found))
    idle = (host for host in survey.cell.hosts() if not host.queues)
    if silent := listed(host.name for host in idle if host.load is None):
        text = f"The qmaster hears nothing from {silent}, on which there is no queue."
        yield warning("unreachable", text, "Start sge_execd there, or remove it with qconf -de.")
    if not survey.instances:
        yield Finding("no-queue", "No host has a queue, so no job can run.", "Add one: qconf -aq")
    elif all("d" in each.state for each in survey.instances):
        for reason in state_reasons(survey, "disabled", survey.instances):
            text = f"No queue is open. {reason.text}"
            yield warning(reason.kind, text, reason.remedy, reason.command)


def check_parallel(survey: Survey) -> Iterator[Finding]:
    offers = defaultdict(list)
    for instance in survey.instances:
        for name in split_list(survey.setting(instance, "pe_list")):
            offers[name].append(instance)
    for name, pe in survey.objects("pe").items():
        hosts = {instance.host for instance in offers[name]}
        is_spread = len(hosts) > 1 and pe["allocation_rule"] != ONE_HOST
        if is_spread and pe["control_slaves"].upper() != "TRUE":
            yield warning(
                "loose-pe",
                f"The PE {name} is loose: it spans hosts with control_slaves FALSE, so its remote "
                "tasks are not accounted for, and outlive qdel.",
                "Replace it with `sgetools pe install PROFILE --replace` or, if its launcher "
                "calls qrsh by itself, run:",
                shlex.join(["qconf", "-mattr", "pe", "control_slaves", "TRUE", name]),
            )
        if "-catch_rsh" in pe["start_proc_args"].split():
            yield from _hidden_wrapper(survey, name, offers[name])


def _hidden_wrapper(survey: Survey, name: str, instances: list[QueueInstance]) -> Iterator[Finding]:
    ours = installed_in(survey.objects("pe")[name])
    if ours and ours[1].profile in _CALLING_QRSH:
        return
    shells = set()
    for instance in instances:
        local = survey.objects("config").get(instance.host)
        logins = (local and local.get("login_shells")) or survey.config.get("login_shells", "")
        shell = os.path.basename(survey.setting(instance, "shell"))
        # A job may choose its own with -S, and mostly chooses one of these.
        shells |= {shell, "sh", "bash"} & {*split_list(logins)} & _PROFILES.keys()
    files = {_PROFILES[shell] for shell in shells}
    resetting = {
        f for f in files if any(map(_PATH_RESET.match, on_this_host(survey.cell, "cat", f)))
    }
    if hiding := sorted(shell for shell in shells if _PROFILES[shell] in resetting):
        line = '. "$TMPDIR/pe.env"' if ours else 'PATH="$TMPDIR:$PATH"'
        yield warning(
            "login-shell",
            f"Jobs start {' and '.join(hiding)} as a login shell, and {listed(sorted(resetting))} "
            f"on this host sets PATH afresh. That hides the rsh wrapper of the PE {name}, and its "
            "tasks then run loose.",
            f"Take {' and '.join(hiding)} out of login_shells with qconf -mconf, or have each job "
            f"script begin with: {line}",
        )


def check_licenses(survey: Survey) -> Iterator[Finding]:
    try:
        licenses = load_settings(survey.cell).licenses
    except InputError as error:
        yield Finding("license", f"The licence settings are damaged: {error}", "Mend that file.")
        return
    if not licenses:
        return
    status = None
    with suppress(NotAuthorizedError):  # Without a daemon it needs qconf.
        status = read_status(survey.cell)
    status = status if status and status.from_daemon else None
    taken = None if status else survey.license_round
    for problem in status.problems if status else taken.problems if taken else ():
        remedy = "Mend that. To see what the servers say:"
        yield Finding("license", f"Licences: {problem}.", remedy, "sgetools license status")
    if status:
        return
    serve = "Keep `sgetools license serve` running"
    if taken and taken.changes:
        stale = listed(
            f"{n} is {taken.values[n]} and should be {v}" for n, v in taken.changes.items()
        )
        text = f"Licence counts are stale, and no licence daemon keeps them: {stale}."
        yield Finding("stale-license", text, f"{serve}. To set them once:", "sgetools license sync")
    elif any(each.is_contested for each in licenses.values()):
        text = (
            "No licence daemon is at work, so the counts go stale unless something else sets them."
        )
        yield warning("license-daemon", text, f"{serve}.")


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
    data = qstat(survey.cell.runner, "-j", ",".join(map(str, firsts))) if firsts else None
    found = 0
    for job in parse_job_details(data) if data else ():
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
