"""One round: ask the servers and the qmaster, count, and set what differs."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

from sgetools.core.errors import NotAdminHostError, unknown
from sgetools.core.plan import Plan
from sgetools.engine.cell import Cell
from sgetools.engine.config import set_values_command
from sgetools.engine.field_values import same_value
from sgetools.engine.hosts import parse_host_offers
from sgetools.licenses.allotments import LedgerLink, saved_allotments
from sgetools.licenses.count import Count, count_licenses
from sgetools.licenses.holders import Holder, list_holders
from sgetools.licenses.jobs import JobUse, read_jobs
from sgetools.licenses.report import Report
from sgetools.licenses.servers import Poller
from sgetools.licenses.settings import LicenseSettings, plan_save, require_settings
from sgetools.licenses.shares import Allotment, Use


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
    allotments: Mapping[str, Allotment] = field(default_factory=dict, repr=False)
    """What the ledger last gave this cell, by NAME@SERVER. By default, as it was saved."""
    ledger_problem: str = ""
    refusal: NotAdminHostError | None = field(default=None, repr=False)
    """Why nothing can be set from this host. `values` are then worked out from qhost."""

    def __post_init__(self) -> None:
        if not self.allotments and self.settings.remotes:
            object.__setattr__(self, "allotments", saved_allotments(self.cell, self.settings))

    @cached_property
    def counts(self) -> dict[str, Count]:
        licenses = self.settings.licenses
        return count_licenses(licenses, self.report, self.jobs, self.values, self.allotments)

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
        found = [*self.report.failures, *self.report.warnings, *filter(None, [self.ledger_problem])]
        for name, count in self.counts.items():
            if count.features and count.allotment and count.pool.total < count.allotment.tokens:
                found.append(
                    f"the ledger counts {count.allotment.tokens} of {count.license.remote}, and "
                    f"its server has {count.pool.total}: lower it with license resource modify"
                )
            if count.problem:
                found.append(f"{name} counts {count.capacity}, as {count.problem}")
            if name not in self.values and not count.license.track:
                found.append(f"{name} is not in the global complex_values, so it is not set")
        return found

    def command(self) -> str:
        """The qconf command that `apply` runs; empty where nothing differs."""
        return shlex.join(set_values_command(self.changes)) if self.changes else ""

    def consult(self) -> Round:
        """With the shares that the ledger would give now, if it can be read. It writes nothing."""
        if not self.settings.remotes:
            return self
        with LedgerLink(self.cell, self.settings) as link:
            return self._given(*link.exchange(self._uses(), self.allotments, dry_run=True))

    def apply(self, link: LedgerLink | None = None) -> Round:
        """Take this cell's shares from the ledger, and set the counts. Returns what was set."""
        if self.refusal:
            raise self.refusal
        if not self.settings.remotes:
            return self._set()
        if link is None:
            with LedgerLink(self.cell, self.settings) as link:
                return self.apply(link)
        uses = self._uses()
        taken = self._given(*link.exchange(uses, self.allotments))._set()
        if not taken.ledger_problem:
            taken._release(link, uses)
        return taken

    def _set(self) -> Round:
        if self.changes:
            self.cell.runner.run(*set_values_command(self.changes))
        return self

    def _uses(self) -> dict[str, Use]:
        uses = {}
        for label, name in self.settings.remotes.items():
            count = self.counts[name]
            offered = self.values.get(name, "").partition(".")[0]
            granted = count.allotment.granted if count.allotment else 0
            holds = max(count.intern, granted, int(offered) if offered.isdecimal() else 0)
            if count.license.feature and not count.pool.problem:
                uses[label] = Use(count.intern, count.matched, holds, count.pool.used)
            else:
                uses[label] = Use(count.intern, count.intern, holds)
        return uses

    def _given(self, allotments: Mapping[str, Allotment], problem: str) -> Round:
        counts = dict(self.counts)
        for label, allotment in allotments.items():
            name = self.settings.remotes.get(label)
            if name and counts[name].allotment != allotment:
                counts[name] = counts[name].allotted(allotment)
        taken = dataclasses.replace(self, allotments=allotments, ledger_problem=problem)
        vars(taken)["counts"] = counts  # Matching the checkouts again would give the same.
        return taken

    def _release(self, link: LedgerLink, reported: Mapping[str, Use]) -> None:
        """Hand back what was cut. Jobs may have started on it until just now, so look again."""
        cut = {
            self.settings.remotes[label]: label
            for label, use in reported.items()
            if use.holds > max(use.used, self.allotments[label].granted)
        }
        if cut:
            licenses = {name: self.settings.licenses[name] for name in cut}
            jobs, uses = read_jobs(self.cell.runner, "rs")[0], dict(reported)
            for name, count in count_licenses(licenses, self.report, jobs).items():
                holds = max(count.intern, self.allotments[cut[name]].granted)
                uses[cut[name]] = uses[cut[name]]._replace(holds=holds)
            link.exchange(uses, self.allotments)

    def without(self, job: str) -> Round:
        """As it would be if this job, or `JOB.TASK`, had not started."""
        return dataclasses.replace(self, jobs=[other for other in self.jobs if other.id != job])


def take_round(
    cell: Cell,
    settings: LicenseSettings | None = None,
    *,
    waiting: bool = False,
    values: bool = True,
    poller: Poller | None = None,
) -> Round:
    """Ask everything at once. `waiting` adds the waiting jobs, which no capacity depends on.

    A server that cannot be read has no tokens. A qmaster that cannot be read raises. Remote
    licences have their last shares, until `consult` or `apply` asks the ledger. Without `values`,
    Grid Engine's present counts are not read, and the round is good only for its `counts`.
    """
    settings = settings or require_settings(cell)
    with ThreadPoolExecutor(2) as pool, Poller(settings, cell.runner.environ) as once:
        answers = pool.submit((poller or once).read)
        present = pool.submit(lambda: cell.config.complex_values() if values else {})
        jobs, listing = read_jobs(cell.runner, "prs" if waiting else "rs")
        report, time = answers.result()
    taken = Round(cell, settings, time, report, jobs, {}, listing)
    try:
        return dataclasses.replace(taken, values=present.result())
    except NotAdminHostError as error:
        return dataclasses.replace(taken, values=_values_from_qhost(taken), refusal=error)


def _values_from_qhost(taken: Round) -> dict[str, str]:
    """A capacity is what is left, and what jobs hold."""
    offers = parse_host_offers(taken.cell.runner.run("qhost", "-F", "-xml").stdout)
    return {
        name: str(round(float(left.value)) + taken.counts[name].intern)
        for name, left in offers.get("global", {}).items()
        if name in taken.counts and re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", left.value)
    }


def plan_limits(cell: Cell, limits: Mapping[str, int | None]) -> Plan:
    """Save these limits, None lifting one, and set the capacities that follow from them."""
    saved = require_settings(cell)
    licenses = dict(saved.licenses)
    for name, limit in limits.items():
        if name not in licenses:
            raise unknown("licence", name, licenses)
        licenses[name] = dataclasses.replace(licenses[name], limit=limit)
    settings = dataclasses.replace(saved, licenses=licenses)
    changes = take_round(cell, settings).changes
    plan = plan_save(cell, settings, saved) + cell.config.plan_complex_values(changes)
    return cell.config.as_manager(plan)
