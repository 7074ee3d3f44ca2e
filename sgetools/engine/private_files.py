"""The files, readable only by their owner, that carry an environment to a job.

They lie in the job's own folder, the one place that its host is sure to see. A job may be run
again, so it cannot delete its file: that is done once it is known to have left the queue.

A file TOKEN.sh has a label TOKEN.CELL.JOB, where JOB is 0 until it is known. The job has the token
in a variable, and so has a copy that qresub makes of it.
"""

from __future__ import annotations

import os
import pwd
import time
import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from sgetools.core.errors import ConflictError
from sgetools.engine.location import Location
from sgetools.engine.qstat import details_of, existing_jobs, list_jobs
from sgetools.engine.runner import Runner

TOKENS_VARIABLE = "SGETOOLS_FILES"
SWEEP_INTERVAL = 600
_LONGEST_SUBMISSION = 3600
_MOST_SUSPECTS = 100  # Beyond that, the question is left to a sweep, which asks it once for all.


class PrivateFile:
    def __init__(self, cwd: Path, location: Location) -> None:
        self._folder = _folder(cwd)
        self.token = os.urandom(12).hex()
        self.path = self._folder / f"{self.token}.sh"
        # Two clusters may share this folder, and even the path of their roots.
        identity = os.fsencode(location.common) + (location.common / "act_qmaster").read_bytes()
        self._cell_mark = f"{zlib.crc32(identity):08x}"
        self._label = self.path.with_suffix(f".{self._cell_mark}.0")

    def write(self, text: str) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = self._folder.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise ConflictError(
                f"{self._folder} holds jobs' environments, but is not a folder that only you can "
                "open: remove it, or submit from another folder"
            )
        ignore = self._folder / ".gitignore"
        if not ignore.exists() or not ignore.stat().st_size:  # A full disk leaves it empty.
            ignore.write_text("*\n")
        try:
            self._label.touch(0o600)
            with open(self.path, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(os.fsencode(text))
        except BaseException:
            self.remove()
            raise

    def label(self, job_id: int) -> None:
        """Note which job needs the file, for later sweeps."""
        self._label = self._label.rename(self._label.with_suffix(f".{job_id}"))

    def remove(self) -> None:
        _remove(self._label)

    def sweep(self, runner: Runner) -> None:
        """Now and then, remove the files of jobs that ended unwatched, or never came to be."""
        stamp = self._folder / ".gitignore"
        if time.time() - stamp.stat().st_mtime < SWEEP_INTERVAL:
            return
        stamp.touch()
        labels = self._labels()
        alive = existing_jobs(runner, sorted(filter(None, labels.values())))
        unused = [
            label
            for label, job in labels.items()
            if job not in alive
            and (job or time.time() - label.stat().st_mtime > _LONGEST_SUBMISSION)
        ]
        if unused:
            listed = {row.id for row in list_jobs(runner, [pwd.getpwuid(os.getuid()).pw_name])}
            _remove_unless_needed(unused, listed - alive, runner)

    def _labels(self) -> dict[Path, int]:
        return {path: _job_of(path) for path in self._folder.glob(f"*.{self._cell_mark}.[0-9]*")}


def remove_ended(files: Sequence[PrivateFile], listed: Collection[int], runner: Runner) -> None:
    """Remove the files of jobs that have ended, unless one of the `listed` jobs is a copy."""
    first = min(_job_of(file._label) for file in files)
    suspects = {job for job in listed if job > first}
    for file in {file._folder: file for file in files}.values() if suspects else ():
        suspects -= set(file._labels().values())
    if len(suspects) <= _MOST_SUSPECTS:
        _remove_unless_needed([file._label for file in files], suspects, runner)


def _remove_unless_needed(labels: Iterable[Path], jobs: Iterable[int], runner: Runner) -> None:
    needed = {
        token
        for job in details_of(runner, sorted(jobs))
        for token in (job.environment.get(TOKENS_VARIABLE) or "").split(":")
    }
    for label in labels:
        if _token_of(label) not in needed:
            _remove(label)


def _remove(label: Path) -> None:
    label.with_name(f"{_token_of(label)}.sh").unlink(missing_ok=True)
    label.unlink(missing_ok=True)


def _token_of(label: Path) -> str:
    return label.name.partition(".")[0]


def _job_of(label: Path) -> int:
    return int(label.suffix[1:])


def _folder(cwd: Path) -> Path:
    if os.access(cwd, os.W_OK):
        return cwd / f".sgetools-{os.geteuid()}"
    import platformdirs

    return platformdirs.user_state_path("sgetools") / "environments"
