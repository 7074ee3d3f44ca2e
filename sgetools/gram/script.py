"""The Grid Engine script of a grid job."""

from __future__ import annotations

import os

from sgetools.core.render import ShellWord, fill, quote
from sgetools.core.render import render as render_template
from sgetools.engine.job_script import split_variables
from sgetools.gram.folder import JobFolder
from sgetools.gram.job import GridJob
from sgetools.gram.request import job_from_rsl
from sgetools.gram.settings import Settings, load_settings


def render(rsl: str, settings: Settings | None = None) -> str:
    """The script for a job in RSL. It needs no cell, and looks at none of the job's files."""
    return job_script(job_from_rsl(rsl, to_submit=False), settings or load_settings())


def job_script(job: GridJob, settings: Settings, folder: JobFolder | None = None) -> str:
    """Without a folder, tasks and copies write to their stdout's name with their number added."""
    pe = (job.pe or settings.pe) if job.job_type == "mpi" else None
    launcher = [
        fill(word.replace("{count}", str(job.count)), {"machines": "$TMPDIR/machines"})
        for word in (settings.launcher(pe) if pe else ())
    ]
    return render_template(
        "gram/job.sh",
        job=job,
        name=folder.job_name if folder else "gram_job",
        complaints=folder.complaints if folder else None,
        pe=pe,
        launcher=launcher,
        command=[*launcher, job.executable, *job.arguments],
        stdout=_output(job, "stdout", job.stdout, folder),
        stderr=_output(job, "stderr", job.stderr, folder) if job.stderr != job.stdout else None,
        **split_variables(job.environment),
    )


def _output(job: GridJob, stream: str, path: str, folder: JobFolder | None) -> str:
    if path == os.devnull or not (job.tasks or job.copies > 1):
        return path
    number = "$SGE_TASK_ID" if job.tasks else "$JOB_ID"
    return ShellWord(f'{quote(folder.parts / stream if folder else path)}."{number}"')
