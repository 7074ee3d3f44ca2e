"""The lock by which admins take turns at changing a cell."""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sgetools.core.errors import WaitTimeoutError
from sgetools.core.files import give_to_owner_of

log = logging.getLogger(__name__)

LOCK_FILE = "sgetools.lock"
LONGEST_WAIT = 300
_QUIET_WAIT = 2
_NO_LOCK_HERE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOLCK, errno.ENOSYS)
_held: set[tuple[int, str]] = set()


@contextmanager
def cell_locked(common: Path) -> Iterator[None]:
    """A thread may take it again. It goes with its holder, however that ends."""
    path = common / LOCK_FILE
    holder = threading.get_ident(), os.path.realpath(path)
    if holder in _held:
        yield
        return
    descriptor = None
    try:
        _held.add(holder)
        try:
            descriptor = _open(path)
            _wait_for(descriptor, path)
        except OSError as error:
            if error.errno not in _NO_LOCK_HERE:
                raise
            # A manager needs no right to the cell's files, and is not turned away for it.
            log.warning(
                "Cannot lock %s (%s), so this does not wait for other admins' changes.",
                path,
                error.strerror,
            )
        yield
    finally:
        _held.discard(holder)
        if descriptor is not None:
            os.close(descriptor)


def _open(path: Path) -> int:
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        give_to_owner_of(path.parent, descriptor)
        # Whoever can open it can hold up every admin, so only those who may write beside it can.
        folder = path.parent.stat()
        if folder.st_mode & stat.S_IWGRP:
            with suppress(PermissionError):
                os.fchown(descriptor, -1, folder.st_gid)
                os.fchmod(descriptor, 0o660)
        return descriptor
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW)


def _wait_for(descriptor: int, path: Path) -> None:
    began, has_told = time.monotonic(), False
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        waited = time.monotonic() - began
        if waited > LONGEST_WAIT:
            raise WaitTimeoutError(
                f"another sgetools has been changing this cell for over {LONGEST_WAIT} s, and "
                f"nothing was changed. Let it finish, or end it: it holds {path} open."
            )
        if waited > _QUIET_WAIT and not has_told:
            log.warning("Waiting for another sgetools, which is changing this cell.")
            has_told = True
        time.sleep(0.02)
