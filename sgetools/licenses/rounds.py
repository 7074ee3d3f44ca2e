"""One round: ask the servers and the qmaster, count, and set what differs."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

from sgetools.core.errors import unknown
from sgetools.core.plan import Plan
from sgetools.engine.cell import Cell
from sgetools.engine.config import set_values_command
from sgetools.engine.field_values import same_value
from sgetools.licenses.count import Count, count_licenses
from sgetools.licenses.holders import Holder, list_holders
from sgetools.licenses.jobs import JobUse, read_jobs
from sgetools.licenses.report import Report
from sgetools.licenses.servers import Poller
from sgetools.licenses.settings import LicenseSettings, plan_save, require_settings


@dataclass(frozen=True)
class Round:
    """What the servers and the qmaster said at one time. Nothing changes until `apply`."""

    cell: Cell
    settings: LicenseSettings
    time: float
    """When the oldest of its answers was asked for."""
    report: Report = field(repr=False)
    jobs: Sequence[JobUse] = field(repr=False)
    values: Mapping[str, str]
    """The global complex_values, as they were found."""
    listing: bytes = field(default=b"", repr=False)
    """What qstat printed."""

    @cached_property
    def counts(self) -> dict[str, Count]:
        return count_licenses(self.settings.licenses, self.report, self.jobs, self.values)

    @cached_property
    def holders(self) -> dict[str, list[Holder]]:
        return list_holders(self.counts, self.jobs)

    @cached_property
    def changes(self) -> dict[str, int]:
        """The capacities that differ. One that is not listed is for bootstrap to add."""
        return {
            name: count.capacity
            for name, count in self.counts.items()
            if name in self.values
            and not count.license.track
            and not same_value(name, self.values[name], str(count.capacity))
        }

    @property
    def problems(self) -> list[str]:
        """Servers that cannot be read, and licences that cannot be counted or set."""
        found = [*self.report.failures, *self.report.warnings]
        for name, count in self.counts.items():
            if count.problem:
                found.append(f"{name} counts {count.capacity}, as {count.problem}")
            if name not in self.values and not count.license.track:
                found.append(f"{name} is not in the global complex_values, so it is not set")
        return found

    def command(self) -> str:
        """The qconf command that `apply` runs; empty where nothing differs."""
        return shlex.join(set_values_command(self.changes)) if self.changes else ""

    def apply(self) -> Round:
        if self.changes:
            self.cell.runner.run(*set_values_command(self.changes))
        return self

    def without(self, job: str) -> Round:
        """As it would be if this job, or `JOB.TASK`, had not started."""
        return dataclasses.replace(self, jobs=[other for other in self.jobs if other.id != job])


def take_round(
    cell: Cell,
    settings: LicenseSettings | None = None,
    *,
    waiting: bool = False,
    poller: Poller | None = None,
) -> Round:
    """Ask everything at once. `waiting` adds the waiting jobs, which no capacity depends on.

    A server that cannot be read has no tokens. A qmaster that cannot be read raises.
    """
    settings = settings or require_settings(cell)
    with ThreadPoolExecutor(2) as pool, Poller(settings, cell.runner.environ) as once:
        answers = pool.submit((poller or once).read)
        values = pool.submit(cell.config.complex_values)
        jobs, listing = read_jobs(cell.runner, "prs" if waiting else "rs")
        report, time = answers.result()
        return Round(cell, settings, time, report, jobs, values.result(), listing)


def plan_limits(cell: Cell, limits: Mapping[str, int | None]) -> Plan:
    """Save these limits, None lifting one, and set the capacities that follow from them."""
    settings = require_settings(cell)
    licenses = dict(settings.licenses)
    for name, limit in limits.items():
        if name not in licenses:
            raise unknown("licence", name, licenses)
        licenses[name] = dataclasses.replace(licenses[name], limit=limit)
    settings = dataclasses.replace(settings, licenses=licenses)
    changes = take_round(cell, settings).changes
    plan = plan_save(cell, settings) + cell.config.plan_complex_values(changes)
    return cell.config.as_manager(plan)
