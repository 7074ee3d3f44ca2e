"""The admin's day: why, doctor, configuration as files, usage, draining."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.admin.config_apply import plan_config_apply as plan_config_apply
    from sgetools.admin.config_diff import ConfigDifference as ConfigDifference
    from sgetools.admin.config_diff import diff_config as diff_config
    from sgetools.admin.config_export import plan_config_export as plan_config_export
    from sgetools.admin.diagnosis.checkup import doctor as doctor
    from sgetools.admin.diagnosis.explanation import why as why
    from sgetools.admin.diagnosis.findings import Checkup as Checkup
    from sgetools.admin.diagnosis.findings import Finding as Finding
    from sgetools.admin.diagnosis.reasons import Explanation as Explanation
    from sgetools.admin.diagnosis.reasons import Reason as Reason
    from sgetools.admin.draining import jobs_on as jobs_on
    from sgetools.admin.draining import plan_drain as plan_drain
    from sgetools.admin.draining import plan_undrain as plan_undrain
    from sgetools.admin.draining import wait_until_drained as wait_until_drained
    from sgetools.admin.job_list import JobList as JobList
    from sgetools.admin.job_list import JobSummary as JobSummary
    from sgetools.admin.usage_figures import JobUsage as JobUsage
    from sgetools.admin.usage_figures import RunUsage as RunUsage
    from sgetools.admin.usage_figures import Usage as Usage
    from sgetools.admin.usage_history import UsageHistory as UsageHistory

_HOMES = {
    "Checkup": "diagnosis.findings",
    "ConfigDifference": "config_diff",
    "Explanation": "diagnosis.reasons",
    "Finding": "diagnosis.findings",
    "JobList": "job_list",
    "JobSummary": "job_list",
    "JobUsage": "usage_figures",
    "Reason": "diagnosis.reasons",
    "RunUsage": "usage_figures",
    "Usage": "usage_figures",
    "UsageHistory": "usage_history",
    "diff_config": "config_diff",
    "doctor": "diagnosis.checkup",
    "jobs_on": "draining",
    "plan_config_apply": "config_apply",
    "plan_config_export": "config_export",
    "plan_drain": "draining",
    "plan_undrain": "draining",
    "wait_until_drained": "draining",
    "why": "diagnosis.explanation",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
