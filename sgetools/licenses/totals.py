"""How many of a licence there are in all, however many are free."""

from __future__ import annotations

from sgetools.core.errors import SgeToolsError
from sgetools.engine.cell import Cell
from sgetools.licenses.allotments import saved_allotments
from sgetools.licenses.count import count_licenses
from sgetools.licenses.servers import Poller
from sgetools.licenses.settings import load_settings


def license_total(cell: Cell, name: str) -> int | None:
    """None unless this complex counts a licence, and all its servers answer."""
    try:
        settings = load_settings(cell)
        if name not in settings.licenses:
            return None
        if label := settings.licenses[name].remote:
            given = saved_allotments(cell, settings).get(label)
            return given.total if given else None
        with Poller(settings, cell.runner.environ) as poller:
            report, _ = poller.read()
        count = count_licenses(settings.licenses, report, values=cell.config.complex_values())[name]
    except (SgeToolsError, OSError):
        return None
    return None if report.failures or count.problem else count.total
