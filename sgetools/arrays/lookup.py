"""From a job's id to its run's folder, also after the job has left the queue."""

from __future__ import annotations

import logging
import os
import zlib
from contextlib import suppress
from itertools import chain
from pathlib import Path

from sgetools.arrays.folder import DEFAULT_PARENT, Manifest, read_job
from sgetools.core.errors import InputError, NotFoundError
from sgetools.engine.cell import Cell

log = logging.getLogger(__name__)


def cell_key(cell: Cell) -> str:
    return str(cell.common.parent.resolve())


def remember(cell: Cell, job: int, folder: Path) -> None:
    link = _link(cell, job)
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
    except OSError as error:
        log.debug("job %d will be found only from nearby: %s", job, error)


def forget(cell: Cell, job: int) -> None:
    with suppress(OSError):
        _link(cell, job).unlink()


def find_folder(cell: Cell | None, job: int) -> Path:
    """With no cell, any cell's run that lies in the current folder will do."""
    linked = [_link(cell, job)] if cell else []
    for folder in chain(linked, Path().glob(f"{DEFAULT_PARENT}/*"), Path().glob("*"), [Path()]):
        with suppress(OSError, InputError, ValueError):
            is_its_job = job in map(read_job, folder.glob("attempts/[0-9]*"))
            if is_its_job and (cell is None or Manifest.load(folder).cell == cell_key(cell)):
                return folder
    raise NotFoundError(
        f"job {job} is not an array that you submitted with sgetools, or its folder has moved: "
        "name the run's folder instead"
    )


def _link(cell: Cell, job: int) -> Path:
    import platformdirs

    mark = f"{zlib.crc32(os.fsencode(cell_key(cell))):08x}"
    return platformdirs.user_state_path("sgetools") / "arrays" / mark / str(job)
