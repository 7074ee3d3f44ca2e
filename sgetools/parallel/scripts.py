"""A parallel environment's scripts."""

from __future__ import annotations

import re
from pathlib import Path

from sgetools.core.errors import InputError
from sgetools.core.files import StrPath
from sgetools.core.plan import Plan
from sgetools.core.process import run_process
from sgetools.core.render import fill, render
from sgetools.core.stamped import plan_install_script, stamp
from sgetools.parallel.profile import Profile, load_profile

SCRIPTS = ("sweep.sh", "task.sh", "rsh", "stopmpi.sh", "startmpi.sh")
_PLACEHOLDERS = {"machines": "$TMPDIR/machines", "tmpdir": "$TMPDIR", "slots": "${NSLOTS:-}"}
# Only what every awk reads alike.
_REWRITE = re.compile(r"s/((?:[\w^$.*+?|()\[\]-]|\\\.)+)/([\w.&-]*)/", re.ASCII)


def render_scripts(profile: Profile | StrPath, *, mpi_host: str | None = None) -> dict[str, str]:
    """The text of each script, by file name. No cell is needed.

    `mpi_host` has pe.env set MPI_HOST: "aliases", or a rule such as "s/^node/ic/".
    """
    profile = load_profile(profile)
    mpi_host = None if mpi_host == "none" else mpi_host
    values = {
        "profile": profile,
        "environment": {n: fill(text, _PLACEHOLDERS) for n, text in profile.environment.items()},
        "mpi_host": mpi_host,
        "rewrite": None if mpi_host in (None, "aliases") else _rewrite_rule(str(mpi_host)),
    }
    return {name: stamp(render(f"pe/{name}", **values)) for name in SCRIPTS}


def plan_scripts(
    profile: Profile | StrPath,
    folder: StrPath,
    *,
    mpi_host: str | None = None,
    replace: bool = False,
) -> Plan:
    """The steps that write the scripts into a folder."""
    scripts = render_scripts(profile, mpi_host=mpi_host).items()
    plans = (plan_install_script(Path(folder, n), text, replace=replace) for n, text in scripts)
    return sum(plans, Plan())


def _rewrite_rule(rule: str) -> tuple[str, str]:
    found = _REWRITE.fullmatch(rule)
    # awk has the last word on the pattern: one that it refuses would fail every job.
    probe = ["awk", 'BEGIN { sub(ARGV[1], "", name) }']
    if not found or "(?" in rule or run_process([*probe, found[1]], timeout=10).status:
        raise InputError(
            f"{rule!r} does not say how to find MPI_HOST: give aliases, none, or a rule with an "
            "awk pattern such as s/^node/ic/"
        )
    return found[1], found[2]
