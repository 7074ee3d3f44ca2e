"""Licences as Grid Engine resources."""

from sgetools.licenses.bootstrap import Bootstrap, plan_remove, prepare_bootstrap
from sgetools.licenses.flexlm import parse_lmstat
from sgetools.licenses.report import Checkout, Feature, Report
from sgetools.licenses.servers import query_servers
from sgetools.licenses.settings import License, LicenseSettings, load_settings

__all__ = [
    "Bootstrap",
    "Checkout",
    "Feature",
    "License",
    "LicenseSettings",
    "Report",
    "load_settings",
    "parse_lmstat",
    "plan_remove",
    "prepare_bootstrap",
    "query_servers",
]
