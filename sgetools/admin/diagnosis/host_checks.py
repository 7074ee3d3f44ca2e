"""The checks of the cell's programs and folders, as this host sees them."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sgetools.admin.diagnosis.findings import Finding, warning
from sgetools.admin.diagnosis.survey import Survey
from sgetools.core.errors import CommandError
from sgetools.core.process import run_process
from sgetools.engine.cell import Cell
from sgetools.engine.messages import bootstrap

_LOW_SPACE = 100 * 2**20


def on_this_host(cell: Cell, *command: str) -> list[str]:
    """The lines that a program prints on the host from which the cell is reached."""
    runner = cell.runner
    try:
        done = run_process(runner.launch(command), timeout=runner.timeout)
    except subprocess.TimeoutExpired:
        raise CommandError(f"{command[0]} did not answer within {runner.timeout:g} s") from None
    return os.fsdecode(done.stdout).splitlines()


def check_environment(survey: Survey) -> Iterator[Finding]:
    cell, environ = survey.cell, survey.cell.runner.environ
    settings = cell.common / "settings.sh"
    source = ("Source the cell's settings:", f". {shlex.quote(str(settings))}")
    remedy = source if settings.exists() else ("Put Grid Engine's programs on PATH.", "")
    missing = [
        p for p in ("qsub", "qstat", "qconf") if not shutil.which(p, path=environ.get("PATH"))
    ]
    if missing:
        yield warning("environment", f"Not on PATH: {', '.join(missing)}.", *remedy)
    if not (cell.common / "bootstrap").exists():
        text = f"{cell.common}/bootstrap is missing."
        yield Finding("environment", text, "Copy it from the qmaster's host, or share the folder.")


def check_spool(survey: Survey) -> Iterator[Finding]:
    spool = Path(bootstrap(survey.cell.common).get("qmaster_spool_dir", ""))
    if spool.is_absolute() and spool.is_dir():
        free = shutil.disk_usage(spool).free
        if free < _LOW_SPACE:
            text = f"The qmaster's spool folder {spool} has {free // 2**20} MB free."
            remedy = "Make room there: a qmaster that cannot spool refuses jobs, or stops."
            yield Finding("spool", text, remedy, severity="warning" if free else "problem")
