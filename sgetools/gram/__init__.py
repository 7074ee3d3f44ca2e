"""The Globus job manager grd: RSL in, Grid Engine jobs out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.gram.argument_file import ArgumentFile as ArgumentFile
    from sgetools.gram.codes import Code as Code
    from sgetools.gram.codes import GramError as GramError
    from sgetools.gram.codes import InvalidJobError as InvalidJobError
    from sgetools.gram.codes import State as State
    from sgetools.gram.install import plan_install as plan_install
    from sgetools.gram.install import plan_uninstall as plan_uninstall
    from sgetools.gram.install import services_conf_line as services_conf_line
    from sgetools.gram.job import GridJob as GridJob
    from sgetools.gram.manager import JobManager as JobManager
    from sgetools.gram.manager import Status as Status
    from sgetools.gram.queues import QueueListing as QueueListing
    from sgetools.gram.queues import list_queues as list_queues
    from sgetools.gram.request import job_from_rsl as job_from_rsl
    from sgetools.gram.rsl import RslError as RslError
    from sgetools.gram.rsl import parse_rsl as parse_rsl
    from sgetools.gram.script import render as render
    from sgetools.gram.settings import Settings as Settings
    from sgetools.gram.settings import load_settings as load_settings
    from sgetools.gram.substitution import evaluate as evaluate

_HOMES = {
    "ArgumentFile": "argument_file",
    "Code": "codes",
    "GramError": "codes",
    "GridJob": "job",
    "InvalidJobError": "codes",
    "JobManager": "manager",
    "QueueListing": "queues",
    "RslError": "rsl",
    "Settings": "settings",
    "State": "codes",
    "Status": "manager",
    "evaluate": "substitution",
    "job_from_rsl": "request",
    "list_queues": "queues",
    "load_settings": "settings",
    "parse_rsl": "rsl",
    "plan_install": "install",
    "plan_uninstall": "install",
    "render": "script",
    "services_conf_line": "install",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
