"""The site's settings. A gatekeeper passes no SGE_* variables on, so they name the cell too."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sgetools.core.errors import InputError
from sgetools.core.files import StrPath, read_text
from sgetools.core.settings import check_keys, parse_settings
from sgetools.gram.job import DIRECTIVE_WORD

SETTINGS_PATH = Path("/etc/globus/globus-grd.toml")
SETTINGS_VERSION = 1
_KEYS = {"pe": str, "poll_interval": int, "environment": dict, "mpirun": dict}


@dataclass(frozen=True)
class Settings:
    pe: str = "mpi"
    """For mpi jobs that name none."""
    poll_interval: int = 10
    """For how many seconds one qstat answers all polls of a user."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """For Grid Engine's commands: SGE_ROOT, SGE_CELL and the ports."""
    mpirun: Mapping[str, str] = field(default_factory=dict)
    """The launcher's command line by PE, where it is not plain mpirun."""

    def __post_init__(self) -> None:
        if not DIRECTIVE_WORD.fullmatch(self.pe):
            raise InputError(f"{self.pe!r} cannot name a PE: choose one from sgetools pe list")
        if not 0 <= self.poll_interval <= 3600:
            raise InputError(f"poll_interval must be 0 to 3600 seconds, not {self.poll_interval}")
        for pe in self.mpirun:
            self.launcher(pe)

    def launcher(self, pe: str) -> list[str]:
        """The words before the executable, with `{count}` and `{machines}` still to fill."""
        line = self.mpirun.get(pe, "mpirun")
        try:
            program, *options = shlex.split(line)
        except ValueError:
            raise InputError(f"the mpirun of {pe} is no command line: {line!r}") from None
        if not program.isprintable():  # A no-break space, pasted from a web page.
            raise InputError(f"the mpirun of {pe} has an invisible character: retype {line!r}")
        return [program, *options, *([] if "{count}" in line else ["-np", "{count}"])]


def load_settings(path: StrPath | None = None) -> Settings:
    """From `path`, else SGETOOLS_GRD_CONFIG, else the installed file, else the defaults."""
    path = path or os.environ.get("SGETOOLS_GRD_CONFIG")
    if not path and not SETTINGS_PATH.exists():
        return Settings()
    source = str(path or SETTINGS_PATH)
    table = parse_settings(read_text(source), source, SETTINGS_VERSION)
    check_keys(table, _KEYS, source)
    for name in ("environment", "mpirun"):
        texts = table.get(name, {})
        check_keys(texts, dict.fromkeys(texts, str), f"{source}, [{name}]")
    try:
        return Settings(**table)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
