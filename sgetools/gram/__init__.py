"""The Globus job manager grd: RSL in, Grid Engine jobs out."""

from sgetools.gram.argument_file import ArgumentFile
from sgetools.gram.codes import Code, GramError, InvalidJobError, State
from sgetools.gram.install import plan_install, plan_uninstall, services_conf_line
from sgetools.gram.job import GridJob
from sgetools.gram.manager import JobManager, Status
from sgetools.gram.queues import QueueListing, list_queues
from sgetools.gram.request import job_from_rsl
from sgetools.gram.rsl import RslError, parse_rsl
from sgetools.gram.script import render
from sgetools.gram.settings import Settings, load_settings
from sgetools.gram.substitution import evaluate

__all__ = [
    "ArgumentFile",
    "Code",
    "GramError",
    "GridJob",
    "InvalidJobError",
    "JobManager",
    "QueueListing",
    "RslError",
    "Settings",
    "State",
    "Status",
    "evaluate",
    "job_from_rsl",
    "list_queues",
    "load_settings",
    "parse_rsl",
    "plan_install",
    "plan_uninstall",
    "render",
    "services_conf_line",
]
