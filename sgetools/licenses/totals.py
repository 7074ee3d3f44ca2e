"""How many of a licence there are in all, however many are free."""

from __future__ import annotations

from sgetools.core.errors import SgeToolsError
from sgetools.engine.cell import Cell
from sgetools.licenses.settings import load_settings
from sgetools.licenses.status import recent_status


def license_total(cell: Cell, name: str) -> int | None:
    """None unless this complex counts a licence, and all its servers answer."""
    try:
        settings = load_settings(cell)
        if name not in settings.licenses:
            return None
        row = recent_status(cell, settings, [name]).licenses.get(name, {})
    except (SgeToolsError, OSError):
        return None
    return row["total"] if row.get("is_total_known") else None
