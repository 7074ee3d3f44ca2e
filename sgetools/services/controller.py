"""The controller, run as a service: it closes hosts, and requeues lost hosts' jobs.

It only brings the cell into line with etcd, so services outlive it and a new one misses nothing.
"""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sgetools.core.daemon import Complaints, Loop
from sgetools.core.errors import InputError, SgeToolsError
from sgetools.core.plan import Plan
from sgetools.engine.cell import Cell
from sgetools.engine.closing import closed_hosts, find_host, plan_close, plan_reopen
from sgetools.engine.qstat import list_jobs
from sgetools.services.definition import Definition
from sgetools.services.errors import StoreUnreachableError
from sgetools.services.guard import now
from sgetools.services.lost_hosts import HostWatch, Report
from sgetools.services.program import open_store, run_program
from sgetools.services.records import Beat, Hold

log = logging.getLogger("sgetools.services.controller")

LOST = "lost"
_PERIOD = 0.5
_SECONDS_BETWEEN_SURVEYS = 30
_SECONDS_AFTER_TROUBLE = 2
_FRESH_SECONDS = 2

Closure = tuple[str, str]
"""A host, by Grid Engine's name for it, and a reason."""


class Controller:
    def __init__(self, cell: Cell, requeue_after: float) -> None:
        self._cell, self._store = cell, open_store(cell)
        self._watch = HostWatch(requeue_after, self._report_of) if requeue_after else None
        self._grid_names: dict[str, str | None] = {}
        self._closed: set[Closure] = set()
        self._requeued: set[str] = set()
        self._survey_due = 0.0
        self._complaints = Complaints()
        self._problems: list[str] = []

    def step(self, woken: bool = False) -> float:
        self._problems = []
        with self._noting_trouble():
            if now() >= self._survey_due:
                self._survey()
            lost = self._look()
            stale_at = now() + _FRESH_SECONDS
            self._reconcile(self._of_services() | {(host, LOST) for host in lost})
            self._requeued &= lost
            for host in lost - self._requeued:
                # Left open, it could get the jobs straight back. And closing may have waited
                # minutes for the cell's lock, in which case the next round looks again first.
                if (host, LOST) in self._closed and now() < stale_at:
                    self._requeue(host)
        self._complaints.update(self._problems)
        return _SECONDS_AFTER_TROUBLE if self._problems else _PERIOD

    def _look(self) -> set[str]:
        """Reads etcd, and returns the hosts that are lost."""
        if self._watch and self._watch.misses_any():
            try:
                self._store.refresh()
            except StoreUnreachableError:  # It is this host that is cut off.
                self._watch.forget_silences()
                raise
        else:
            self._store.glance()
        if not self._watch:
            return set()
        self._watch.knock()
        return self._watch.lost(self._last_beats())

    def _report_of(self, host: str) -> Report:
        said = self._cell.runner.run("qconf", "-se", host, check=False).stdout
        line = re.search(r"(?m)^load_values(.*)", said.decode(errors="replace"))
        return frozenset(re.findall(r"[^\s,]+=[^,]*", line[1] if line else ""))

    def _survey(self) -> None:
        self._grid_names.clear()
        if self._watch:
            hosts = self._cell.hosts()
            self._watch.update(hosts)
            if not self._survey_due:
                self._watch.knock()
                log.info("watching %d hosts", len(hosts))
            # Again where jobs remain, in case one was on its way to the host the last time.
            self._requeued -= {host.name for host in hosts if any(q.used for q in host.queues)}
        self._survey_due = now() + _SECONDS_BETWEEN_SURVEYS

    def _last_beats(self) -> dict[str, float]:
        beats = self._store.all(Beat).items()
        seen = sorted((self._store.seen(Beat, session), beat.host) for session, beat in beats)
        return {host: moment for moment, host in seen}

    def _of_services(self) -> set[Closure]:
        closures = set()
        for name, definition in self._store.all(Definition).items():
            hold = self._store.get(Hold, name)
            if (
                definition.close_host
                and hold
                and hold.host
                and (host := self._grid_name(hold.host))
            ):
                closures.add((host, f"service {name}"))
        return closures

    def _grid_name(self, host: str) -> str | None:
        if host not in self._grid_names:
            try:
                self._grid_names[host] = find_host(self._cell, host).name
            except InputError:
                self._grid_names[host] = None  # It takes no jobs anyway.
        return self._grid_names[host]

    def _reconcile(self, wanted: set[Closure]) -> None:
        recorded = _our_closures(self._cell)
        # Each once more after a start: the last controller may have died between record and qmod.
        self._closed &= recorded
        for host, reason in sorted(wanted - self._closed):
            with self._noting_trouble():
                plan_close(self._cell, host, reason).apply()
                self._closed.add((host, reason))
                log.info("closed %s: %s", host, reason)
        for host, reason in sorted(recorded - wanted):
            if not (reason == LOST and self._watch and self._watch.is_away(host)):
                with self._noting_trouble():
                    plan_reopen(self._cell, host, reason).apply()
                    log.info("no longer closing %s: %s", host, reason)

    def _requeue(self, host: str) -> None:
        # Task by task: `qmod -rq` passes over parallel jobs whose master is on another host.
        rows = list_jobs(self._cell.runner, ["*"], "rs", ["-g", "t", "-q", f"*@{host}"])
        jobs = {
            f"{row.id}.{row.tasks[0].first}" if row.tasks else str(row.id)
            for row in rows
            if row.host == host and not row.is_being_deleted
        }
        if jobs:
            # Without -f, it refuses those that are not rerunnable.
            said = self._cell.runner.run("qmod", "-rj", *sorted(jobs), check=False).said
            log.info("%s", said)
        self._requeued.add(host)

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (SgeToolsError, OSError) as error:
            self._problems.append(str(error))


def plan_reopen_all(cell: Cell) -> Plan:
    """For when there is no controller left to do it."""

    def plan() -> Plan:
        return sum((plan_reopen(cell, *closure) for closure in sorted(_our_closures(cell))), Plan())

    return plan().redone_by(plan)


def _our_closures(cell: Cell) -> set[Closure]:
    closures = (
        (host, reason) for host, reasons in closed_hosts(cell).items() for reason in reasons
    )
    return {(host, reason) for host, reason in closures if reason.split()[0] in (LOST, "service")}


def _main(requeue_after: str) -> None:
    with Loop() as loop:
        loop.repeat(Controller(Cell(), float(requeue_after)).step)


if __name__ == "__main__":
    run_program(_main, *sys.argv[1:])
