"""Sending the present job back to the queue, with a growing pause and a bound."""

from __future__ import annotations

import os
import pwd
import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

REQUEUE = 99
"""The exit status by which a job or its prolog asks Grid Engine for another start."""
LONGEST_PAUSE = 30
_FORGOTTEN_AFTER = 30 * 86400
_NO_REQUEUE = re.compile(
    rb"(?m)^(forbid_reschedule=1|qrsh_control_port=.*|script_file=INTERACTIVE)$"
)


def present_job(environ: Mapping[str, str]) -> str:
    """`JOB` or `JOB.TASK`; empty outside a job."""
    parts = (environ.get("JOB_ID", ""), environ.get("SGE_TASK_ID", ""))
    return ".".join(filter(str.isdecimal, parts)) if parts[0].isdecimal() else ""


def can_requeue(environ: Mapping[str, str]) -> bool:
    """Not an interactive job, a part of a parallel one, or one in a cell that forbids it."""
    try:
        config = Path(environ["SGE_JOB_SPOOL_DIR"], "config").read_bytes()
    except (KeyError, OSError):
        return False
    return bool(present_job(environ)) and not _NO_REQUEUE.search(config)


def pause(attempt: int, first: float = 1) -> float:
    return float(min(first * 2 ** min(attempt - 1, 30), max(first, LONGEST_PAUSE)))


class Attempts:
    """How often the present job has been requeued: one byte a time, in a file in the home folder.

    Grid Engine keeps no such count, and its nodes need not be allowed to alter a job.
    """

    def __init__(self, purpose: str, environ: Mapping[str, str]) -> None:
        cell = zlib.crc32(os.fsencode(f"{environ.get('SGE_ROOT')}/{environ.get('SGE_CELL')}"))
        self._folder = Path(pwd.getpwuid(os.geteuid()).pw_dir, ".local/state/sgetools/requeues-v1")
        self._path = self._folder / f"{cell:08x}-{present_job(environ)}-{purpose}"

    def add(self) -> int:
        """Count one more, and return the sum. Raises `OSError` where it cannot be kept."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.write(b".")
            count = file.tell()
        if count == 1:  # Jobs that were deleted while they waited leave their files.
            for path in self._folder.iterdir():
                with suppress(OSError):
                    if path.stat().st_mtime < time.time() - _FORGOTTEN_AFTER:
                        path.unlink()
        return count

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()
