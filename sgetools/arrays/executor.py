"""Python functions as job arrays, behind the standard library's Executor."""

from __future__ import annotations

import concurrent.futures
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sgetools.arrays import worker
from sgetools.arrays.batch import Batch
from sgetools.arrays.folder import DEFAULT_PARENT
from sgetools.arrays.inputs import Records
from sgetools.arrays.pace import Pace
from sgetools.arrays.queue_view import QueueView
from sgetools.arrays.submit import submit_array
from sgetools.core.errors import InputError, SgeToolsError, how_to_install
from sgetools.core.files import StrPath
from sgetools.engine.cell import Cell
from sgetools.engine.qsub import may_be_queued
from sgetools.engine.request import derive_job_name

T = TypeVar("T")
_Call = tuple[tuple[Any, ...], dict[str, Any]]


class Executor(concurrent.futures.Executor):
    """Runs functions as jobs. The nodes must see this Python, with cloudpickle, at the same path.

    Each `map` is one array. At most `max_workers` of its tasks run at once. Its files lie in a
    new folder under `folder`, which is removed unless a call failed. `options` are those of
    `prepare_array`, such as `time`, `memory` and `queue`.
    """

    def __init__(
        self,
        cell: Cell | None = None,
        *,
        max_workers: int | None = None,
        folder: StrPath = DEFAULT_PARENT,
        **options: Any,
    ) -> None:
        try:
            import cloudpickle  # type: ignore[import-untyped]
        except ImportError:
            raise SgeToolsError(
                f"the Executor needs cloudpickle: {how_to_install('executor')}"
            ) from None
        self._dumps = cloudpickle.dumps
        self._view = QueueView(cell or Cell())
        self._folder = Path(folder).resolve()
        self._options = {"max_running": max_workers, **options}
        self._lock = threading.Lock()
        self._batches: list[Batch] = []
        self._thread: threading.Thread | None = None
        self._is_shut_down = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """One call as a job of its own. For many calls, `map` is far cheaper."""
        return self._start(fn, iter([(args, kwargs)]), 1)[0]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """The results in order. `chunksize` calls share one Python process."""
        deadline = None if timeout is None else time.monotonic() + timeout
        futures = self.submit_all(fn, *iterables, chunksize=chunksize)[::-1]

        def results() -> Iterator[T]:
            try:
                while futures:
                    futures[-1].exception(deadline and deadline - time.monotonic())
                    yield futures.pop().result()
            finally:
                for future in futures:
                    future.cancel()

        return results()

    def submit_all(
        self, fn: Callable[..., T], *iterables: Iterable[Any], chunksize: int = 1
    ) -> list[Future[T]]:
        """As `map`, but with a future for each call, so that one failure ends no other."""
        if chunksize < 1:
            raise InputError(f"chunksize must be 1 or more, not {chunksize}")
        return self._start(fn, ((args, {}) for args in zip(*iterables)), chunksize)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
            batches, thread = list(self._batches), self._thread
        for batch in batches if cancel_futures else ():
            for future in batch.futures:
                future.cancel()
        if wait and thread:
            thread.join()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._abort()
            return
        try:
            self.shutdown()
        except KeyboardInterrupt:
            self._abort()
            raise

    def _abort(self) -> None:
        """Nobody is left to take the results."""
        self._view.cell.delete([batch.run for batch in list(self._batches)])
        self.shutdown(cancel_futures=True)

    def _start(
        self, function: Callable[..., T], calls: Iterator[_Call], chunksize: int
    ) -> list[Future[T]]:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        name = derive_job_name(getattr(function, "__name__", "call").strip("<>"))
        self._folder.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(dir=self._folder, prefix=f"{name}-")  # Pickles are private.
        offsets, sizes = [], []
        is_sending = False
        try:
            with open(os.path.join(folder, "calls"), "wb") as file:
                pickle.dump((worker.FORMAT, [os.path.abspath(path) for path in sys.path]), file)
                pickle.dump(self._dumps(function), file)
                while chunk := [self._dumps(call) for call in islice(calls, chunksize)]:
                    offsets.append(file.tell())
                    sizes.append(len(chunk))
                    pickle.dump(chunk, file)
            if not offsets:
                shutil.rmtree(folder)
                return []
            is_sending = True
            run = submit_array(
                self._view.cell,
                [sys.executable, worker.__file__, "{folder}", "{offset}", "{task}"],
                Records({"folder": folder, "offset": offset} for offset in offsets),
                **{"name": name, **self._options, "folder": Path(folder, "run")},
            )
        except BaseException as error:
            if not (is_sending and may_be_queued(error)):
                shutil.rmtree(folder)
            raise
        batch = Batch(run, sizes, self._view)
        futures = batch.futures
        with self._lock:
            self._batches.append(batch)
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, name="sgetools-executor")
                self._thread.start()
        return futures

    def _follow(self) -> None:
        """One thread and one qstat serve all arrays."""
        pace = Pace()
        while True:
            with self._lock:
                self._batches = [batch for batch in self._batches if not batch.is_over]
                batches = list(self._batches)
                if not batches:
                    self._thread = None
                    return
            for batch in batches:
                with batch.guarded():
                    batch.collect()
            if pace.is_due(any(not batch.open for batch in batches)):
                self._view.refresh()
                try:
                    with pace.polling():
                        for batch in batches:
                            with batch.guarded():
                                batch.survey()
                except SgeToolsError as error:
                    for batch in batches:
                        batch.abandon(error)
            time.sleep(pace.tick)
