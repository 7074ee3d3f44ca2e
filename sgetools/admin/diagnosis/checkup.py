"""Checking a cell in one go."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sgetools.admin.diagnosis import (
    gid_checks,
    host_checks,
    job_checks,
    license_checks,
    name_checks,
    parallel_checks,
    queue_checks,
)
from sgetools.admin.diagnosis.findings import Checkup, Finding
from sgetools.admin.diagnosis.reasons import attempt
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core import errors
from sgetools.engine.cell import Cell

_CHECKS: dict[str, Callable[[Survey], Iterable[Finding]]] = {
    "the environment": host_checks.check_environment,
    "the qmaster's spool folder": host_checks.check_spool,
    "the scheduler": queue_checks.check_scheduler,
    "hosts and queues": queue_checks.check_queues,
    "name resolution": name_checks.check_names,
    "host_aliases": name_checks.check_aliases,
    "gid_range": gid_checks.check_gid_ranges,
    "parallel environments": parallel_checks.check_parallel,
    "licences": license_checks.check_licenses,
    "waiting jobs": job_checks.check_jobs,
}


def doctor(cell: Cell | None = None) -> Checkup:
    """Check a cell, by default that of the environment, and change nothing.

    A cell that cannot be found or reached is a finding, not an exception.
    """
    findings: list[Finding] = []
    unchecked: list[str] = []
    try:
        cell = cell or Cell()
        survey = Survey(cell)
        unchecked = survey.unchecked
        cell.queues()  # Fails if the qmaster is out of reach.
        for what, check in _CHECKS.items():
            with attempt(what, unchecked):
                findings.extend(check(survey))
    except errors.InputError:
        raise
    except errors.SgeToolsError as error:
        findings.append(_out_of_reach(error))
        unchecked.append("all else, which needs the qmaster")
    findings.sort(key=lambda finding: finding.severity != "problem")
    return Checkup(tuple(findings), tuple(dict.fromkeys(unchecked)))


def _out_of_reach(error: errors.SgeToolsError) -> Finding:
    said = " ".join((error.output or str(error)).split())
    if isinstance(error, errors.NoCellError):
        cause, _, remedy = str(error).partition(". ")
        return Finding("environment", f"{cause[0].upper()}{cause[1:]}.", remedy)
    if isinstance(error, errors.NotAuthorizedError):
        remedy = "Run this on a submit or admin host, or have an admin add this one: qconf -as HOST"
        return Finding("environment", f"The qmaster refuses this host or user: {said}", remedy)
    if "resolv" in said or "host name" in said:
        remedy = (
            "Correct DNS, /etc/hosts or the cell's host_aliases, here and on the qmaster's host."
        )
        return Finding("names", f"A host's name keeps the qmaster out of reach: {said}", remedy)
    return Finding(
        "qmaster",
        f"The qmaster does not answer: {said}",
        "Check that sge_qmaster runs on the host named in the cell's common/act_qmaster, that "
        "this host resolves that name, and that SGE_QMASTER_PORT is its port.",
    )
