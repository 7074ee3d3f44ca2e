"""Checking a parallel environment by using it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from sgetools.core.errors import CommandError, InputError
from sgetools.core.files import StrPath
from sgetools.core.render import render
from sgetools.engine.attachment import PE_LIST
from sgetools.engine.cell import Cell
from sgetools.engine.hosts import QueueInstance, parse_queue_instances
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import qstat
from sgetools.parallel.checks import BURN_SECONDS, NAMES, Check, Judge
from sgetools.parallel.manifest import installed_in
from sgetools.parallel.probe import Report, Workspace, poll, workspace
from sgetools.parallel.scripts import SCRIPTS

CLEANUP_SECONDS = 10
_SILENCE_SECONDS = 3
_UNUSABLE = set("duEDCsSco")  # Being full, or over a load threshold, passes.


def verify(
    cell: Cell,
    name: str,
    *,
    user: str | None = None,
    folder: StrPath | None = None,
    slots: int | None = None,
    timeout: float = 120,
) -> list[Check]:
    """Run small jobs in a PE, and judge what they see. `timeout` limits each wait for slots.

    Root submits as `user`, or as SUDO_USER. The jobs write in `folder`, which the nodes must see.
    """
    pe = cell.config.get("pe", name)
    queues = []
    if PE_LIST.places_of(name, cell.config.all("queue")):
        queues = parse_queue_instances(qstat(cell.runner, "-f", "-s", "r", "-pe", name))
        queues = [queue for queue in queues if queue.slots]
    usable = [queue for queue in queues if _UNUSABLE.isdisjoint(queue.state)]
    if not usable:
        remedy = f"qconf -aattr queue pe_list {name} QUEUE; or see qstat -f -explain E -pe {name}"
        return _stopped([Check("scripts", "fail", "no working queue offers the PE", remedy)])

    with workspace(cell, user, folder) as space:
        # First, since a job whose start script is missing would put its queue in error.
        _look_for_scripts(cell, space, pe, usable, timeout)
        presence, checks = space.read("present.*.out"), []
        if not presence["lacks"]:
            checks = _use(cell, space, pe, usable, slots, timeout)
            for word, lines in space.read("found.*").items():  # On hosts that run no serial job.
                presence[word] += lines
        return _stopped([_scripts(presence, pe, queues), *checks])


def _stopped(checks: Sequence[Check]) -> list[Check]:
    by_name = {check.name: check for check in checks}
    return [by_name.get(name, Check(name, "skip", "no job ran in the PE")) for name in NAMES]


def _look_for_scripts(
    cell: Cell,
    space: Workspace,
    pe: Mapping[str, str],
    usable: Sequence[QueueInstance],
    timeout: float,
) -> None:
    """With a serial job on each host that can run one."""
    if not (scripts := _scripts_of(pe)):
        return
    space.write("present.sh", render("pe/present.sh", scripts=scripts))
    jobs = []
    for host in sorted({queue.host for queue in usable}):
        options = ["-w", "e", "-l", f"hostname={host}", "-o", f"present.{host}.out"]
        with suppress(CommandError):
            jobs.append(space.submit("present.sh", options, host))

    def rows() -> list[JobRow]:
        return [row for row in cell.jobs() if row.id in jobs]

    poll(lambda: all(row.is_error for row in rows()), timeout, interval=0.5)
    if jobs and sum(row.is_error for row in rows()) == len(jobs):
        raise InputError(f"no node can use {space.folder}: name a shared folder with --dir")


def _scripts(report: Report, pe: Mapping[str, str], queues: Sequence[QueueInstance]) -> Check:
    if not _scripts_of(pe):
        return Check("scripts", "skip", "the PE has no scripts")
    if lacking := report["lacks"]:
        where = ", ".join(sorted({words[0] for words in lacking}))
        remedy = "Put the scripts in a folder that every host and user can read, with mode 755."
        return Check("scripts", "fail", f"{lacking[0][1]} cannot be run on {where}", remedy)
    seen = {words[0] for words in report["seen"]}
    unseen = ", ".join(sorted({queue.host for queue in queues} - seen))
    if unseen:
        finding = f"fine on {len(seen)} hosts, but no serial job could check {unseen}"
        return Check("scripts", "skip", finding)
    return Check("scripts", "pass", f"present and executable on {', '.join(sorted(seen))}")


def _scripts_of(pe: Mapping[str, str]) -> list[str]:
    if ours := installed_in(pe):
        return [str(ours[0] / script) for script in SCRIPTS]
    procedures = (pe["start_proc_args"].split(), pe["stop_proc_args"].split())
    # A procedure is [user@]path [arguments]; a path with a variable is known only in a job.
    paths = (words[0] if words[0][0] == "/" else words[0].split("@")[-1] for words in procedures)
    return [path for path in paths if path.upper() != "NONE" and "$" not in path]


def _slots_for_two_hosts(pe: Mapping[str, str], queues: Sequence[QueueInstance]) -> int:
    per_host: Counter[str] = Counter()
    for queue in queues:
        per_host[queue.host] += queue.slots
    rule, largest = pe["allocation_rule"], max(per_host.values())
    if rule.isdigit():
        return int(rule) * min(2, len(per_host))
    wanted = {"$pe_slots": min(2, largest), "$fill_up": largest + 1}.get(rule, 3)
    return max(1, min(wanted, sum(per_host.values()), int(pe["slots"])))


def _use(
    cell: Cell,
    space: Workspace,
    pe: Mapping[str, str],
    usable: Sequence[QueueInstance],
    slots: int | None,
    timeout: float,
) -> list[Check]:
    slots = slots or _slots_for_two_hosts(pe, usable)
    # What our profile's launcher does, whatever the PE has since been changed to allow.
    ours = installed_in(pe)
    starts_first_task = (ours[1].fields if ours else pe)["job_is_first_task"].upper() == "TRUE"
    values = {"starts_first_task": starts_first_task, "burn_seconds": BURN_SECONDS}
    space.write("probe.sh", render("pe/probe.sh", folder=space.folder, **values))
    job = cell.job(space.submit("probe.sh", ["-pe", pe["pe_name"], str(slots), "-o", "job.out"]))

    def errors() -> list[str]:
        details = job.details()
        return [error for task in details.tasks for error in task.errors] if details else ["gone"]

    # A start script that fails has the job tried on the next host, so the first error ends it.
    poll(lambda: space.read("report*") or errors(), timeout)
    if space.read("report*"):
        poll(lambda: space.read("report") or errors(), 90)
    if not (report := space.read("report")):
        reasons = errors()
        job.delete()
        said = space.shell('cat "$0"/job.out "$0"/*.p[eo]*').stdout.decode(errors="replace")
        cause = " ".join([*reasons, *said.split()])[:500] or f"not within {timeout:g} s"
        remedy = (
            "Mend the start script."
            if "pe_start" in cause
            else "Try another --slots, --timeout or --dir."
        )
        return [Check("tasks", "fail", f"a job of {slots} slots did not run: {cause}", remedy)]

    judge = Judge(pe, report, _host_identity(cell, report), len({queue.host for queue in usable}))
    job.delete()
    survivors = _survivors(space)
    job.wait(timeout)
    return [
        judge.machines(),
        judge.wrapper(),
        judge.tasks(),
        judge.variables(),
        judge.accounting(job.accounting()),
        judge.cleanup(survivors),
    ]


def _survivors(space: Workspace) -> set[str]:
    """The hosts whose orphan still beats when its time is up."""
    deadline = time.monotonic() + CLEANUP_SECONDS
    while True:
        is_last = time.monotonic() >= deadline
        before = space.read("beat.*")
        time.sleep(_SILENCE_SECONDS)
        after = space.read("beat.*")
        beating = {host for host in {*before, *after} if before[host] != after[host]}
        if is_last or not beating:
            return beating


def _host_identity(cell: Cell, report: Report) -> Callable[[str], str]:
    """Grid Engine resolves aliases. MPI_HOST may be a name that only the PE knows."""
    master, own_names = report["granted"][0][0], report["master"][0]

    @cache
    def same_host(name: str) -> str:
        if name in own_names:
            name = master
        elif name.replace(".", "").replace("-", "").replace("_", "").isalnum():
            found = cell.config.find("host", name.lstrip("-"))
            name = found.name if found else name
        return name.lower().partition(".")[0]

    return same_host
