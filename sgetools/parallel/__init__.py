"""Tightly integrated parallel environments."""

from sgetools.parallel.checks import Check
from sgetools.parallel.inspection import Inspection, inspect_file
from sgetools.parallel.install import plan_install, plan_remove
from sgetools.parallel.listing import ParallelEnvironment, list_environments, show_environment
from sgetools.parallel.orphans import Orphan, find_orphans, kill_orphans
from sgetools.parallel.profile import Profile, load_profile, profile_names
from sgetools.parallel.scripts import plan_scripts, render_scripts
from sgetools.parallel.verification import verify

__all__ = [
    "Check",
    "Inspection",
    "Orphan",
    "ParallelEnvironment",
    "Profile",
    "find_orphans",
    "inspect_file",
    "kill_orphans",
    "list_environments",
    "load_profile",
    "plan_install",
    "plan_remove",
    "plan_scripts",
    "profile_names",
    "render_scripts",
    "show_environment",
    "verify",
]
