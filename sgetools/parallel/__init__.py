"""Tightly integrated parallel environments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sgetools import _lazy_exports

if TYPE_CHECKING:
    from sgetools.parallel.checks import Check as Check
    from sgetools.parallel.inspection import Inspection as Inspection
    from sgetools.parallel.inspection import inspect_file as inspect_file
    from sgetools.parallel.install import plan_install as plan_install
    from sgetools.parallel.install import plan_remove as plan_remove
    from sgetools.parallel.listing import ParallelEnvironment as ParallelEnvironment
    from sgetools.parallel.listing import list_environments as list_environments
    from sgetools.parallel.listing import show_environment as show_environment
    from sgetools.parallel.orphans import Orphan as Orphan
    from sgetools.parallel.orphans import find_orphans as find_orphans
    from sgetools.parallel.orphans import kill_orphans as kill_orphans
    from sgetools.parallel.profile import Profile as Profile
    from sgetools.parallel.profile import load_profile as load_profile
    from sgetools.parallel.profile import profile_names as profile_names
    from sgetools.parallel.scripts import plan_scripts as plan_scripts
    from sgetools.parallel.scripts import render_scripts as render_scripts
    from sgetools.parallel.verification import verify as verify

_HOMES = {
    "Check": "checks",
    "Inspection": "inspection",
    "Orphan": "orphans",
    "ParallelEnvironment": "listing",
    "Profile": "profile",
    "find_orphans": "orphans",
    "inspect_file": "inspection",
    "kill_orphans": "orphans",
    "list_environments": "listing",
    "load_profile": "profile",
    "plan_install": "install",
    "plan_remove": "install",
    "plan_scripts": "scripts",
    "profile_names": "profile",
    "render_scripts": "scripts",
    "show_environment": "listing",
    "verify": "verification",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:
    __getattr__ = _lazy_exports(__name__, _HOMES)
