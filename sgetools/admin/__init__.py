"""The admin's day: why, doctor, configuration as files, usage, draining."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.admin.checkup import doctor as doctor
    from sgetools.admin.draining import jobs_on as jobs_on
    from sgetools.admin.draining import plan_drain as plan_drain
    from sgetools.admin.draining import plan_undrain as plan_undrain
    from sgetools.admin.draining import wait_until_drained as wait_until_drained
    from sgetools.admin.explanation import why as why
    from sgetools.admin.findings import Checkup as Checkup
    from sgetools.admin.findings import Finding as Finding
    from sgetools.admin.reasons import Explanation as Explanation
    from sgetools.admin.reasons import Reason as Reason

_HOMES = {
    "Checkup": "findings",
    "Explanation": "reasons",
    "Finding": "findings",
    "Reason": "reasons",
    "doctor": "checkup",
    "jobs_on": "draining",
    "plan_drain": "draining",
    "plan_undrain": "draining",
    "wait_until_drained": "draining",
    "why": "explanation",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
