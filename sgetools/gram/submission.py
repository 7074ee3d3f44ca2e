"""Handing a grid job to qsub, so that no crash can make it run twice.

Jobs go in on hold, and are released once their ids are on disk. One whose id was lost has
therefore not run, and is still there to be found by its name.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sgetools.core.errors import CommandError, SgeToolsError
from sgetools.core.locking import locked
from sgetools.engine.cell import Cell
from sgetools.engine.job_details import parse_job_details
from sgetools.engine.qstat import qstat
from sgetools.engine.qsub import parse_qsub_answer
from sgetools.gram.codes import Code, GramError
from sgetools.gram.folder import JobFolder
from sgetools.gram.job import GridJob
from sgetools.gram.script import job_script
from sgetools.gram.settings import Settings
from sgetools.gram.snapshot import user_name

# The options after -h undo what an sge_request file might set.
_QSUB = ("qsub", "-terse", "-h", "-b", "n", "-C", "#$", "-sync", "n", "-now", "n")
_REFUSALS = (
    (r"unknown queue", Code.QUEUE, "Choose a queue from: sgetools globus queue"),
    (r"\bproject\b", Code.PROJECT, "Choose a project that you belong to, from: qconf -sprjl"),
    (r"array job|max_aj_tasks|\d+ tasks", Code.COUNT, "Choose a smaller count."),
    (
        r"parallel environment",
        Code.EXECUTION_FAILED,
        "Name one with (parallel_environment=NAME), or have root run: sgetools globus install --pe",
    ),
)


def send_held(cell: Cell, job: GridJob, settings: Settings, folder: JobFolder) -> list[int]:
    """The ids of all copies, counting those that an earlier attempt left."""
    ids = ids_by_name(cell, folder.job_name) if folder.parts.exists() else []
    if len(ids) < job.copies:
        job.check_files()
        _check_launcher(job, settings)
    folder.parts.mkdir(mode=0o700, exist_ok=True)  # Also the sign that a qsub may have run.
    script = os.fsencode(job_script(job, settings, folder))
    try:
        while len(ids) < job.copies:
            ids.append(parse_qsub_answer(cell.runner.run(*_QSUB, stdin=script, cwd="/"))[0])
    except CommandError as error:
        for pattern, code, advice in _REFUSALS:
            if re.search(pattern, error.output):
                raise GramError(code, f"{error}\n{advice}") from None
        raise
    cell.delete(ids[job.copies :])
    return ids[: job.copies]


def release(cell: Cell, ids: Sequence[int]) -> None:
    harmless = "does not exist|modified hold"
    cell.runner.run("qrls", "-h", "u", ",".join(map(str, ids)), harmless=harmless)


def withdraw(cell: Cell, name: str, notes: Path) -> None:
    """Delete the jobs of a failed submit, or leave a note for `finish_withdrawals`."""
    try:
        cell.delete(ids_by_name(cell, name))
    except SgeToolsError:
        with suppress(OSError):
            notes.mkdir(parents=True, exist_ok=True)
            (notes / name).touch()


def finish_withdrawals(cell: Cell, notes: Path) -> None:
    """This comes before any qsub, so a note never names the jobs of a later attempt."""
    if any(notes.glob("*")):
        with locked(notes.with_suffix(".lock")):
            for note in notes.iterdir():
                cell.delete(ids_by_name(cell, note.name))
                note.unlink()


def ids_by_name(cell: Cell, name: str) -> list[int]:
    found = parse_job_details(qstat(cell.runner, "-j", name))
    return sorted(job.id for job in found if job.name == name and job.owner == user_name())


def _check_launcher(job: GridJob, settings: Settings) -> None:
    if job.job_type != "mpi":
        return
    pe = job.pe or settings.pe
    program = settings.launcher(pe)[0]
    if not shutil.which(program, path=job.environment.get("PATH")):
        raise GramError(
            Code.NO_MPIRUN,
            f"{program} is not found: put its folder in the job's PATH, or have root run: "
            f"sgetools globus install --mpirun {pe}=/path/to/mpirun",
        )
