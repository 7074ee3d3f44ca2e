"""How many of a licence there are in all, however many are free."""

from __future__ import annotations

from sgetools.core.errors import SgeToolsError
from sgetools.engine.cell import Cell
from sgetools.licenses.servers import query_servers
from sgetools.licenses.settings import load_settings


def license_total(cell: Cell, name: str) -> int | None:
    """None unless this complex counts a licence, and all its servers answer."""
    try:
        settings = load_settings(cell)
        if name not in settings.licenses:
            return None
        report = query_servers(
            settings.servers, lmutil=settings.lmutil, environ=cell.runner.environ
        )
    except (SgeToolsError, OSError):
        return None
    feature = report.features.get(settings.licenses[name].feature)
    return feature.total if feature and not (report.failures or feature.problem) else None
