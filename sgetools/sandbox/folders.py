"""Sandboxes' folders. Each is locked for as long as its sandbox lives."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from sgetools.core.errors import InputError, SandboxError

STATE = "sandbox.json"


def folder_of(name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", name):
        raise InputError(f"{name!r} cannot name a sandbox: use up to 32 letters, digits and _.-")
    temporary = Path(tempfile.gettempdir()).resolve()
    if not re.fullmatch(r"[A-Za-z0-9_./+-]+", str(temporary)):
        raise SandboxError(f"Grid Engine cannot live in {temporary}: set TMPDIR to a plainer path")
    return temporary / f"sgetools-{os.geteuid()}-{name}"


def claim(name: str) -> tuple[Path, int]:
    """An empty folder, and the descriptor whose lock marks it as in use."""
    folder = folder_of(name)
    for state in folder.parent.glob(f"sgetools-{os.geteuid()}-*/{STATE}"):
        remove_if_dead(state.parent)  # Left by a crash of the machine, say.
    folder.mkdir(exist_ok=True)
    if not _is_ours(folder):
        raise SandboxError(f"{folder} belongs to someone else: choose another name")
    lock = _lock(folder)
    if lock is None:
        raise SandboxError(f"sandbox {name!r} is already up: take it down, or choose another name")
    if any(folder.iterdir()):
        os.close(lock)
        raise SandboxError(f"{folder} holds something other than a sandbox: choose another name")
    folder.chmod(0o755)
    return folder, lock


def is_alive(folder: Path) -> bool:
    if not _is_ours(folder):
        return False
    try:
        lock = _lock(folder, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
    if lock is not None:
        os.close(lock)
    return lock is None


def remove_if_dead(folder: Path) -> None:
    with suppress(FileNotFoundError):
        if _is_ours(folder) and (folder / STATE).exists() and (lock := _lock(folder)) is not None:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)


def _is_ours(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()


def _lock(folder: Path, mode: int = fcntl.LOCK_EX) -> int | None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
