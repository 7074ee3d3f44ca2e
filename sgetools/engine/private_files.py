"""The files, readable only by their owner, that carry an environment to a job.

They lie in the job's own folder, the one place that its host is sure to see. A job may be run
again, so it cannot delete its file: that is done once it is known to have left the queue.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from sgetools.core.errors import ConflictError
from sgetools.engine.location import Location

SWEEP_INTERVAL = 600


class PrivateFile:
    def __init__(self, cwd: Path, location: Location) -> None:
        self._folder = _folder(cwd)
        self.path = self._folder / f"{os.urandom(12).hex()}.sh"
        # Two clusters may share this folder, and even the path of their roots.
        identity = os.fsencode(location.common) + (location.common / "act_qmaster").read_bytes()
        self._cell_mark = f"{zlib.crc32(identity):08x}"
        self._label: Path | None = None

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
            with open(self.path, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(os.fsencode(text))
        except BaseException:
            self.remove()
            raise

    def label(self, job_id: int) -> None:
        """Note which job needs the file, for later sweeps."""
        self._label = self.path.with_suffix(f".{self._cell_mark}.{job_id}")
        self._label.touch(0o600)

    def remove(self) -> None:
        for path in filter(None, (self.path, self._label)):
            path.unlink(missing_ok=True)

    def sweep(self, existing: Callable[[list[int]], Collection[int]]) -> None:
        """Now and then, remove the files of jobs that ended with nobody waiting for them."""
        stamp = self._folder / ".gitignore"
        if time.time() - stamp.stat().st_mtime < SWEEP_INTERVAL:
            return
        stamp.touch()
        labels = {int(p.suffix[1:]): p for p in self._folder.glob(f"*.{self._cell_mark}.[0-9]*")}
        for job_id in labels.keys() - existing(list(labels)):
            label = labels[job_id]
            label.with_name(f"{label.name.partition('.')[0]}.sh").unlink(missing_ok=True)
            label.unlink(missing_ok=True)


def _folder(cwd: Path) -> Path:
    if os.access(cwd, os.W_OK):
        return cwd / f".sgetools-{os.geteuid()}"
    import platformdirs

    return platformdirs.user_state_path("sgetools") / "environments"
