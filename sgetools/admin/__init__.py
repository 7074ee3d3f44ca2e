"""The admin's day: why, doctor, configuration as files, usage, draining."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.admin.draining import jobs_on as jobs_on
    from sgetools.admin.draining import plan_drain as plan_drain
    from sgetools.admin.draining import plan_undrain as plan_undrain
    from sgetools.admin.draining import wait_until_drained as wait_until_drained

_HOMES = {
    "jobs_on": "draining",
    "plan_drain": "draining",
    "plan_undrain": "draining",
    "wait_until_drained": "draining",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
