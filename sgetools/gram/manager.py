"""Submitting, polling and cancelling grid jobs."""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sgetools.core.errors import SgeToolsError
from sgetools.core.files import StrPath
from sgetools.engine.cell import Cell
from sgetools.engine.qstat import job_details
from sgetools.gram import submission
from sgetools.gram.codes import Code, GramError, InvalidJobError, State
from sgetools.gram.folder import JobFolder, Record, plain_key, sweep
from sgetools.gram.job import GridJob
from sgetools.gram.request import job_from_rsl
from sgetools.gram.settings import Settings, load_settings
from sgetools.gram.snapshot import Snapshot, combined


@dataclass(frozen=True)
class Status:
    id: str
    """Grid Engine's job number; for copies, all of them, joined by commas."""
    state: State
    code: Code | None = None
    """Why it FAILED."""
    reason: str = ""
    is_current: bool = True
    """False if Grid Engine could not be asked: `state` is the last known, and `reason` says why."""


class JobManager:
    """The calling user's grid jobs on one cell.

    Globus knows a job by a `key` (its uniqid) and gives it a private `folder`. Without them, a job
    is known by the id that `submit` returned.
    """

    def __init__(self, settings: Settings | None = None, cell: Cell | None = None) -> None:
        self.settings = settings or load_settings()
        self.cell = cell or Cell(environ=self.settings.environment)
        # Clusters may share a home, and even the path of their roots.
        place = f"{os.uname().nodename}-{zlib.crc32(os.fsencode(self.cell.common)):08x}"
        self._home = Path.home() / ".globus" / "grd" / place
        self._withdrawals = self._home / "withdrawals"
        self._unanswered = self._home / "unanswered"
        self._snapshot = Snapshot(self.cell.runner, self._home, self.settings.poll_interval)

    def submit(
        self, job: GridJob | str, *, key: str | None = None, folder: StrPath | None = None
    ) -> Status:
        """Submit a job, or its RSL. A repeat with the same `key` returns the same job."""
        job = job_from_rsl(job) if isinstance(job, str) else job
        place = self._folder("", key or os.urandom(8).hex(), folder)
        self._withdraw_unanswered()
        with _failing_as(Code.EXECUTION_FAILED, Code.JOB_FOLDER), place.lock():
            record = place.read()
            note = self._unanswered / place.path.name
            if not key and not folder:
                self._unanswered.mkdir(exist_ok=True)
                note.touch()
            try:
                record = record or self._send(job, place, is_indexed=not folder)
                with suppress(SgeToolsError, OSError):  # It is accepted, and a poll tries again.
                    record = self._release(place, record)
            except BaseException as error:
                # After an interruption, only a key lets a repeat take up the held jobs.
                is_final = not key or isinstance(error, (SgeToolsError, OSError))
                if is_final and os.path.exists(place.parts):  # Made just before the first qsub.
                    submission.withdraw(self.cell, place.job_name, self._withdrawals)
                raise
            if not key and not folder:
                note.unlink()
        return _status(record)

    def poll(
        self, job_id: str = "", *, key: str | None = None, folder: StrPath | None = None
    ) -> Status:
        """The job's state, at most `poll_interval` old. Before DONE, its output is joined."""
        place = self._folder(job_id, key, folder)
        saved = place.read()
        record = saved or Record(_parse_ids(job_id))
        if record.is_over:
            return _status(record)
        try:
            state = State.FAILED if record.code else self._state(record.ids, bool(saved))
            if state is not record.state or not record.is_released:
                with place.lock():
                    record = self._advance(place, place.read() or record, state)
        except (SgeToolsError, OSError) as error:
            return replace(_status(record), reason=str(error), is_current=False)
        return _status(record)

    def cancel(
        self, job_id: str = "", *, key: str | None = None, folder: StrPath | None = None
    ) -> Status:
        """Delete what is left of the job, and join the output that it has written."""
        place = self._folder(job_id, key, folder)
        with _failing_as(Code.CANCEL_FAILED, Code.CANCEL_FAILED), place.lock():
            record = place.read()
            if record is None:  # A submit that crashed has given no id, but may have left jobs.
                left = [] if job_id else submission.ids_by_name(self.cell, place.job_name)
                record = Record(left or _parse_ids(job_id))
                with suppress(OSError):
                    place.save(record)
            return _status(self._advance(place, place.note_cancel(record), State.FAILED))

    def last_known(
        self, job_id: str = "", *, key: str | None = None, folder: StrPath | None = None
    ) -> Status:
        """What the job's record says. Nothing is asked of Grid Engine, and nothing changes."""
        record = self._folder(job_id, key, folder).read() or Record(_parse_ids(job_id))
        return replace(_status(record), is_current=record.is_over)

    def _withdraw_unanswered(self) -> None:
        """A submit with no key cannot be repeated, so nobody would release what a kill left."""
        with suppress(SgeToolsError, OSError):
            for note in list(self._unanswered.iterdir()):
                place = self._folder("", note.name, None)
                with place.lock():  # A submit that is alive holds it until its note is gone.
                    if note.exists():
                        self.cell.delete(submission.ids_by_name(self.cell, place.job_name))
                        note.unlink()

    def _send(self, job: GridJob, place: JobFolder, *, is_indexed: bool) -> Record:
        submission.finish_withdrawals(self.cell, self._withdrawals)
        ids = submission.send_held(self.cell, job, self.settings, place)
        self._snapshot.add(ids)
        if is_indexed:
            self._index(ids[0], place)
        return place.save(Record(ids, job.stdout, job.stderr, is_released=False))

    def _folder(self, job_id: str, key: str | None, folder: StrPath | None) -> JobFolder:
        if key:
            key = plain_key(key)
            place = JobFolder(Path(folder).absolute() if folder else self._home / "jobs" / key, key)
            if folder or not job_id or place.read():
                return place
        link = self._home / "ids" / str(_parse_ids(job_id)[0])
        if not link.exists():
            raise InvalidJobError(
                Code.UNKNOWN_JOB,
                f"{job_id} is no grid job that you submitted on this host: give the id that "
                "`sgetools globus submit` printed",
            )
        return JobFolder(link.resolve(), link.resolve().name)

    def _index(self, first_id: int, place: JobFolder) -> None:
        link = self._home / "ids" / str(first_id)
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(place.path)
        sweep(place.path.parent, link.parent)

    def _release(self, place: JobFolder, record: Record) -> Record:
        if record.is_released or record.code:
            return record
        submission.release(self.cell, record.ids)
        return place.note_release(record)

    def _state(self, ids: Sequence[int], is_recorded: bool) -> State:
        listing = self._snapshot.current()
        state = combined({listing.states[job] for job in ids if job in listing.states})
        if state is not State.DONE or (listing.is_whole and is_recorded):
            return state
        # The list may have missed it. qstat -j cannot be narrowed, but has no state letters.
        details = next(filter(None, (job_details(self.cell.runner, job) for job in ids)), None)
        if details is None:
            return State.DONE
        if any(task.errors for task in details.tasks):
            return State.FAILED
        return State.ACTIVE if details.tasks else State.PENDING

    def _advance(self, place: JobFolder, record: Record, state: State) -> Record:
        if record.is_over:
            return record
        if state is State.FAILED and not record.code:
            reason = self._error_reason(place, record.ids)
            record = place.save(replace(record, code=Code.EXECUTION_FAILED, reason=reason))
        if record.code:
            self.cell.delete(record.ids)
        elif state is not State.DONE:
            return place.save(replace(self._release(place, record), state=state))
        record = self._join_output(place, record)
        return place.save(replace(record, state=State.FAILED if record.code else State.DONE))

    def _error_reason(self, place: JobFolder, ids: Sequence[int]) -> str:
        states = self._snapshot.current().states
        job = next((job for job in ids if states.get(job) is State.FAILED), ids[0])
        details = job_details(self.cell.runner, job)
        reasons = [error for task in (details.tasks if details else ()) for error in task.errors]
        with suppress(FileNotFoundError):
            reasons = place.complaints.read_text(errors="replace").splitlines() + reasons
        reason = reasons[0] if reasons else "qstat -j gives no reason"
        if re.search(r"exit_status of job start = 100\b", reason):
            reason += f": can the execution hosts write in {place.path}?"
        return f"job {job} was in error (Eqw), and has been deleted: {reason}"

    def _join_output(self, place: JobFolder, record: Record) -> Record:
        streams = (("stdout", record.stdout, Code.STDOUT), ("stderr", record.stderr, Code.STDERR))
        for stream, destination, code in streams:
            try:
                place.join_parts(stream, destination)
            except OSError as error:
                kept = self._home / f"{place.job_name}-output"  # Globus will delete its folder.
                problem = f"cannot write {destination}: {error.strerror}"
                problem = problem if destination else "the job's record is lost"
                reason = f"{problem}. The output is in {kept}"
                failure = replace(record, code=record.code or code)
                record = place.save(replace(failure, reason=f"{record.reason}\n{reason}".strip()))
                shutil.move(place.parts, kept)
        return record


@contextmanager
def _failing_as(engine_code: Code, file_code: Code) -> Iterator[None]:
    try:
        yield
    except GramError:
        raise
    except SgeToolsError as error:
        raise GramError(engine_code, str(error)) from error
    except OSError as error:
        raise GramError(file_code, f"the job's record cannot be kept: {error}") from error


def _status(record: Record) -> Status:
    return Status(",".join(map(str, record.ids)), record.state, record.code, record.reason)


def _parse_ids(job_id: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,18}(,[0-9]{1,18})*", job_id):
        problem = f"{job_id[:40]!r} is no job id: submit the job first, and use the id it is given"
        raise InvalidJobError(Code.UNKNOWN_JOB, problem)
    return [int(number) for number in job_id.split(",")]
