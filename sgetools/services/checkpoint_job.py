"""Which job is asking for its checkpoints, and where they belong."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sgetools.core.errors import ConflictError, InputError

ENVIRONMENT = "sgetools"


@dataclass(frozen=True)
class JobAttempt:
    """One start of a job, or of one task."""

    job: str
    """`12`, or `12.3` for a task. Empty outside a job."""
    submitted: int
    """Grid Engine sets this time anew whenever it requeues the job. 0 where it is not known."""
    was_requeued: bool

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> JobAttempt:
        parts = (environ.get("JOB_ID", ""), environ.get("SGE_TASK_ID", ""))
        submitted = 0
        with suppress(KeyError, OSError):
            config = Path(environ["SGE_JOB_SPOOL_DIR"], "config").read_bytes()
            if found := re.search(rb"(?m)^submission_time=([0-9]+)", config):
                submitted = int(found[1])
        job = ".".join(part for part in parts if part.isdigit())
        return cls(job, submitted, environ.get("RESTARTED", "0") != "0")


def own_folder(job: str, name: str, environ: Mapping[str, str]) -> Path:
    """The same for every attempt at a job, and for no other job. Its parent is made."""
    if not job:
        raise InputError("this is no Grid Engine job, so name the checkpoints' folder: --dir DIR")
    if not re.fullmatch(r"[\w-]{0,100}", name):
        raise InputError(f"{name!r} cannot name checkpoints: use up to 100 letters, digits, _ or -")
    # Another environment's ckpt_dir is not used, since its default is the local /tmp.
    site = environ.get("SGE_CKPT_DIR", "") if environ.get("SGE_CKPT_ENV") == ENVIRONMENT else ""
    base = site if os.path.isabs(site) else environ.get("SGE_CWD_PATH") or Path.home()
    parent = Path(base, f".checkpoints-{os.getuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    status = parent.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise ConflictError(f"{parent} is not your own folder: have it removed, or use --dir")
    # Clusters that share a disk count their jobs apart.
    cell = [environ.get(key) for key in ("SGE_ROOT", "SGE_CELL", "SGE_CLUSTER_NAME")]
    digest = hashlib.sha256(ascii(cell).encode()).hexdigest()[:8]
    return parent / "-".join(filter(None, (job, name, digest)))


def check_one_use(folder: Path, command: Sequence[str], environ: Mapping[str, str]) -> None:
    """After a restart, the first of two steps would be handed the second's checkpoint."""
    scratch = environ.get("TMP")  # Grid Engine makes a new one for each attempt.
    if not (scratch and environ.get("JOB_ID")):
        return
    mark = Path(scratch, f"sgetools-checkpoints-{folder.name}")
    line = os.fsencode(shlex.join(command))
    if not mark.exists():
        mark.write_bytes(line)
    elif mark.read_bytes() != line:
        raise ConflictError(
            f"this job's checkpoints are those of: {os.fsdecode(mark.read_bytes())}\n"
            "Give each step that keeps checkpoints a --name of its own."
        )
