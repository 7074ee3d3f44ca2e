"""Numbered checkpoints that are whole or absent, in a folder that one attempt at a time holds.

Each attempt writes only into a folder of its own. The next one moves the checkpoints from there
into its own, where no path that the earlier one knows can reach them.
"""

from __future__ import annotations

import json
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sgetools.core.errors import ConflictError, InputError, SupersededError
from sgetools.core.files import StrPath, write_atomically
from sgetools.core.records import read_record
from sgetools.engine.trust import controlled_by_others
from sgetools.services.checkpoint_job import JobAttempt, check_one_use, own_folder

log = logging.getLogger(__name__)

ATTEMPT_VARIABLE = "SGETOOLS_CHECKPOINT_DIR"
_RECORD, _VERSION = "checkpoints.json", 1
_KEPT = 2


class Checkpoints:
    """A job's checkpoints. As a `with` block, it deletes them once the block has ended well.

    They are kept in `folder`, else in one that is the job's own; a job with several steps gives
    each a `name`. Under `checkpoint run`, they are by default that command's.
    """

    def __init__(
        self, folder: StrPath | None = None, *, name: str = "", command: Sequence[str] = ()
    ) -> None:
        inherited = os.environ.get(ATTEMPT_VARIABLE)
        if inherited and folder is None and not name:
            self.path, self._is_inherited = Path(inherited), True
            return
        attempt = JobAttempt.of(os.environ)
        if folder is None:
            place = own_folder(attempt.job, name, os.environ)
            check_one_use(place, command or sys.argv, os.environ)
        elif name:
            raise InputError("give the checkpoints a folder or a name, not both")
        else:
            place = Path(folder).absolute()
        if weak := controlled_by_others(place.resolve()):
            raise InputError(
                f"another user can change {weak}, and so could choose what root resumes from or "
                "deletes: keep the checkpoints in a folder of root's, or run as that user"
            )
        self.path = _take_over(place, attempt, is_chosen=folder is not None)
        """This attempt's own folder."""
        self._is_inherited = False

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.delete()

    @property
    def number(self) -> int:
        """The number of the newest complete checkpoint. They count from 1; 0 means none yet."""
        numbers = _numbered(self.path)
        self.check()  # Afterwards: a successor may just have emptied the folder.
        return max(numbers, default=0)

    @property
    def latest(self) -> Path | None:
        """The newest complete checkpoint, a file or a folder."""
        return self.path / str(number) if (number := self.number) else None

    def load(self) -> bytes | None:
        """What `save` was last given, or None on a first start."""
        with self._while_current():
            return latest.read_bytes() if (latest := self.latest) else None

    def save(self, data: bytes) -> int:
        """Store the next checkpoint, and return its number."""
        with self.saving() as path:
            path.write_bytes(data)
        return self.number

    def save_copy(self, source: StrPath) -> int:
        """Store a copy of a file or folder as the next checkpoint, and return its number."""
        original = Path(source).resolve()
        if original in self.path.resolve().parents:
            raise InputError(f"{source} holds the checkpoints themselves: save a part of it")
        if original.exists() and not (original.is_file() or original.is_dir()):
            raise InputError(f"{source} is neither a file nor a folder: write the state to one")
        with self.saving() as path:
            if original.is_dir():
                shutil.copytree(original, path, symlinks=True)
            else:
                shutil.copy2(original, path)
        return self.number

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """Gives a path at which to make a file or folder, which then becomes the next checkpoint.

        If the block fails or is cut off, the checkpoints stay as they were.
        """
        with self._while_current():
            scratch = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=self.path))
            try:
                yield (draft := scratch / "checkpoint")
                if not draft.exists():
                    raise InputError("nothing was written at the path that saving() gave")
                for path in (*draft.rglob("*"), draft):
                    _flush(path)
                draft.rename(self.path / str(self.number + 1))
                _flush(self.path)
                for number in sorted(_numbered(self.path))[:-_KEPT]:
                    # Moved first, so that no number ever names half a checkpoint.
                    (self.path / str(number)).rename(scratch / str(number))
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def check(self) -> None:
        """Raises `SupersededError` if the job has been started again elsewhere."""
        if _attempts(self.path.parent)[:1] != [self.path]:
            raise _superseded(self.path.parent)

    def delete(self) -> None:
        """Delete the checkpoints. Those of `checkpoint run` are left for it to delete."""
        self.check()
        if self._is_inherited:
            return
        folder = self.path.parent
        _discard(self.path)
        (folder / _RECORD).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()

    @contextmanager
    def _while_current(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except (OSError, InputError):
            self.check()  # The likely reason why a path has gone.
            raise


def _take_over(folder: Path, attempt: JobAttempt, is_chosen: bool) -> Path:
    last = read_record(
        folder / _RECORD, _VERSION, lambda keys: JobAttempt(**keys), "move its folder away"
    )
    if last is None and _attempts(folder):
        raise ConflictError(f"{folder} holds something else: give the checkpoints another folder")
    if last and last.job != attempt.job and last.job.split(".")[0] == attempt.job.split(".")[0]:
        raise ConflictError(
            f"{folder} has the checkpoints of task {last.job}: give each task a folder of its own"
        )
    if last and last.job == attempt.job and attempt.submitted and last.submitted:
        if attempt.submitted < last.submitted:
            raise _superseded(folder)
        if attempt.submitted > last.submitted and not attempt.was_requeued and not is_chosen:
            aside = folder.rename(f"{folder}.{last.submitted}")
            log.warning("sgetools: an earlier job had this id; its checkpoints are in %s", aside)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    record = json.dumps({"version": _VERSION, **vars(attempt)})
    write_atomically(folder / _RECORD, record.encode(), 0o600)
    earlier = _attempts(folder)
    count = _order(earlier[0])[0] + 1 if earlier else 1
    # With a random end, since the count starts again once the checkpoints have been deleted.
    mine = folder / f"attempt-{count}-{os.urandom(4).hex()}"
    mine.mkdir()
    # Newest first: wherever this is cut off, the last attempt that holds any has the newest.
    for old in earlier:
        while not _numbered(mine) and (numbers := _numbered(old)):
            with suppress(FileNotFoundError):  # Its attempt still runs, and has just pruned it.
                for number in sorted(numbers, reverse=True):
                    (old / str(number)).rename(mine / str(number))
    _flush(mine)
    _flush(folder)
    for old in earlier:
        _discard(old)
    return mine


def _discard(attempt: Path) -> None:
    # Renamed first, so that no later attempt resumes from what is half deleted.
    with suppress(FileNotFoundError):
        attempt.rename(tempfile.mkdtemp(prefix=".discarded-", dir=attempt.parent))
    for path in attempt.parent.glob(".discarded-*"):
        shutil.rmtree(path, ignore_errors=True)


def _attempts(folder: Path) -> list[Path]:
    """The latest first."""
    paths = (folder / name for name in _names(folder, r"attempt-[0-9]+-[0-9a-f]{8}"))
    return sorted(paths, key=_order, reverse=True)


def _order(attempt: Path) -> tuple[int, str]:
    return int(attempt.name.split("-")[1]), attempt.name


def _numbered(attempt: Path) -> list[int]:
    return [int(name) for name in _names(attempt, "[1-9][0-9]*")]


def _names(folder: Path, pattern: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if re.fullmatch(pattern, name)]
    except FileNotFoundError:
        return []


def _superseded(folder: Path) -> SupersededError:
    return SupersededError(f"a later attempt has taken over {folder}, so this one stops")


def _flush(path: Path) -> None:
    if not path.is_symlink() and (path.is_file() or path.is_dir()):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
