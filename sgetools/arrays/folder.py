"""What a run's folder holds. docs/array-results.md describes the format."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sgetools.arrays.row_files import PER_FILE
from sgetools.core.errors import InputError
from sgetools.core.files import write_atomically
from sgetools.core.tasks import TaskRange
from sgetools.engine.request import JobRequest

FORMAT = 1
MANIFEST = "run.json"
DEFAULT_PARENT = "sgetools-runs"
TOKEN_VARIABLE = "SGETOOLS_ATTEMPT"


@dataclass(frozen=True)
class Manifest:
    """What stays the same over all attempts."""

    name: str
    cell: str
    """Its folder under SGE_ROOT."""
    owner: str
    cwd: str
    ids: TaskRange
    columns: Sequence[str]
    command: Sequence[str]
    directives: Sequence[str]
    stdout: str | None
    stderr: str | None

    def save(self, folder: Path) -> None:
        _save(folder / MANIFEST, {"format": FORMAT, **vars(self)})

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        path = folder / MANIFEST
        if not path.exists():
            raise InputError(f"{folder} is not the folder of a run: it has no {MANIFEST}")
        try:
            data = json.loads(path.read_bytes())
            if (found := data.pop("format")) == FORMAT:
                return cls(**{**data, "ids": TaskRange.parse(data["ids"])})
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _damaged(path) from None
        raise InputError(
            f"{path} has format {found!r}, and this sgetools reads {FORMAT}: upgrade sgetools"
        )


@dataclass(frozen=True)
class Layout:
    """How rows are spread over tasks."""

    pack: int = 1
    parallel: int = 1
    max_running: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and (not isinstance(value, int) or value < 1):
                raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


@dataclass
class Attempt:
    """One job: the first submission, or a retry."""

    folder: Path
    token: str
    """In the job's environment, and so tells it from a later job with the same id."""
    request: JobRequest
    layout: Layout
    """As it was asked for."""
    pack: int
    positions: TaskRange
    """A number for each of its rows. A task has the number of its first row."""
    indexes: Sequence[int] = field(repr=False)
    """Its rows' places in the input, from 0."""
    accounting: Sequence[int] = (0, 0)
    follows: int | None = None
    """The array on which it waits task by task."""
    job: int | None = None

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def tasks(self) -> TaskRange:
        return TaskRange(self.positions.first, self.positions.last, self.positions.step * self.pack)

    @property
    def cancel_mark(self) -> Path:
        return self.folder / "cancelled"

    def groups(self) -> Iterator[tuple[int, Sequence[int]]]:
        """Each task with the indexes of its rows."""
        for task, start in zip(self.tasks, range(0, len(self.indexes), self.pack)):
            yield task, self.indexes[start : start + self.pack]

    def log(self, index: int, row: int) -> Path:
        return self.folder / "logs" / str(index // PER_FILE) / f"{row}.log"

    def save(self, folder: Path) -> None:
        data = {key: value for key, value in vars(self).items() if key not in ("folder", "job")}
        data.update(request=vars(self.request), layout=vars(self.layout))
        if isinstance(self.indexes, range):
            data["indexes"] = None
        _save(folder / "attempt.json", data)

    def note_job(self, job: int) -> None:
        """An id that is not on disk is found again by the token."""
        self.job = job
        with suppress(OSError):
            if self._is_own():
                _save(self.folder / "job", job)

    def note_cancel(self) -> None:
        with suppress(OSError):
            if self._is_own():
                self.cancel_mark.touch()

    def _is_own(self) -> bool:
        """In another user's run, a link could lead root's write anywhere."""
        return self.folder.parent.parent.stat().st_uid == os.geteuid()

    @classmethod
    def load(cls, folder: Path) -> Attempt:
        try:
            data = json.loads((folder / "attempt.json").read_bytes())
            positions = TaskRange.parse(data["positions"])
            data.update(
                request=JobRequest(**data["request"]),
                layout=Layout(**data["layout"]),
                positions=positions,
                indexes=data["indexes"] or range(len(positions)),
            )
            return cls(folder, job=read_job(folder), **data)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise _damaged(folder / "attempt.json") from None


def attempt_folder(run: Path, number: int) -> Path:
    return run / "attempts" / str(number)


def read_job(attempt: Path) -> int | None:
    path = attempt / "job"
    return int(path.read_bytes()) if path.exists() else None


def _save(path: Path, data: Any) -> None:
    # As private as its folder, which has the user's umask.
    mode = path.parent.stat().st_mode & 0o666
    write_atomically(path, f"{json.dumps(data, default=str)}\n".encode(), mode)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, so the run cannot be read: restore it, or submit anew")
