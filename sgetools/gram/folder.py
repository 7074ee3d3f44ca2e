"""A grid job's private folder: the record of its submission, and its tasks' output."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from sgetools.core.errors import ParseError
from sgetools.core.files import write_atomically
from sgetools.core.locking import locked
from sgetools.core.records import read_record
from sgetools.gram.codes import Code, State

RECORD_VERSION = 1
_BLOCK = 2**20
_DAY = 86400
_KEPT_FOR = 30 * _DAY


@dataclass(frozen=True)
class Record:
    ids: Sequence[int]
    stdout: str = ""
    """Empty where the record was lost. Nothing can be joined then, so the output is kept."""
    stderr: str = ""
    is_released: bool = True
    state: State = State.PENDING
    code: Code | None = None
    """Set before the job is deleted, so that its absence is never taken for success."""
    reason: str = ""

    @property
    def is_over(self) -> bool:
        return self.state in (State.DONE, State.FAILED)


class JobFolder:
    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        self.job_name = f"gram_{key}"
        self.parts = path / "grd-output"
        self.complaints = self.parts / "complaints"
        """Where the script says why it put itself in error."""
        self._record = path / "grd.json"
        self._release_mark = path / "grd.released"
        self._cancel_mark = path / "grd.cancelled"

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path / "grd.lock")

    def read(self) -> Record | None:
        def build(stored: dict[str, Any]) -> Record:
            record = Record(**stored)
            code = None if record.code is None else Code(record.code)
            record = replace(record, state=State(record.state), code=code)
            if not record.is_released and self._release_mark.exists():
                record = replace(record, is_released=True)
            return _cancelled(record) if self._cancel_mark.exists() else record

        return read_record(self._record, RECORD_VERSION, build)

    def save(self, record: Record) -> Record:
        text = json.dumps({"version": RECORD_VERSION, **vars(record)})
        write_atomically(self._record, text.encode(), 0o600)
        return record

    def note_release(self, record: Record) -> Record:
        """Quicker than `save`. If a crash loses the note, a poll only releases the job again."""
        self._release_mark.touch()
        return replace(record, is_released=True)

    def note_cancel(self, record: Record) -> Record:
        """An empty file fits on a full disk, and no disk may keep a job running."""
        with suppress(OSError):
            self._cancel_mark.touch()
        return _cancelled(record)

    def join_parts(self, stream: str, destination: str) -> None:
        """Append the tasks' files in numeric order. A repeat goes on where a crash left off."""
        parts = [part for part in self.parts.glob(f"{stream}.*") if part.suffix[1:].isdecimal()]
        if not parts:
            return
        # Not blocking, so that a FIFO without a reader is an error and no endless wait.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        with open(os.open(destination, flags, 0o666), "wb") as joined:
            os.set_blocking(joined.fileno(), True)
            for part in sorted(parts, key=lambda part: int(part.suffix[1:])):
                _append(part, joined, destination)


def _cancelled(record: Record) -> Record:
    if record.is_over or record.code:
        return record
    return replace(record, code=Code.CANCELLED, reason="the job was cancelled")


def _append(part: Path, joined: BinaryIO, destination: str) -> None:
    # A link appears with its text at one stroke, and needs no room on the disk.
    mark = part.with_name(f"{part.name}.began-at")
    with part.open("rb") as file:
        if not (mark.is_symlink() and _skip_copied(file, destination, int(os.readlink(mark)))):
            mark.unlink(missing_ok=True)
            mark.symlink_to(str(os.fstat(joined.fileno()).st_size))
        shutil.copyfileobj(file, joined)
    joined.flush()
    part.unlink()
    mark.unlink()


def _skip_copied(part: BinaryIO, destination: str, offset: int) -> bool:
    """Read past what stands at `offset` already. False if that is another job's output."""
    if not os.path.isfile(destination) or os.path.getsize(destination) < offset:
        return False
    with open(destination, "rb") as joined:
        joined.seek(offset)
        while (theirs := joined.read(_BLOCK)) and (ours := part.read(len(theirs))):
            if not theirs.startswith(ours):
                part.seek(0)
                return False
    return True


def plain_key(key: str) -> str:
    """The key in a form that can name a job and a folder."""
    is_plain = re.fullmatch(r"\w[\w.-]{0,127}", key, re.ASCII)
    return key if is_plain else hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


def sweep(jobs: Path, links: Path) -> None:
    """Daily, forget the jobs that ended a month ago. Globus removes the folders that it made."""
    stamp, now = links / "swept", time.time()
    if stamp.exists() and now - stamp.stat().st_mtime < _DAY:
        return
    stamp.touch()
    for path in jobs.iterdir():
        with suppress(OSError, ParseError):
            is_old = now - path.stat().st_mtime > _KEPT_FOR
            if is_old and (record := JobFolder(path, path.name).read()) and record.is_over:
                shutil.rmtree(path)
    for link in links.iterdir():
        if not link.exists():
            link.unlink(missing_ok=True)
