"""Where root may keep what its jobs will run."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from sgetools.core.errors import InputError


def check_safe_for_root(path: Path, remedy: str) -> None:
    """As root, refuse a resolved path at which an ordinary user could put something else."""
    if weak := controlled_by_others(path):
        raise InputError(
            f"another user can change {weak}, and so could choose what root's job runs: "
            f"{remedy}, or submit as that user"
        )


def controlled_by_others(path: Path) -> Path | None:
    """The first such step of the path. Always None for a caller who is not root."""
    if os.geteuid() != 0:
        return None
    # Whoever called sudo is as good as root. In a user namespace, the real root has another id.
    users = {"0", str(os.stat("/").st_uid), os.environ.get("SUDO_UID")}
    groups = {"0", os.environ.get("SUDO_GID")}
    for step in reversed((path, *path.parents)):
        with suppress(FileNotFoundError):
            status = step.lstat()
            writers = stat.S_IWOTH | (0 if str(status.st_gid) in groups else stat.S_IWGRP)
            is_open = status.st_mode & writers and not status.st_mode & stat.S_ISVTX
            if str(status.st_uid) not in users or (is_open and not step.is_symlink()):
                return step
    return None
