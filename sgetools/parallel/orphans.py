"""Processes that ended jobs left on this host. None is signalled without proof."""

from __future__ import annotations

import grp
import os
import pwd
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sgetools.core.errors import SgeToolsError
from sgetools.engine.cell import Cell

if TYPE_CHECKING:
    from sgetools.parallel.processes import Holder

_CLOCK_SLACK = 2  # Grid Engine's times are whole seconds, and a process's is derived from boot.
_KILL_ROUNDS = 50


@dataclass(frozen=True)
class Orphan:
    pid: int
    name: str
    user: str
    job: int | None
    age: float
    cpu: float
    doubt: str
    """Why it is not proven to be an ended job's. Empty for those that may be killed."""
    _holder: Holder = field(repr=False, compare=False)


def find_orphans(cell: Cell) -> list[Orphan]:
    """Raises, rather than guess, if the qmaster or this host's spool folder cannot be read."""
    from sgetools.parallel.processes import holders, parse_gid_range

    host = cell.config.get("host", os.uname().nodename).name
    settings = {**cell.config.get("config"), **(cell.config.find("config", host) or {})}
    active = Path(settings["execd_spool_dir"], host.partition(".")[0], "active_jobs")
    # Processes first: a job that starts meanwhile then shows in the later readings.
    found = [h for h in holders(parse_gid_range(settings["gid_range"])) if not h.is_supervised]
    evidence = _Evidence(cell, active)

    families = defaultdict(list)
    for holder in found:
        if evidence.is_unclaimed(holder):
            families[holder.uid, holder.gids].append(holder)
    orphans = [orphan for family in families.values() for orphan in evidence.judge(family)]
    return sorted(orphans, key=lambda orphan: orphan.pid)


def kill_orphans(cell: Cell) -> tuple[list[Orphan], list[Orphan]]:
    """Kill the proven ones, and what they fork meanwhile. Returns those, and what is left."""
    import psutil

    killed: dict[int, Orphan] = {}
    for _ in range(_KILL_ROUNDS):
        left = find_orphans(cell)
        proven = [orphan for orphan in left if not orphan.doubt]
        if not proven:
            break
        for orphan in proven:
            with suppress(psutil.NoSuchProcess):
                orphan._holder.process.kill()
                killed[orphan.pid] = orphan
        time.sleep(0.02)
    return list(killed.values()), left


class _Evidence:
    def __init__(self, cell: Cell, active: Path) -> None:
        self._active = active
        self._claims = _read_claims(active)
        self._running = defaultdict(list)
        for row in cell.jobs(state="started"):
            self._running[row.id].append(row)

    def is_unclaimed(self, holder: Holder) -> bool:
        """A group id is handed out again, so one in use may still mark an older process."""
        claims = (self._claims.get(gid) for gid in holder.gids)
        return all(since is None or holder.started < since - _CLOCK_SLACK for since in claims)

    def judge(self, family: Sequence[Holder]) -> Iterable[Orphan]:
        """`family` shares its owner and group ids."""
        user, own_groups = _account(family[0].uid)
        is_real = any(gid in own_groups or _is_group(gid) for gid in family[0].gids)
        named = {holder.process.pid: self._named_job(holder) for holder in family}
        # A process that cleared its environment is known only by its relatives.
        shared = {job for job in named.values() if job}
        for holder in family:
            own = named[holder.process.pid]
            is_foreign = not own and "SGE_JOB_SPOOL_DIR" in holder.environ  # Another cell's.
            if is_foreign or (is_real and not own):
                continue
            jobs = {own} if own else shared
            if any(self._is_running(job, holder.started) for job in jobs):
                continue
            doubt = "" if jobs else "neither its environment nor a relative's names a job"
            job = min(jobs)[0] if len({number for number, _ in jobs}) == 1 else None
            age = time.time() - holder.started
            yield Orphan(holder.process.pid, holder.name, user, job, age, holder.cpu, doubt, holder)

    def _named_job(self, holder: Holder) -> tuple[int, int] | None:
        spool = Path(holder.environ.get("SGE_JOB_SPOOL_DIR", ""))
        with suppress(ValueError, IndexError):
            job, task = spool.relative_to(self._active).parts[0].split(".")
            return int(job), int(task)
        return None

    def _is_running(self, job: tuple[int, int], since: float) -> bool:
        """A later attempt, or a later job with the same id, does not count."""
        number, task = job
        return any(
            (not row.tasks or any(task in tasks for tasks in row.tasks))
            and (not row.started or row.started.timestamp() <= since + _CLOCK_SLACK)
            for row in self._running.get(number, ())
        )


def _read_claims(active: Path) -> dict[int, float]:
    """The group ids that tasks hold now, each with the time at which it was given."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError) or error.filename == str(active):
            raise SgeToolsError(
                f"{error.filename} cannot be read ({error.strerror}), so running jobs cannot be "
                "told from ended ones. Run this as root, on an execution host."
            )

    claims = {}
    for folder, _, files in os.walk(active, onerror=refuse):
        if "addgrpid" in files:
            path = Path(folder, "addgrpid")
            try:
                if text := path.read_text().strip():
                    claims[int(text)] = _given_at(path)
            except OSError as error:
                refuse(error)
    return claims


def _given_at(claim: Path) -> float:
    """When the task's shepherd started, by this host's clock; 0 if that is not known."""
    import psutil

    with suppress(OSError, ValueError, psutil.Error):
        shepherd = psutil.Process(int(claim.with_name("pid").read_text()))
        if shepherd.name().startswith("sge_shepherd"):
            return shepherd.create_time()
    return 0


def _account(uid: int) -> tuple[str, list[int]]:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        return str(uid), []
    return account.pw_name, os.getgrouplist(account.pw_name, account.pw_gid)


def _is_group(gid: int) -> bool:
    with suppress(KeyError):
        return bool(grp.getgrgid(gid))
    return False
