"""Licences as Grid Engine resources."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.licenses.bootstrap import Bootstrap as Bootstrap
    from sgetools.licenses.bootstrap import prepare_bootstrap as prepare_bootstrap
    from sgetools.licenses.check import check_job as check_job
    from sgetools.licenses.count import Count as Count
    from sgetools.licenses.count import count_licenses as count_licenses
    from sgetools.licenses.daemon import LicenseDaemon as LicenseDaemon
    from sgetools.licenses.flexlm import parse_lmstat as parse_lmstat
    from sgetools.licenses.holders import Holder as Holder
    from sgetools.licenses.jobs import JobUse as JobUse
    from sgetools.licenses.ledger import Ledger as Ledger
    from sgetools.licenses.ledger import Resource as Resource
    from sgetools.licenses.ledger_url import LedgerError as LedgerError
    from sgetools.licenses.makes import parse_status as parse_status
    from sgetools.licenses.removal import plan_remove as plan_remove
    from sgetools.licenses.report import Checkout as Checkout
    from sgetools.licenses.report import Feature as Feature
    from sgetools.licenses.report import Report as Report
    from sgetools.licenses.requests import request_licenses as request_licenses
    from sgetools.licenses.rounds import Round as Round
    from sgetools.licenses.rounds import plan_limits as plan_limits
    from sgetools.licenses.rounds import take_round as take_round
    from sgetools.licenses.run import run_licensed as run_licensed
    from sgetools.licenses.servers import query_servers as query_servers
    from sgetools.licenses.settings import License as License
    from sgetools.licenses.settings import LicenseSettings as LicenseSettings
    from sgetools.licenses.settings import load_settings as load_settings
    from sgetools.licenses.shares import Allotment as Allotment
    from sgetools.licenses.shares import LicenseRecord as LicenseRecord
    from sgetools.licenses.status import Status as Status
    from sgetools.licenses.status import read_status as read_status

# Loaded on first use: a round is short, and imports would be most of it.
_HOMES = {
    "Allotment": "shares",
    "Bootstrap": "bootstrap",
    "Checkout": "report",
    "Count": "count",
    "Feature": "report",
    "Holder": "holders",
    "JobUse": "jobs",
    "Ledger": "ledger",
    "LedgerError": "ledger_url",
    "License": "settings",
    "LicenseDaemon": "daemon",
    "LicenseRecord": "shares",
    "LicenseSettings": "settings",
    "Report": "report",
    "Resource": "ledger",
    "Round": "rounds",
    "Status": "status",
    "check_job": "check",
    "count_licenses": "count",
    "load_settings": "settings",
    "parse_lmstat": "flexlm",
    "parse_status": "makes",
    "plan_limits": "rounds",
    "plan_remove": "removal",
    "prepare_bootstrap": "bootstrap",
    "query_servers": "servers",
    "read_status": "status",
    "request_licenses": "requests",
    "run_licensed": "run",
    "take_round": "rounds",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
