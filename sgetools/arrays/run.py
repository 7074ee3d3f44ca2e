"""A submitted array, and what can be done with it. All that it knows is in its folder."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from sgetools.arrays import lookup, row_files
from sgetools.arrays.attempts import PreparedAttempt, plan_attempt
from sgetools.arrays.folder import MANIFEST, Attempt, Manifest, attempt_folder
from sgetools.arrays.journal import FAILED, SUCCEEDED, Journal
from sgetools.arrays.pace import Pace
from sgetools.arrays.queue_view import QueueView, Tasks
from sgetools.arrays.status import State, Status
from sgetools.arrays.verdicts import Verdicts
from sgetools.core import errors
from sgetools.core.files import StrPath
from sgetools.core.tasks import TaskRange
from sgetools.engine.accounting import AccountingFile, AccountingRecord, Position
from sgetools.engine.cell import Cell
from sgetools.engine.job_script import environment_script
from sgetools.engine.request import JobRequest

_FIXED = ("name", "cwd", "stdout", "stderr", "tasks", "inherit_env")

Progress = Callable[[int, int], None]
"""Is told how many rows have succeeded, and how many have failed."""


class Run:
    """An array, from its folder or the id of one of its jobs. `cell` defaults to `Cell()`."""

    def __init__(self, run: StrPath | int, cell: Cell | None = None) -> None:
        self._cell = cell
        text = str(run)
        if text.isdecimal() and (isinstance(run, int) or not Path(text, MANIFEST).exists()):
            with suppress(errors.NoCellError):
                self._cell = cell or Cell()
            text = str(lookup.find_folder(self._cell, int(text)))
        self.folder = Path(text).resolve()
        self._manifest = Manifest.load(self.folder)
        self._journal = Journal(self._manifest.ids)
        self._attempts: list[Attempt] = []
        self._load_attempts()
        if not self._attempts:
            raise errors.InputError(
                f"{self.folder} was never submitted: remove it, and submit anew"
            )

    @property
    def id(self) -> int:
        """The id of its latest job."""
        return self.jobs[-1]

    @property
    def jobs(self) -> list[int]:
        """The ids of its first job and of each retry; 0 where a submission was interrupted."""
        for attempt in self._attempts:
            if attempt.job is None:
                with suppress(errors.SgeToolsError):
                    self._view.recover_id(self._manifest, attempt)
        return [attempt.job or 0 for attempt in self._attempts]

    @property
    def name(self) -> str:
        return self._manifest.name

    @property
    def ids(self) -> TaskRange:
        """The rows' ids."""
        return self._manifest.ids

    def __repr__(self) -> str:
        return f"<Run {self.id} in {self.folder}>"

    def status(self) -> Status:
        """Where Grid Engine cannot be asked, the status has a `warning`."""
        self._read()
        if self._journal.marks.count(SUCCEEDED) == len(self.ids):
            return self._judge({})
        try:
            return self._survey()[0]
        except errors.SgeToolsError as error:
            warning = f"Rows shown as running or pending may have ended: {error}"
            return self._judge({}, "" if self._has_ended() else warning)

    def wait(self, timeout: float | None = None, *, progress: Progress | None = None) -> Status:
        """Wait until no row is running or pending. A timeout or Ctrl-C leaves the array be."""
        self._read()
        if self._has_ended() and not self._is_reachable():
            return self._judge({})
        pace = Pace(timeout)
        status = None
        while True:
            self._read()
            marks = self._journal.marks
            succeeded, failed = marks.count(SUCCEEDED), marks.count(FAILED)
            if pace.is_due(succeeded + failed == len(marks)):
                with pace.polling():
                    self._view.refresh(pace.patience)
                    status, tasks = self._survey(refresh=False)
                    if pace.is_final(status, any(found.is_active for found in tasks.values())):
                        break
            if pace.patience.is_late:
                if status and status.done:
                    break
                raise pace.patience.expired(self._attempts[-1].job or 0)
            if progress:
                progress(succeeded, max(failed, status.failed if status else 0))
            time.sleep(pace.tick)
        assert status is not None
        return status

    def retry(self, **changes: Any) -> int:
        """Run the failed rows again, and return how many they are. See `prepare_retry`."""
        retry = self.prepare_retry(**changes)
        return retry.send() if retry else 0

    def prepare_retry(self, **changes: Any) -> Retry | None:
        """What `retry` would send; None if no row has failed.

        `changes` are `pack`, `parallel`, `max_running` and fields of `JobRequest`, on top of the
        last attempt's. `resources` and `env` are added to the earlier ones.
        """
        for name in changes.keys() & _FIXED:
            raise errors.InputError(f"a retry cannot change {name}: submit a new array")
        self._read()
        if self._journal.marks.count(SUCCEEDED) == len(self.ids):
            return None
        status, tasks = self._survey()
        indexes = list(status.indexes(State.FAILED))
        if not indexes:
            return None
        if (owner := self._owner()) != _user_name(os.getuid()):
            raise errors.InputError(
                f"the run is {owner}'s, and a retry would run its commands with your rights: "
                f"retry it as {owner}"
            )
        first, last = self._attempts[0], self._attempts[-1]
        layout = replace(
            last.layout,
            **{name: changes.pop(name) for name in vars(last.layout) if name in changes},
        )
        # Beside a job that still runs, a second would double the cap.
        active = [n for n in tasks if tasks[n].is_active and layout.max_running]
        after = [*first.request.after, *filter(None, [first.follows]), *changes.pop("after", ())]
        after += [self.jobs[number - 1] for number in active]
        request = _merged(last.request.changed(hold=False, after=after), changes)
        # Of two exports the last wins, but of two calls of env the first.
        added = environment_script(request, {}) if request.env else ""
        environment = added + os.fsdecode((last.folder / "environment.sh").read_bytes()) + added
        folder = attempt_folder(self.folder, last.number + 1)
        positions = TaskRange(1, len(indexes))
        cell = self._view.cell
        attempt = plan_attempt(cell, folder, request, layout, positions, indexes)
        rows = row_files.Spool(row_files.read_lines(first.folder / "rows", indexes))
        return Retry(self, PreparedAttempt(cell, self._manifest, attempt, rows, environment), tasks)

    def cancel(self, *, timeout: float = 30) -> Status:
        """Delete its jobs, and wait up to `timeout` for them to end. `retry` takes it up again."""
        _, tasks = self._survey()
        if (owner := self._owner()) not in (self._manifest.owner, _user_name(os.getuid())):
            raise errors.InputError(
                f"the folder is {owner}'s, but names {self._manifest.owner}'s jobs: use qdel"
            )
        queued = [a for a in self._attempts if tasks[a.number].rows or tasks[a.number].is_hidden]
        # In one call: a retry may be waiting for an earlier job, and would start when that goes.
        self._view.cell.delete([attempt.job for attempt in queued if attempt.job])
        for attempt in queued:
            attempt.note_cancel()
            self._view.delete(attempt, tasks[attempt.number].lost, force=True)
        with suppress(errors.WaitTimeoutError, errors.QmasterUnreachableError):
            return self.wait(timeout)
        return self.status()

    def _owner(self) -> str:
        """By the file's owner, since whoever can write it can claim any name in it."""
        return _user_name((self.folder / MANIFEST).stat().st_uid)

    @cached_property
    def _view(self) -> QueueView:
        cell = self._cell or Cell()
        if lookup.cell_key(cell) != self._manifest.cell:
            raise errors.NoCellError(
                f"the run belongs to the cell {self._manifest.cell}, and this is "
                f"{lookup.cell_key(cell)}: set SGE_ROOT and SGE_CELL"
            )
        return QueueView(cell)

    def _is_reachable(self) -> bool:
        try:
            return bool(self._view)
        except errors.NoCellError:
            return False

    def _has_ended(self) -> bool:
        return min(self._journal.marks) >= FAILED

    def _load_attempts(self) -> None:
        if self._attempts and not self._attempts[-1].folder.exists():  # qsub refused it.
            self._attempts, self._journal = [], Journal(self.ids)
        while (folder := attempt_folder(self.folder, len(self._attempts) + 1)).exists():
            self._attempts.append(Attempt.load(folder))
            if len(self._attempts) > 1:
                self._journal.begin(self._attempts[-1])

    def _read(self) -> None:
        self._load_attempts()
        for attempt in self._attempts:
            self._journal.read(attempt)

    def _survey(self, *, refresh: bool = True) -> tuple[Status, dict[int, Tasks]]:
        if refresh:
            self._view.refresh()
        self._load_attempts()
        tasks = {a.number: self._view.tasks(self._manifest, a) for a in self._attempts}
        # Only now, so that a task that has left the queue has had its say.
        for attempt in self._attempts:
            self._journal.read(attempt)
        return self._judge(tasks), tasks

    def _judge(self, tasks: dict[int, Tasks], warning: str = "") -> Status:
        verdicts = Verdicts(self._journal)
        for number, found in tasks.items():
            attempt = self._attempts[number - 1]
            verdicts.settle(attempt, found, cache(partial(self._records, attempt)))
        states, journal = bytes(verdicts.states), self._journal.copy()
        attempts = tuple(self._attempts)
        return Status(self._manifest, attempts, journal, states, verdicts.failures, warning)

    def _records(self, attempt: Attempt) -> dict[int, AccountingRecord]:
        """Accounting only sharpens a cause, and is not needed."""
        with suppress(errors.ParseError, OSError):
            file = AccountingFile(self._view.cell.common)
            records, _ = file.read({attempt.job or 0}, Position(*attempt.accounting))
            return {record.task or 1: record for record in records if not record.pe_task}
        return {}


class Retry:
    """The failed rows, ready to be sent again. `str()` shows the script and the first commands."""

    def __init__(self, run: Run, prepared: PreparedAttempt, tasks: dict[int, Tasks]) -> None:
        self._run, self._prepared, self._tasks = run, prepared, tasks

    def __str__(self) -> str:
        return str(self._prepared)

    def check(self) -> None:
        self._prepared.check()

    def send(self) -> int:
        """The number of rows."""
        run = self._run
        if any(found.errors or found.lost for found in self._tasks.values()):
            self.check()
        # First, or after a crash here a cleared error or a host that returns would run rows twice.
        for number, found in self._tasks.items():
            run._view.delete(run._attempts[number - 1], found.errors)
            run._view.delete(run._attempts[number - 1], found.lost, force=True)
        self._prepared.send()
        run._load_attempts()
        return self._prepared.rows.count


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def _merged(request: JobRequest, changes: dict[str, Any]) -> JobRequest:
    added = changes.get("resources", {})
    resources = dict(request.resources)
    for option, resource in (("time", "h_rt"), ("memory", "h_vmem")):
        if option in changes:
            resources.pop(resource, None)
        elif resource in added:
            request = request.changed(**{option: None})
    return request.changed(**{**changes, "resources": {**resources, **added}})
