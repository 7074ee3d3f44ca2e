"""What finished jobs used: one job, or totals over a period."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Union

from sgetools.admin.accounting_files import HistoryFile, find_files
from sgetools.admin.job_search import find_job
from sgetools.admin.name_filters import Names, as_names
from sgetools.admin.usage_figures import JobUsage, Usage, job_usage
from sgetools.core.errors import InputError, NotFoundError, SgeToolsError, how_to_install, unknown
from sgetools.engine.times import parse_moment, parse_period

if TYPE_CHECKING:
    from sgetools.core.files import StrPath
    from sgetools.engine.cell import Cell

log = logging.getLogger(__name__)

Moment = Union[str, date, None]

KEYS = {
    "user": "owner",
    "group": "group",
    "project": "project",
    "department": "department",
    "account": "account",
    "queue": "qname",
    "host": "hostname",
    "pe": "granted_pe",
    "license": "license",
}
"""What totals can be taken by, and the accounting file's names for it."""

_KNOWN_WHILE_RUNNING = {"license", "user", "queue", "host"}


class UsageHistory:
    """The accounting files of a cell; by default, of the one that `Cell()` finds.

    `files` are other accounting files, or folders of them, to read in place of the cell's.
    """

    def __init__(self, cell: Cell | None = None, files: StrPath | Iterable[StrPath] = ()) -> None:
        self._given_cell = cell
        many = [files] if isinstance(files, (str, os.PathLike)) else files
        self._places = [Path(file) for file in many]
        if not self._places:
            from sgetools.engine.location import locate

            self._places = [(cell or locate(os.environ, None, None)).common]

    def job(self, job_id: int, *, until: Moment = None) -> JobUsage:
        """Every run of a job. Where ids have wrapped around, the last job before `until`."""
        records = find_job(self._files(), int(job_id), _period(None, until, None)[1])
        if not records:
            raise NotFoundError(
                f"job {job_id} has no accounting record in {', '.join(map(str, self._places))}. "
                "A record appears up to 15 s after a job ends; for one that waits or runs, "
                f"try: sgetools jobs {job_id}"
            )
        return job_usage(records, self._per_slot)

    def totals(
        self,
        by: Names = "user",
        *,
        since: Moment = None,
        until: Moment = None,
        during: str | None = None,
        users: Names = (),
        projects: Names = (),
        queues: Names = (),
        licenses: Names = (),
        running: bool = False,
    ) -> list[Usage]:
        """Totals of the runs that ended in a period, sorted by key. Needs the extra `usage`.

        `by` is one or more of user, group, project, department, account, queue, host, pe and
        license, or `()` for one grand total. `licenses` are the complexes to report, by default
        the cell's licences. `running` adds the licences that running jobs have held so far.
        `users`, `projects` and `queues` are shell patterns.
        """
        keys = {key: KEYS.get(key, "") for key in as_names(by)}
        filters = {
            "user": as_names(users),
            "project": as_names(projects),
            "queue": as_names(queues),
        }
        where = {key: names for key, names in filters.items() if names}
        _check(list(keys), list(where), bool(licenses), running)
        period = _period(since, until, during)
        if not find_spec("polars"):
            raise SgeToolsError(f"totals need an extra: {how_to_install('usage')}")
        from sgetools.admin.usage_totals import Totals

        counted = self._licenses(as_names(licenses)) if "license" in keys else []
        columns = {KEYS[key]: names for key, names in where.items()}
        totals = Totals(keys, columns, period, counted, self._per_slot)
        totals.add_files(self._files(period[0]))
        if running:
            totals.add_running(self._cell.jobs(state="started", requests=True))
        return totals.result()

    def _files(self, since: float = -math.inf) -> list[HistoryFile]:
        files = find_files(self._places, since)
        if not files and not find_files(self._places):
            log.warning(
                "There are no accounting records in %s. If jobs have ended, run this on the "
                "qmaster's host, and check accounting=true in reporting_params (qconf -sconf).",
                ", ".join(map(str, self._places)),
            )
        return files

    @cached_property
    def _cell(self) -> Cell:
        from sgetools.engine.cell import Cell

        return self._given_cell or Cell()

    @cached_property
    def _complexes(self) -> dict[str, dict[str, str]]:
        return {row.name: dict(row) for row in self._cell.config.all("complex")}

    @cached_property
    def _once_per_job(self) -> set[str]:
        try:
            rows = self._complexes.items()
        except SgeToolsError as error:
            log.warning("Taking memory requests as per slot, since qconf -sc failed: %s", error)
            return set()
        return {name for name, row in rows if row["consumable"].upper() in ("JOB", "HOST")}

    def _per_slot(self, name: str) -> bool:
        return name not in self._once_per_job

    def _licenses(self, asked: Sequence[str]) -> list[str]:
        from sgetools.licenses.settings import load_settings

        complexes = self._complexes
        full_names = {row["shortcut"]: name for name, row in complexes.items()}
        names = [n if n in complexes else full_names.get(n, n) for n in asked]
        if missing := [name for name in names if name not in complexes]:
            log.warning("No complex now, and counted per slot: %s", ", ".join(missing))
        names = names or list(load_settings(self._cell).licenses)
        names = names or [
            name
            for name in self._cell.config.complex_values()
            if complexes[name]["consumable"].upper() != "NO"
            and complexes[name]["type"].upper() in ("INT", "DOUBLE")
            and name != "slots"
        ]
        if not names:
            log.warning("This cell counts no licences. Name the complexes to report.")
        return list(dict.fromkeys(names))


def _check(keys: Sequence[str], filters: Sequence[str], licenses: bool, running: bool) -> None:
    for key in keys:
        if key not in KEYS:
            raise unknown("key for totals", key, KEYS)
    if (licenses or running) and "license" not in keys:
        raise InputError("licences and running jobs are counted only in totals by license")
    if running and (others := {*keys, *filters} - _KNOWN_WHILE_RUNNING):
        raise InputError(f"running jobs cannot be counted by {min(others)}: leave one of them out")


def _period(since: Moment, until: Moment, during: str | None) -> tuple[float, float]:
    if during is not None:
        if since is not None or until is not None:
            raise InputError("give either during, or since and until")
        since, until = parse_period(during)
    first = -math.inf if since is None else parse_moment(since).timestamp()
    after = math.inf if until is None else parse_moment(until).timestamp()
    if first >= after:
        raise InputError(f"nothing is since {since} and before {until}: for one day, use during")
    return first, after
