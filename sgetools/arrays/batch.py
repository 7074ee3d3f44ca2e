"""The futures of one array of the Executor, and settling them."""

from __future__ import annotations

import pickle
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from sgetools.arrays import lookup, worker
from sgetools.arrays.journal import FAILED, UNSTARTED
from sgetools.arrays.pace import Pace
from sgetools.arrays.queue_view import QueueView
from sgetools.arrays.run import Run
from sgetools.arrays.status import Status
from sgetools.core.errors import ParseError, QmasterUnreachableError, SgeToolsError

_LOG_TAIL = 2000


class CallLostError(SgeToolsError):
    """A call neither returned nor raised: its process or its task was ended."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a call raised on a compute node."""


class Batch:
    def __init__(self, run: Run, sizes: Sequence[int], view: QueueView) -> None:
        self.run, self._view = run, view
        run._view = view
        self.open: dict[int, list[Future[Any]]] = {
            index: [Future() for _ in range(size)] for index, size in enumerate(sizes)
        }
        """The futures of the rows that are not settled yet, by the row's index."""
        self.is_over = False
        self._folder = run.folder.parent
        self._seen = bytes(len(sizes))
        self._started: set[int] = set()
        self._has_cancelled = self._has_failed = False
        self._pace = Pace()
        for future in self.futures:
            future.add_done_callback(self._note)

    @property
    def futures(self) -> list[Future[Any]]:
        return [future for futures in list(self.open.values()) for future in futures]

    def collect(self) -> None:
        """Take in what the journals say. The qmaster hears only of cancelled calls."""
        self.run._read()
        marks = bytes(self.run._journal.marks)
        if marks != self._seen:
            ended = []
            for index in [index for index in self.open if marks[index] != UNSTARTED]:
                self._begin(index)
                if marks[index] >= FAILED:
                    ended.append(index)
            self._seen = marks
            status = self.run._judge({})
            for index in ended:
                self._settle(index, status)
        if self._has_cancelled:
            self._has_cancelled = False
            self._withdraw()

    def survey(self) -> None:
        """Fail the calls whose task is gone, and tidy up after the job."""
        status, tasks = self.run._survey(refresh=False)
        if not self._pace.is_final(status, any(found.is_active for found in tasks.values())):
            return
        for index in list(self.open):
            self._settle(index, status)
        if any(found.rows for found in tasks.values()):
            self._view.cell.delete([self.run])
        if not self._has_failed:
            shutil.rmtree(self._folder, ignore_errors=True)
            lookup.forget(self._view.cell, self.run.id)
        self.is_over = True

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """No fault may leave a caller waiting for ever."""
        try:
            yield
        except (QmasterUnreachableError, ParseError):
            raise
        except Exception as error:
            self.abandon(error)

    def abandon(self, error: Exception) -> None:
        for index in list(self.open):
            for future in self._close(index):
                future.set_exception(error)
        self.is_over = True

    def _note(self, future: Future[Any]) -> None:
        if future.cancelled():
            self._has_cancelled = True
        elif future.exception() is not None:
            self._has_failed = True

    def _begin(self, index: int) -> None:
        if index not in self._started:
            self._started.add(index)
            for future in self.open[index]:
                future.set_running_or_notify_cancel()

    def _close(self, index: int) -> list[Future[Any]]:
        self._begin(index)
        return [future for future in self.open.pop(index) if not future.cancelled()]

    def _withdraw(self) -> None:
        """Delete the tasks that have only cancelled calls left."""
        attempt = self.run._attempts[0]
        unwanted = {
            task: left
            for task, indexes in attempt.groups()
            if (left := [index for index in indexes if index in self.open])
            and all(future.cancelled() for index in left for future in self.open[index])
        }
        try:
            self._view.delete(attempt, unwanted)
        except QmasterUnreachableError:
            self._has_cancelled = True
            return
        for indexes in unwanted.values():
            for index in indexes:
                self._close(index)

    def _settle(self, index: int, status: Status) -> None:
        futures = self.open[index]
        try:
            with open(worker.result_path(str(self._folder), index + 1), "rb") as file:
                outcomes = pickle.load(file)
        except FileNotFoundError:
            lost = self._lost(index, status)
            for future in self._close(index):
                future.set_exception(lost)
            return
        wanted = set(self._close(index))
        for future, (data, remote_traceback) in zip(futures, outcomes):
            if future not in wanted:
                continue
            try:
                outcome = pickle.loads(data)
            except Exception as error:
                future.set_exception(error)
                continue
            if remote_traceback:
                outcome.__cause__ = RemoteTraceback(f"\n{remote_traceback}")
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def _lost(self, index: int, status: Status) -> CallLostError:
        row = status.row(index + 1)
        said = ""
        with suppress(OSError), status.log(row).open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - _LOG_TAIL))
            said = file.read().decode(errors="replace")
        what = row.reason or "exited with no result"
        message = f"row {row.id} of the run {self.run.folder} {what}\n{said}"
        return CallLostError(message.rstrip(), output=said)
