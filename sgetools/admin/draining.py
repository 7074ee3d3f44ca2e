"""Emptying a host for maintenance."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from sgetools.core.errors import ConflictError, WaitTimeoutError
from sgetools.core.plan import Plan
from sgetools.engine.cell import Cell
from sgetools.engine.closing import find_host, plan_close, plan_reopen
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import list_jobs

_REASON = "drain"
_LONGEST_PAUSE = 15


def plan_drain(cell: Cell, host: str) -> Plan:
    """The steps that close a host to new jobs."""
    return plan_close(cell, host, _REASON)


def plan_undrain(cell: Cell, host: str) -> Plan:
    """The steps that reopen the queues which a drain closed, and no others."""
    return plan_reopen(cell, host, _REASON)


def jobs_on(cell: Cell, host: str) -> list[JobRow]:
    """A row for each job or task that holds slots on a host, parts of parallel jobs too."""
    name = find_host(cell, host).name
    # With -f, a row's slots are those on its own queue instance.
    rows = list_jobs(cell.runner, ["*"], "rs", ["-f", "-q", f"*@{name}"])
    return [row for row in rows if row.host == name]


def wait_until_drained(
    cell: Cell,
    host: str,
    timeout: float | None = None,
    on_change: Callable[[list[JobRow]], object] = lambda rows: None,
) -> None:
    """Wait until no job is left on a closed host. `on_change` is told of those that still are."""
    began, seen = time.monotonic(), None
    while True:
        # Looked at first: only then does "no jobs" stay true.
        found = find_host(cell, host)
        if is_open := [queue.name for queue in found.queues if "d" not in queue.state]:
            raise ConflictError(f"{', '.join(is_open)} takes new jobs: drain {found.name} again")
        if not (rows := jobs_on(cell, found.name)):
            return
        if seen != (seen := {(row.id, row.tasks) for row in rows}):
            on_change(rows)
        waited = time.monotonic() - began
        left = math.inf if timeout is None else timeout - waited
        if left <= 0:
            ids = ", ".join(dict.fromkeys(str(row.id) for row in rows))
            raise WaitTimeoutError(f"{found.name} stays closed, and still runs job {ids}")
        time.sleep(min(0.2 + waited / 10, _LONGEST_PAUSE, left))
