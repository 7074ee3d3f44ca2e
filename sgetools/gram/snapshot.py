"""One qstat per interval, shared by all polls of a user through a file.

The file is a heading, then a line `id state` per job. A submit adds its jobs under the same lock
under which qstat runs, so a job that is not listed has really left the queue, whatever clocks say.
"""

from __future__ import annotations

import functools
import json
import os
import pwd
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sgetools.core.errors import QmasterUnreachableError, SgeToolsError
from sgetools.core.files import write_atomically
from sgetools.core.locking import locked
from sgetools.engine.job_rows import JobRow
from sgetools.engine.qstat import list_jobs
from sgetools.engine.runner import Runner
from sgetools.gram.codes import State

SNAPSHOT_VERSION = 1
_PRECEDENCE = (State.FAILED, State.ACTIVE, State.SUSPENDED, State.PENDING)


class Listing(NamedTuple):
    taken: float
    failure: str
    is_whole: bool
    """False if an sge_qstat file may hide jobs."""
    states: Mapping[int, State]


def combined(states: Collection[State]) -> State:
    """The state of a job whose remaining tasks or copies are in these states."""
    return next((state for state in _PRECEDENCE if state in states), State.DONE)


def row_state(row: JobRow) -> State:
    if row.is_error:
        return State.FAILED
    if row.is_suspended:
        return State.SUSPENDED
    return State.ACTIVE if row.is_running else State.PENDING


def user_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


class Snapshot:
    def __init__(self, runner: Runner, folder: Path, interval: float) -> None:
        self._runner, self._interval = runner, interval
        self._path, self._lock = folder / "qstat", folder / "qstat.lock"

    def current(self) -> Listing:
        """A failure is shared too, so that a sick qmaster is not asked once per job."""
        if (listing := self._fresh()) is None:
            with locked(self._lock):
                listing = self._fresh() or self._take()
        if listing.failure:
            raise QmasterUnreachableError(listing.failure)
        return listing

    def add(self, ids: Iterable[int]) -> None:
        with locked(self._lock), self._path.open("ab") as file:
            file.write(_lines(dict.fromkeys(ids, State.PENDING)))

    def _fresh(self) -> Listing | None:
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
            listing = _parse(self._path.read_bytes())
            if 0 <= time.time() - listing.taken < self._interval:
                return listing
        return None

    def _take(self) -> Listing:
        by_job, failure = defaultdict(set), ""
        try:
            for row in list_jobs(self._runner, [user_name()]):
                by_job[row.id].add(row_state(row))
        except SgeToolsError as error:
            failure = str(error)
        states = {job: combined(each) for job, each in by_job.items()}
        listing = Listing(time.time(), failure, self._is_whole(), states)
        heading = json.dumps([SNAPSHOT_VERSION, *listing[:-1]])
        write_atomically(self._path, heading.encode() + _lines(states), 0o600)
        return listing

    def _is_whole(self) -> bool:
        homes = {Path.home(), Path(pwd.getpwuid(os.getuid()).pw_dir)}
        files = [self._runner.location.common / "sge_qstat", *(h / ".sge_qstat" for h in homes)]
        defaults = b"\n".join(file.read_bytes() for file in files if os.access(file, os.R_OK))
        options = re.findall(rb"(?<!\S)-\S+", re.sub(rb"(?m)^#.*", b"", defaults))
        return set(options) <= {b"-u", b"-s"}  # Our own options override these.


def _lines(states: Mapping[int, State]) -> bytes:
    # The break comes first, so that a line cut short by a full disk cannot spoil the next.
    return "".join(f"\n{job} {state.value}" for job, state in states.items()).encode()


@functools.lru_cache(maxsize=1)
def _parse(data: bytes) -> Listing:
    heading, _, lines = data.partition(b"\n")
    version, taken, failure, is_whole = json.loads(heading)
    if version != SNAPSHOT_VERSION:
        raise ValueError("another release's")
    by_number = {b"%d" % state: state for state in State}
    states = {int(job): by_number[state] for job, state in re.findall(rb"(\d+) (\d+)", lines)}
    return Listing(taken, failure, is_whole, states)
