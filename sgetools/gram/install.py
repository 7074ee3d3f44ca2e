"""Putting grd where a gatekeeper finds it, and taking it away again."""

from __future__ import annotations

import dataclasses
import re
import stat
import sys
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from sgetools.core.errors import InputError, unknown
from sgetools.core.files import StrPath
from sgetools.core.plan import Plan, note
from sgetools.core.stamped import plan_install_script, plan_remove_script, stamp
from sgetools.engine.cell import Cell
from sgetools.gram.settings import SETTINGS_PATH, SETTINGS_VERSION, Settings, load_settings

# The service entry comes last: it opens the service.
_FILES = (
    Path("/usr/share/perl5/Globus/GRAM/JobManager/grd.pm"),
    Path("/etc/globus/gram/grd.rvf"),
    Path("/etc/grid-services/jobmanager-grd"),
)
_JOB_MANAGER = Path("/usr/sbin/globus-job-manager")
_CELL_VARIABLES = ("SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_EXECD_PORT")


def plan_install(
    cell: Cell,
    *,
    pe: str | None = None,
    mpirun: Mapping[str, str] | None = None,
    poll_interval: int | None = None,
    root: StrPath = "/",
    replace: bool = False,
) -> Plan:
    """Write the settings, the shim, the validation file and the service entry.

    A setting that is not given keeps its value. Another `root` stages the files, as for a package.
    """
    if Path(root) == Path("/"):
        _check_reachable(Path(sys.executable), Path(__file__))
    path = _under(root, SETTINGS_PATH)
    old = load_settings(path) if path.exists() else None
    base = old or Settings()
    environment = {n: value for n, value in base.environment.items() if n not in _CELL_VARIABLES}
    environment.update((n, v) for n in _CELL_VARIABLES if (v := cell.runner.environ.get(n)))
    known = cell.config.names("pe")
    for name in filter(None, [pe, *(mpirun or {})]):
        if name not in known:
            raise unknown("parallel environment", name, known)
    settings = dataclasses.replace(
        base,
        pe=pe or (base.pe if base.pe in known else _sole_pe(cell) or base.pe),
        poll_interval=base.poll_interval if poll_interval is None else poll_interval,
        environment=environment,
        mpirun={**base.mpirun, **(mpirun or {})},
    )

    plan = Plan()
    if settings != old:
        plan += plan_install_script(path, stamp(_settings_text(settings)), replace=replace)
    python = re.sub(r"['\\]", r"\\\g<0>", sys.executable)
    for file in _FILES:
        text = _shipped(file.name).replace("@PYTHON@", python)
        text = text.replace("@SETTINGS@", str(SETTINGS_PATH))
        plan += plan_install_script(_under(root, file), stamp(text), replace=replace)
    if settings.pe not in known:
        plan += note("For mpi jobs, run sgetools pe install, then this again with --pe NAME.")
    if not _JOB_MANAGER.exists():
        plan += note(f"{_JOB_MANAGER} is missing: install globus-gram-job-manager.")
    return plan


def plan_uninstall(root: StrPath = "/") -> Plan:
    """Delete what `plan_install` wrote. A file that the site has edited is kept."""
    files = reversed((SETTINGS_PATH, *_FILES))
    return sum((plan_remove_script(_under(root, file)) for file in files), Plan())


def services_conf_line(host: str) -> str:
    """The line that enabled the service in the globus-services.conf of Globus 1 and 2.0."""
    if not re.fullmatch(r"\w[\w.-]*", host, re.ASCII):
        raise InputError(f"{host!r} is no host name: give the gatekeeper's")
    return _shipped("globus-services.conf").replace("@HOST@", host).strip()


def _shipped(name: str) -> str:
    return resources.files("sgetools.globus").joinpath(name).read_text("utf-8")


def _under(root: StrPath, path: Path) -> Path:
    return Path(root).absolute() / path.relative_to("/")


def _sole_pe(cell: Cell) -> str | None:
    from sgetools.parallel import list_environments

    ours = [each.name for each in list_environments(cell) if each.profile]
    return ours[0] if len(ours) == 1 else None


def _settings_text(settings: Settings) -> str:
    import tomlkit

    table = {"version": SETTINGS_VERSION, **vars(settings)}
    return f"# Settings of the Globus job manager grd.\n{tomlkit.dumps(table)}"


def _check_reachable(*files: Path) -> None:
    for file in files:
        for path in (*file.parents, *file.resolve().parents, file):
            if not path.stat().st_mode & (stat.S_IXOTH if path.is_dir() else stat.S_IROTH):
                raise InputError(
                    f"grid users could not run this sgetools, since {path} is closed to them: "
                    "install it where all can read it, such as a virtual environment in /opt"
                )
