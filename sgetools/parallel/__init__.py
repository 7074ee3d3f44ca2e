"""Tightly integrated parallel environments."""

from sgetools.parallel.install import plan_install, plan_remove
from sgetools.parallel.listing import ParallelEnvironment, list_environments, show_environment
from sgetools.parallel.profile import Profile, load_profile, profile_names
from sgetools.parallel.scripts import plan_scripts, render_scripts

__all__ = [
    "ParallelEnvironment",
    "Profile",
    "list_environments",
    "load_profile",
    "plan_install",
    "plan_remove",
    "plan_scripts",
    "profile_names",
    "render_scripts",
    "show_environment",
]
